"""What `agent.toml` and skills' folders add to the model agent, and its streams."""

import datetime as dt
import json
import sys
from pathlib import Path

import pytest

import perdure
from perdure.llm import model_agent
from perdure.llm.tools import HOPS_MAX
from tests.runtime.adapters.durable import shop_server
from tests.runtime.adapters.durable.conftest import next_approval
from tests.runtime.adapters.durable.scripted import standing
from tests.runtime.llm.fake_provider import Fails, Says, calls
from tests.runtime.llm.test_agent import in_log, running

TOOLS = '''
import perdure
from os.path import join

def price(item: str) -> int:
    """Look up a price."""
    return {"hat": 30}[item]

async def refund(order: int) -> str:
    perdure.current_turn().append("refunds", order)
    return "refunded"
'''


def configure(text):
    Path("agent.toml").write_text(f"[model_agent]\n{text}")


def offered(request):
    return [tool["function"]["name"] for tool in request.body["tools"]]


async def test_the_users_functions_are_tools_and_one_waits_for_approval(openai):
    Path("shop.py").write_text(TOOLS)
    configure('python = ["shop.py"]\nneeds_approval = ["refund"]')
    looks = [("price", {"item": item}) for item in ("hat", "cap", 7)]
    openai.script(Says(calls=looks), calls("refund", order=17), "It is pending.", "Refunded.")
    async with running(park_after=0) as (rt, ada):
        sent = await rt.send("ada", "Refund my hat")
        approval = await next_approval(rt)
        assert approval.request == {"tool": "refund", "arguments": {"order": 17}}
        await rt.ask("ada", "Well?")
        await rt.decide(approval.id, True)
        assert (await rt.result(sent, to="ada"))["steps_used"] == 2
        assert await ada.log("refunds") == [17]
        assert await in_log(ada) == [("Well?", "It is pending."), ("Refund my hat", "Refunded.")]
        assert (await ada.spent())["tokens"] == 400
    first, second, meanwhile, last = openai.requests
    assert offered(first)[-3:] == ["search_pages", "price", "refund"]
    assert second.texts[-3:-1] == ["30", "Error: KeyError: 'cap'"]
    assert second.texts[-1].startswith("Error:")
    assert "Refund my hat" in meanwhile.texts[0]
    assert last.texts[-1] == "refunded"


@pytest.mark.slow
async def test_an_mcp_servers_tools_have_its_name_and_may_need_approval(openai, setenv, tmp_path):
    setenv({"CALLS": str(tmp_path / "calls")})
    configure(
        f"[model_agent.mcp.shop]\ncommand = {json.dumps(sys.executable)}\n"
        f'args = [{json.dumps(shop_server.__file__)}, "${{CALLS}}"]\nneeds_approval = ["order"]'
    )
    openai.script(calls("shop_stock", item="hat"), calls("shop_order", item="hat"), "No.")
    async with running(park_after=0) as (rt, _):
        sent = await rt.send("ada", "Order a hat")
        await rt.decide((await next_approval(rt)).id, False, note="We have three.")
        await rt.result(sent, to="ada")
    assert Path("calls").read_text() == "stock hat\n"
    assert openai.requests[1].texts[-1] == "3 of hat"
    assert "We have three." in openai.requests[2].texts[-1]


async def test_it_asks_the_agents_that_it_may(openai):
    configure('ask = ["bo"]')
    asks = [("ask", {"to": to, "body": "Paid?"}) for to in ("ledger", "bo")]
    openai.script(Says(calls=asks), "Yes.", "Bo says yes.")
    async with running(park_after=0) as (rt, ada):
        await rt.spawn("bo")
        assert (await rt.ask("ada", "Ask"))["final_text"] == "Bo says yes."
        await rt.idle()
        assert await in_log(ada) == [("Ask", "Bo says yes.")]
    assert openai.requests[-1].texts[-2:] == ["Error: you may ask only bo.", "Yes."]


async def test_a_chain_of_asks_ends(openai):
    configure("ask = true")
    openai.script(*[calls("ask", to="ada", body="You?")] * (HOPS_MAX + 1), "Done.")
    async with running() as (rt, _):
        await rt.ask("ada", "Hi")
    assert "answer it yourself" in openai.requests[HOPS_MAX + 1].texts[-1]


async def test_it_sets_and_cancels_schedules(openai):
    configure("schedule = true")
    later = (dt.datetime.now(dt.UTC) + dt.timedelta(days=1)).isoformat()
    wanted = [
        {"name": "daily", "cron": "0 9 * * *", "zone": "Europe/Oslo"},
        {"name": "once", "at": later},
        {"name": "past", "at": "2001-01-01T00:00Z"},
        {"name": "busy", "cron": "* * * * * *"},
        {"name": "where", "cron": "0 9 * * *", "zone": "Nowhere"},
    ]
    schedules = [("schedule", each | {"prompt": "Report"}) for each in wanted]
    openai.script(Says(calls=schedules), "Set.", calls("unschedule", name="once"), "Gone.")
    async with running() as (rt, ada):
        await rt.ask("ada", "Plan")
        assert {timer.name for timer in await ada.timers()} == {"schedule/daily", "schedule/once"}
        await rt.ask("ada", "Not once")
        assert [(t.name, t.body) for t in await ada.timers()] == [("schedule/daily", "Report")]
    assert [text[:5] for text in openai.requests[1].texts[-5:]] == ["Sched"] * 2 + ["Error"] * 3
    assert "It is now" in openai.requests[0].texts[0]


async def test_it_uses_the_knowledge_base_that_is_named(openai):
    configure('knowledge_base = "policies"')
    openai.script(calls("assert", clause="limit(20)"), "Noted.")
    async with running() as (rt, _):
        await rt.ask("ada", "Note")
        assert await rt.kb("policies").query("limit(X)") == [{"X": 20}]


def skill(folder, head, body="Step one."):
    Path(folder).mkdir(parents=True)
    Path(folder, "SKILL.md").write_text(f"---\n{head}\n---\n{body}\n")


async def test_a_skills_folder_is_listed_and_read_when_needed(openai, caplog):
    skill(".dal/skills/bank-matching", "name: bank-matching\ndescription: >\n  Match\n  lines.")
    skill(".dal/old_name", "name: old_name\ndescription: As in dal.")
    skill(".dal/broken", "name: broken")
    Path("secret").write_text("hidden")
    Path(".dal/skills/bank-matching/forms.md").write_text("Form 7")
    Path(".dal/skills/bank-matching/link").symlink_to(Path("secret").absolute())
    files = [None, "forms.md", "../../../secret", "link"]
    reads = [("read_skill", {"name": "bank-matching", "file": file}) for file in files]
    openai.script(Says(calls=[*reads, ("read_skill", {"name": "old_name"})]), "Read.")
    async with running() as (rt, ada):
        assert {"bank-matching", "old_name"} <= {each.name for each in await rt.skills()}
        await ada.update(skills=["bank_matching"])
        await rt.ask("ada", "Match")
        await rt.ask("bo", "Hi", kind="ai")
    own, read, everyones = (request.texts for request in openai.requests)
    assert "- bank-matching: Match lines." in own[0]
    assert "Step one" not in own[0] and "old_name" not in own[0]
    assert "- old_name: As in dal." in everyones[0]
    assert "Step one.\n\nIts files: forms.md" in read[-5] and read[-4].endswith("Form 7")
    assert [text[:6] for text in read[-3:]] == ["Error:"] * 3
    assert "broken/SKILL.md is not loaded: it has no description" in caplog.text


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("shedule = true", "shedule is not a setting; did you mean schedule"),
        ('python = "shop.py"', "python is faulty"),
        ('python = ["absent.py"]', "no file absent.py to load tools"),
        ('python = ["os:absent"]', "defines no 'absent'"),
        ('needs_approval = ["sned"]', "needs_approval names sned"),
        ("[model_agent.mcp.shop]", "either a command or a url"),
        ('[model_agent.mcp.shop]\nurl = "${ABSENT}"', "ABSENT, which is not set"),
        ("[model_agent.mcp.shop]\nneeds_aproval = true", "did you mean needs_approval"),
    ],
)
def test_a_faulty_table_is_refused_at_the_start(openai, text, told):
    configure(text)
    with pytest.raises(perdure.Invalid, match=told):
        model_agent()


@pytest.mark.parametrize("name", ["openai", "anthropic", "ollama"])
async def test_tokens_are_asked_for_only_with_stream_and_a_broken_one_is_retracted(
    fake, setenv, name
):
    setenv(fake.variables(name))
    broken = Says("Wrong all along", pause=lambda: False)
    fake.script(calls("recall", key="k"), broken, "It is Oslo.")
    async with running(model_agent(stream=True)) as (rt, ada):
        sent = await rt.send("ada", "Where?")
        assert (await standing(rt, "ada", sent))[2:] == ["It", " is", " Oslo."]
        assert (await ada.spent())["tokens"] == 200
    async with running() as (rt, _):
        assert await standing(rt, "ada", await rt.send("ada", "Where?")) == ["It is Oslo."]
    assert [bool(request.body.get("stream")) for request in fake.requests] == [True] * 3 + [False]


@pytest.mark.parametrize("refusal", [[], [Fails(400, "stream is not supported")]])
@pytest.mark.parametrize("name", ["openai", "anthropic"])
async def test_a_server_that_has_no_streams_still_answers(fake, setenv, name, refusal):
    setenv(fake.variables(name))
    fake.streams = False
    fake.script(*refusal, "Hello.")
    async with running(model_agent(stream=True), max_attempts=1) as (rt, _):
        for _ in range(2):
            assert (await rt.ask("ada", "Hi"))["final_text"] == "Hello."
    assert len(fake.requests) == 3
