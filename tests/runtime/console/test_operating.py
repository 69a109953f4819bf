"""An operator's work in Chromium: on a file, on SQLite, and on two PostgreSQL nodes."""

import re
import secrets

import pytest
from playwright.sync_api import expect

from perdure.console.urls import url
from tests.runtime.console.support import ask, ask_for_refund, start_desk
from tests.runtime.console.tabs import PHONE, press, shows, told
from tests.runtime.server.support import eventually


@pytest.fixture(scope="module", params=["file", "sqlite", "two nodes"])
def server(server, request, tmp_path_factory):
    """Of two nodes, the browser goes to one and the test's own calls to the other."""
    if request.param == "file":
        yield server
        return
    stores = ["state.db"]
    if request.param == "two nodes":
        stores = [f"{request.getfixturevalue('postgres').url}&schema=c_{secrets.token_hex(6)}"] * 2
    nodes = [start_desk(tmp_path_factory.mktemp("node"), "--store", store) for store in stores]
    nodes[0].api = nodes[-1].api
    eventually(lambda: all(len(node["shards"]) == 32 for node in nodes[0].api("status")["nodes"]))
    yield nodes[0]
    for node in nodes:
        node.kill()


def request_of(tab, agent):
    return tab.locator("#approvals > li").filter(has_text=agent)


def fits(tab):
    return tab.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_an_approver_decides_on_a_phone_and_is_told_when_too_late(server, open_tab, name):
    token = server.api("create_token", name=name, role="approver")
    sent, _ = ask_for_refund(server, first := f"{name} 1")
    tab = open_tab(url(), token, viewport=PHONE)
    shows(request_of(tab, first), '{"refund": 34}', re.compile(r"59 min \d+ s left"))
    request_of(tab, first).get_by_label("Note").fill("A loyal customer")

    _, taken = ask_for_refund(server, second := f"{name} 2")
    shows(request_of(tab, second), "asks")
    assert fits(tab)
    press(tab, "Approve", request_of(tab, first))
    told(tab, f"You approved the request of {first}")
    outcome = server.api("wait_for_message", agent=first, message_id=sent)
    assert outcome["result"] == {"approved": True, "by": name, "note": "A loyal customer"}

    server.api("decide", id=taken, approved=True)
    shows(request_of(tab, second), "no longer open")
    request_of(tab, second).get_by_label("Note").fill("Too much")
    press(tab, "Reject", request_of(tab, second))
    shows(tab.get_by_role("alert"), "not recorded", "already approved by human", "Too much")


def test_an_agent_shows_what_it_waits_for_and_takes_a_signal(server, open_tab, name):
    sent = server.api("send", to=name, body="order 9", kind="listener")
    tab = open_tab(url("/waits"))
    shows(tab, f"{name} waits for the signal paid")
    tab.goto(url("/agent", name=name))
    shows(tab, "Waits for the signal paid", "min")
    press(tab, "Waits")
    wait = tab.get_by_role("listitem").filter(has_text='"order 9"')
    wait.get_by_label("value").fill('{"amount": 5}')
    wait.get_by_label("as JSON").check()
    press(tab, "Signal")
    told(tab, "Sent the signal paid")
    assert server.api("wait_for_message", agent=name, message_id=sent)["result"] == {"amount": 5}


def test_a_timeline_leads_to_a_key_a_trace_and_its_cause(server, open_tab, name):
    sent, approval = ask_for_refund(server, name)
    server.api("decide", id=approval, approved=True, note="Fine")
    server.api("wait_for_message", agent=name, message_id=sent)
    tab = open_tab(url("/agent", name=name), viewport=PHONE)
    shows(
        tab.locator("#entry-1"), "Message from shop", '{"order": 17}', f"message to {name}/orders"
    )
    last = tab.locator("#entry-3")
    shows(last, 'approved by human: "Fine"', '"paid 34"', "usd 0.25", "refunds")
    expect(last.locator("del")).to_have_text('"in review"')
    expect(last.locator("ins")).to_have_text(["34", '"refunded"', '{"id": 17, "total": 34}'])
    assert fits(tab)

    press(tab, "status")
    shows(tab, re.compile(r'#3\s+Message from shop.*"refunded".*#2.*"in review"', re.S))
    press(tab, "#3")
    press(tab, "Trace")
    rows = tab.locator(".trace > li[aria-level]")
    expect(rows.locator("a")).to_have_text(
        [f"{name}{n}" for n in (" #1", "/orders #1", " #2", " #3")]
    )
    assert [row.get_attribute("aria-level") for row in rows.all()] == ["1", "2", "1", "1"]
    starts = [float(bar.get_attribute("x")) for bar in rows.locator("rect").all()]
    assert starts == sorted(starts) and starts[0] == 0 < starts[-1] < 100
    shows(tab, "tokens 120", "usd 0.25", "4 entries on 2 agents")
    assert fits(tab)

    press(tab, f"{name}/orders #1")
    press(tab, "Trace")
    press(tab, f"Up to its cause in {name}")
    expect(rows).to_have_count(4)
    press(tab, f"{name} #1")
    shows(tab.locator("dd").filter(has_text="a message to"), re.compile(r"orders\s+17$"))


def test_logs_evolution_finished_tasks_and_the_running_input_are_read(server, open_tab, name):
    long = "long " * 1000 + "end"
    server.api(
        "wait_for_task", task_id=server.api("assign", to=name, body={"plan": long}, kind="planner")
    )
    tab = open_tab(url("/agent", name=name, tab="logs"))
    for label in ("plans", "0"):
        press(tab, label)
    shows(tab, "long end")
    press(tab, "Evolution")
    shows(tab, '"latest"', "long end")
    press(tab, "Tasks")
    tab.get_by_role("link", name="task_").click()
    shows(tab, "completed", '"planned long', "long end")

    server.api("spawn", agent=(busy := f"{name} busy"))
    server.api("send", to=busy, body={"slow": True}, sender="ann")
    tab.goto(url("/agent", name=busy))
    lease = server.api("claim", agent=busy, timeout=30)["lease"]
    server.api("save_once", agent=busy, lease=lease, name="fetch", value=1)
    shows(tab.locator("#current"), "Message from ann", "running", '{"slow": true}', "fetch")
    server.api("commit", agent=busy, lease=lease)
    expect(tab.locator("#current")).to_be_empty()


def test_failures_of_all_agents_are_grouped_by_cause(server, open_tab, name):
    for agent, body in (("a", {}), ("b", {}), ("b", 5)):
        ask(server, f"{name} {agent}", body)
    tab = open_tab(url("/failures", kind="Planner"), viewport=PHONE)
    causes = tab.locator(".list > li").filter(has_text=name)
    expect(causes.locator(".cause pre")).to_have_text([re.compile("KeyError"), re.compile("TypeE")])
    shows(causes.first, f"{name} a ×2", f"{name} b ×2")
    causes.first.get_by_text("Traceback", exact=True).click()
    shows(causes.first, 'turn.body["plan"]')
    assert fits(tab)
    causes.first.get_by_text("Each attempt").click()
    press(tab, f"{name} a #2")
    shows(tab, "attempt 2", "KeyError: 'plan'", "in planner")


def test_a_fork_and_a_rewind_do_what_their_previews_show(server, open_tab, name):
    for plan in ("basic", "gold"):
        ask(server, name, {"plan": plan})
    tab = open_tab(url("/agent", name=name))
    press(tab, "Fork from here", tab.locator("#entry-1"))
    shows(tab, re.compile(r'plan\s+"gold"\s+→\s+"basic"'), "loses 1 entry")
    for fork in (name, f"{name} fork"):
        tab.get_by_label("Name of the new agent").fill(fork)
        press(tab, "Fork")
        shows(tab, "already an agent named" if fork == name else "Forked")
    assert server.api("read_memory", agent=f"{name} fork") == {"plan": "basic"}

    tab.goto(url("/agent", name=name))
    press(tab, "Rewind to here", tab.locator("#entry-1"))
    server.api("remember", agent=name, key="unseen", value=1)
    press(tab, "Rewind")
    shows(tab, "changed since the preview", re.compile(r"unseen\s+1\s+→\s+forgotten"))
    assert server.api("read_memory", agent=name) == {"plan": "gold", "unseen": 1}
    press(tab, "Rewind")
    shows(tab.locator("#entry-4"), "Rewound to #1", "1 entry removed")
    assert server.api("read_memory", agent=name) == {"plan": "basic"}
    server.api("remember", agent=name, key="later", value=1)
    shows(tab, "Show 1 newer entry")


def test_an_answer_comes_in_place_as_tokens_and_what_is_retracted_goes(server, open_tab, name):
    server.api("spawn", agent=name, kind="talker")
    server.api("spawn", agent=(gate := f"{name} gate"))
    tab = open_tab(url("/agent", name=name))
    tab.get_by_label("Send a message").fill(f'{{"to": "{gate}"}}')
    tab.get_by_label("as JSON").check()
    press(tab, "Send")
    pieces, call = tab.locator(".pieces p"), 'Calls weather with {"city": "Oslo"}'
    expect(pieces).to_have_text([call, "It is <b>sunny</b>"])
    tab.get_by_label("Send a message").fill("half typed")
    # With no refresh, only the stream can bring what follows.
    tab.route("**/agent?*", lambda route: route.abort())
    server.api("remember", agent=gate, key="attempt 1", value=True)
    expect(pieces).to_have_text([call, "It is rain"])
    tab.unroute("**/agent?*")
    server.api("remember", agent=gate, key="attempt 2", value=True)
    expect(tab.locator("[data-stream]")).to_have_count(0)
    expect(pieces).to_have_text([call, "It is raining"])
    expect(tab.get_by_label("Send a message")).to_have_value("half typed")


def test_every_reply_is_shown_in_place_and_lands_in_no_mailbox(server, open_tab, name):
    server.api("spawn", agent=name, kind="replier")
    tab = open_tab(url("/agent", name=name, tab="conversation"))
    tab.get_by_label("Send a message").fill("hello")
    press(tab, "Send")
    expect(tab.locator(".pieces p")).to_have_text(["One moment.", "You said hello.", "42"])
    assert "human" not in [agent["name"] for agent in server.api("list_agents")]


def test_rules_are_loaded_whole_or_not_at_all(server, open_tab, name):
    tab = open_tab(url("/kbs"))
    press(tab, "Load rules")
    tab.get_by_label("Knowledge base").fill(name)
    rules = tab.get_by_label("Facts and rules")
    rules.fill("a(1).\nb(X) :- a(")
    press(tab, "Load")
    shows(tab.get_by_role("alert"), "Nothing was loaded")
    expect(rules).to_have_value("a(1).\nb(X) :- a(")
    assert name not in server.api("kb_list")
    for text in (b"a(1). b(X) :- a(X).", b"a(2). b(X) :- a(X)."):
        tab.goto(url("/kb/load", name=name))
        tab.get_by_label("Read a file").set_input_files(
            {"name": "r.pl", "mimeType": "text/plain", "buffer": text}
        )
        expect(rules).to_have_value(text.decode())
        press(tab, "Load")
        told(tab, "Loaded 2 clauses")
    assert server.api("kb_query", kb=name, goal="b(X)")["answers"] == [{"X": 2}]
