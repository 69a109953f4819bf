"""The model agent in a runtime."""

import asyncio
from contextlib import asynccontextmanager
from decimal import Decimal
from pathlib import Path

import pytest

import perdure
from perdure.llm import evolve_file, model_agent
from perdure.llm.tools import HOPS_MAX
from tests.runtime.llm.fake_provider import HANG, KEY, Fails, Says, calls
from tests.support import bodies, sample

EVOLVE = Path("evolve.md")


@asynccontextmanager
async def running(behavior=None, **settings):
    """A runtime with the model agent "ada", and "ledger", which only collects messages."""
    behaviors = {"ai": behavior or model_agent()}
    async with perdure.open_runtime(
        "memory:", behaviors=behaviors, retry_delay=0.01, **settings
    ) as rt:
        await rt.spawn("ledger", kind="inbox")
        yield rt, await rt.spawn("ada", role="Keeps the books.")


def in_file():
    return [(found["user"], found["agent"]) for found in evolve_file.read(EVOLVE).exchanges]


async def in_log(agent):
    return [(found["user"], found["agent"]) for found in await agent.log("conversation")]


async def test_a_message_and_a_task_are_answered_as_in_dal(openai):
    openai.script("Hello.", "Done.")
    async with running() as (rt, ada):
        assert await rt.ask("ada", "Hi", sender="ledger") == {
            "final_text": "Hello.",
            "steps_used": 0,
            "max_steps_reached": False,
            "is_ask_user": False,
        }
        metadata = {"objective": "Be paid", "sub_tasks": ["Find", "Write"]}
        task = await rt.assign("ada", "Chase", sender="ledger", metadata=metadata)
        assert (await rt.result(task))["final_text"] == "Done."
        await rt.idle()
        replies = [(m.type, m.body) for m in await rt.agent("ledger").messages()]
        assert replies == [("assistant", "Hello."), ("task_result", "Done.")]
        assert await in_log(ada) == in_file() == [("Hi", "Hello."), ("Task: Chase", "Done.")]
    assert openai.requests[1].texts[1:] == [
        "Hi",
        "Hello.",
        "Task: Chase\n\n## Objective\nBe paid\n\n## Sub-tasks\n1. Find\n2. Write",
    ]
    assert EVOLVE.read_text(encoding="utf-8").startswith("# Agent context — ada\nUpdated: 2")


def test_the_prompt_has_the_role_the_skills_and_the_memory_under_asyncio(openai):
    async def main():
        async with running() as (rt, ada):
            await rt.register_skill(perdure.Skill(name="tax", description="Knows VAT."))
            await ada.update(skills=["tax"])
            await ada.remember("rate", Decimal("0.2"))
            await rt.ask("ada", "Hi")

    asyncio.run(main())
    for part in ("Keeps the books.", "- tax: Knows VAT.", '- rate: "0.2"'):
        assert part in openai.requests[0].texts[0]


async def test_any_value_can_be_an_input(openai):
    inputs = {'{"n": "二"}': {"n": "二"}, "{(1,): b'x'}": {(1,): b"x"}, "a?": "a\ud800"}
    inputs |= {"null": None, "(empty message)": ""}
    async with running() as (rt, _):
        for body in inputs.values():
            await rt.ask("ada", body)
    assert [request.texts[-1] for request in openai.requests] == list(inputs)


async def test_the_tools_act_on_the_agent(openai):
    openai.script(
        Says(calls=[("remember", {"key": "city", "value": "Oslo"}), ("recall", {"key": "city"})]),
        calls("send", to="ledger", body="moved"),
        "Noted.",
    )
    async with running() as (rt, ada):
        assert (await rt.ask("ada", "I moved"))["steps_used"] == 2
        await rt.idle()
        assert await ada.memory() == {"city": "Oslo"}
        assert bodies(await rt.agent("ledger").messages()) == ["moved"]
    assert openai.requests[1].texts[-1] == "Oslo"


async def test_the_model_asserts_and_queries(openai):
    asserts = [("assert", {"clause": text}) for text in ("lives(me, oslo)", "x :- shell(ls)")]
    openai.script(Says(calls=asserts), "Noted.", calls("query", goal="lives(me, X)"), "Oslo.")
    async with running() as (rt, _):
        await rt.ask("ada", "I moved"), await rt.ask("ada", "Where to?")
        assert (await rt.kb().belief("lives(me, oslo)")).source == "ada"
    assert "shell/1 is not allowed" in openai.requests[1].texts[-1]
    assert openai.requests[3].texts[-1] == "{'X': 'oslo'}"


async def test_faulty_tool_calls_are_explained_to_the_model(openai):
    faulty = [
        ("run", {"cmd": "ls"}),
        ("remember", '{"key": '),
        ("remember", {"key": 7, "value": "v"}),
        ("send", {"to": "x" * 5000, "body": "b"}),
    ]
    openai.script(Says(calls=faulty), "Sorry.")
    async with running() as (rt, ada):
        assert (await rt.ask("ada", "Hi"))["final_text"] == "Sorry."
        assert await ada.memory() == {}
    assert [text[:6] for text in openai.requests[1].texts[-4:]] == ["Error:"] * 4


@pytest.mark.parametrize(
    "limit", [{"DAL_AGENT_MAX_TOOL_STEPS": "2"}, {"DAL_AGENT_MAX_TOTAL_TOKENS": "250"}]
)
async def test_a_model_that_never_answers_is_stopped(openai, setenv, limit):
    setenv(limit)
    openai.script(calls("recall", key="k"))
    async with running() as (rt, _):
        result = await rt.ask("ada", "Hi")
    assert (result["steps_used"], result["max_steps_reached"]) == (2, True)
    assert next(iter(limit)) in result["final_text"]
    assert len(openai.requests) == 3


async def test_failures_are_retried_and_saved_answers_are_not_asked_for_again(openai, setenv):
    setenv({"DAL_AI_TIMEOUT": "1"})
    openai.script(calls("send", to="ledger", body="once"), Fails(429), Fails(500), HANG, "Sent.")
    async with running() as (rt, ada):
        assert (await rt.ask("ada", "Hi"))["final_text"] == "Sent."
        await rt.idle()
        assert bodies(await rt.agent("ledger").messages()) == ["once"]
        assert await in_log(ada) == in_file() == [("Hi", "Sent.")]
    assert [len(request.texts) for request in openai.requests] == [2, 4, 4, 4, 4]


async def test_a_lasting_failure_is_a_dead_letter_and_never_an_answer(openai, caplog):
    openai.script(calls("remember", key="k", value="v"), Fails(500, f"no luck for {KEY}"))
    async with running(max_attempts=2) as (rt, ada):
        await rt.send("ada", "Hi", sender="ledger")
        await rt.idle()
        [letter] = await rt.dead_letters()
        assert "HTTP 500" in letter.reason
        assert KEY not in letter.reason + caplog.text
        assert (await ada.memory(), await in_log(ada)) == ({}, [])
        assert await rt.agent("ledger").messages() == []
    assert not EVOLVE.exists()


async def test_an_overload_costs_no_attempt_until_the_patience_ends(openai, setenv):
    setenv({"PERDURE_AI_PATIENCE": "1"})
    openai.script(Fails(529), Fails(429), "Hello.", Fails(529, "Overloaded"))
    async with running(max_attempts=1) as (rt, _):
        assert (await rt.ask("ada", "Hi"))["final_text"] == "Hello."
        with pytest.raises(perdure.TaskFailed, match="Overloaded"):
            await rt.ask("ada", "Again")
    assert len(openai.requests) == 6


async def test_a_final_refusal_is_asked_for_once(openai):
    openai.script(Fails(400, "too long"))
    async with running() as (rt, _):
        with pytest.raises(perdure.TaskFailed, match="too long"):
            await rt.ask("ada", "Hi")
    assert len(openai.requests) == 1


async def test_an_answer_that_was_cut_off_says_so(openai):
    openai.script(Says("Pay 1", ending="length"))
    async with running() as (rt, ada):
        result = await rt.ask("ada", "Hi")
        told = "Pay 1\n\n[Cut off at the limit of 2000 tokens (DAL_AI_MAX_TOKENS).]"
        assert (result["final_text"], result["max_steps_reached"]) == (told, True)
        assert await in_log(ada) == [("Hi", told)]


async def test_a_reply_is_recorded_and_not_answered(openai):
    async with running() as (rt, _):
        await rt.spawn("bo")
        await rt.send("ada", "Hi", sender="bo")
        await rt.idle()
        assert len(openai.requests) == 1
        await rt.ask("bo", "What did ada say?")
    assert openai.requests[1].texts[1:] == ["Reply from ada: Hello.\n\nWhat did ada say?"]


async def test_a_chain_of_sends_ends(openai):
    openai.script(*[calls("send", to="ada", body="again"), "Passed on."] * 20)
    async with running() as (rt, _):
        await rt.send("ada", "Hi")
        await rt.idle()
    assert len(openai.requests) == 2 * (HOPS_MAX + 1)
    assert "answer it yourself" in openai.requests[-1].texts[-1]


async def test_an_existing_file_gives_an_agent_its_history_once(openai):
    original = sample("dal/evolve.md").read_bytes()
    async with running() as (rt, ada):
        await rt.ask("ada", "One")
        await rt.ask("ada", "Two")
        assert await in_log(ada) == in_file()
    first, second = (request.texts for request in openai.requests)
    assert "- Reminders go out after 7 and 21 days." in first[0]
    assert "One overdue invoice was chased" in first[0]
    assert first[-3:] == ["Has INV-1042 been paid?", "Yes, this morning.", "One"]
    assert second == [*first, "Hello.", "Two"]
    assert EVOLVE.read_bytes().startswith(original)


async def test_with_persistence_off_the_file_carries_the_conversation(openai, setenv):
    setenv({"DAL_AGENT_CONTEXT_PATH": "notes/talk.md"})
    for text in ("One", "Two"):
        async with running() as (rt, _):
            await rt.ask("ada", text)
    assert openai.requests[1].texts[1:] == ["One", "Hello.", "Two"]
    assert not EVOLVE.exists()


async def test_a_retried_turn_is_in_the_file_once_and_a_repeated_question_twice(openai):
    answer = model_agent()

    async def fails_at_first(turn):
        result = await answer(turn)
        if turn.attempt == 1:
            raise RuntimeError("after the file was written")
        return result

    async with running(fails_at_first) as (rt, _):
        await rt.ask("ada", "Hi")
        await rt.ask("ada", "Hi")
    assert in_file() == [("Hi", "Hello.")] * 2
    assert len(openai.requests) == 2


async def test_a_file_that_cannot_be_written_is_warned_of_and_costs_no_answer(openai, caplog):
    async with running() as (rt, ada):
        EVOLVE.mkdir()
        await rt.ask("ada", "Hi")
        assert await in_log(ada) == [("Hi", "Hello.")]
    assert "evolve.md lacks an exchange of ada" in caplog.text
