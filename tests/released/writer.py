"""A program that leaves every kind of row in the store that it is given, and kills itself.

What the runtime makes up, such as ids, is kept for the tests in the memory of the agent `notes`.
"""

import asyncio
import os
import signal
import sys
from contextlib import ExitStack, suppress
from functools import partial
from unittest import mock

from langchain_core.messages import HumanMessage
from pydantic_ai.conversation import Conversation
from pydantic_ai.messages import ModelRequest, ToolReturnPart, UserPromptPart

import perdure
from perdure.adapters.langgraph import PerdureSaver, PerdureStore
from perdure.adapters.openai_agents import PerdureSession
from perdure.adapters.pydantic_ai import PerdureConversationStore
from tests.released.contents import CENTURY, DECLARATIONS, RECORDS, THEN, TYPED, VALUES
from tests.released.graphs import INDEX, approval, on
from tests.support import Server, cli


def note(rt, name, value):
    rt.agent("notes").remember(name, value)


def fail_a_turn(agent):
    with suppress(ValueError), agent.turn(timeout=5) as turn:
        turn.once("pay", lambda: "receipt")
        raise ValueError("no luck")


def write_over_http(api):
    """What the Python API has no call for."""
    api("spawn", agent="notes")
    api("spawn", agent="remote")
    api("assign", to="remote", body="bill", task_id="invoice-7")
    api("claim", agent="remote", lease="lease-1", timeout=5)
    api("commit", agent="remote", lease="lease-1", result="billed", repeatable=True)
    api("kb_mount", name="team", mode="ro", new=True, idempotency_key="mount")
    api("kb_load", kb="team", file="rules.pl", text="rule(1).")
    api("kb_note_file", kb="team", file="rules.pl", digest="d1")
    api("page_put", project="handbook", path="/fs/rules.md", content="# Rules", actor="ann")
    api("page_review", project="handbook", path="/fs/rules.md")


def write_agents(rt):
    clerk = rt.spawn(
        "clerk/1", role="Files things", label="Clerk", skills=["filing"], metadata={"floor": 2}
    )
    for key, value in (VALUES | TYPED).items():
        clerk.remember(key, value)
    clerk.append("diary", "first", idempotency_key="append")
    clerk.append("diary", TYPED["dataclass"])
    clerk.evolve({"level": 2})
    clerk.set_timer("far", "ring", delay=CENTURY, every=60)
    clerk.subscribe("news")
    clerk.join("filing")
    rt.register_skill(RECORDS["Skill"])

    letter = {"sender": "ann", "type": "memo", "priority": "high", "metadata": {"page": 1}}
    note(rt, "message", rt.send("clerk/1", "hello", **letter, idempotency_key="send"))
    note(rt, "publication", rt.publish("news", "extra", idempotency_key="publish"))
    note(rt, "task", rt.assign("clerk/1", "sort", priority="low", idempotency_key="assign"))
    rt.assign("clerk/1", "stamp", priority="critical", sender="ann", metadata={"page": 2})
    note(rt, "shared task", rt.assign("filing", "shelve"))

    rt.spawn("sleeper", kind="worker").set_timer("alarm", "wake up", delay=60)
    rt.spawn("retired", kind="worker").terminate()
    rt.send("retired", "come back")
    rt.spawn("old account", kind="account").remember("euros", 2)


def write_finished_work(rt):
    """Needs `max_attempts=1`."""
    doer = rt.spawn("doer")
    doer.join("chores")
    for queue in ("doer", "chores"):
        note(rt, f"completed in {queue}", rt.assign(queue, "add"))
        with doer.turn(timeout=5) as turn:
            turn.set_result(TYPED["dataclass"])
        note(rt, f"failed in {queue}", rt.assign(queue, f"task of {queue}"))
        fail_a_turn(doer)
        note(rt, f"cancelled in {queue}", task := rt.assign(queue, "never mind"))
        rt.cancel(task)

    rt.send("doer", "message", sender="ann")
    fail_a_turn(doer)
    doer.set_timer("bell", "timer", delay=0)
    fail_a_turn(doer)

    with suppress(perdure.TimedOut):
        rt.ask("doer", "answered", sender="visitor", timeout=0, idempotency_key="ask")
    with doer.turn(timeout=5) as turn:
        turn.reply("the answer")
        turn.send("nobody", "astray")
    rt.spawn("oracle", kind="worker")
    with suppress(perdure.TimedOut):
        rt.ask("oracle", "unanswered", timeout=0, idempotency_key="ask")

    # The edit reads well when it is checked, and no longer when its letter arrives.
    rt.kb("menu").add(":- op(700, xfx, costs).")
    rt.send("doer", "price it")
    with doer.turn(timeout=5) as turn:
        turn.kb("menu").add("tea costs 2.")
        rt.kb("menu").add(":- op(0, xfx, costs).")


def write_knowledge(rt):
    kb = rt.kb()
    kb.add(":- op(700, xfx, likes). happy(X) :- X likes tea.")
    kb.add("ann likes tea.", source="survey", idempotency_key="add")
    kb.save_snapshot("first")
    kb.assume("bo likes tea", "guess")


def write_pages(rt):
    wiki = rt.pages("wiki")
    wiki.put("drinks/tea.md", "purged", actor="ann")
    wiki.put("drinks/tea.md", "old", actor="ann", idempotency_key="put")
    wiki.purge("drinks/tea.md")
    wiki.put("drinks/tea.md", "---\ntype: note\ntags: [hot]\n---\n[Green](milk.md)", actor="bo")
    wiki.put("gone.md", "deleted", actor="ann")
    wiki.delete("gone.md", actor="bo")


def write_langgraph(rt):
    saver, store = PerdureSaver(rt), PerdureStore(rt, index=INDEX)
    inputs = {"kept": RECORDS, "messages": [HumanMessage("Make tea")]}
    approval(saver).invoke(inputs, on("ada"))
    saver.copy_thread("ada", "deleted")
    saver.delete_thread("deleted")

    store.put(("kept",), "all", RECORDS | TYPED, index=False)
    store.put(("users", "ada"), "drink", {"text": "green tea"}, ttl=CENTURY / 60)
    store.put(("users", "bo"), "drink", {"text": "black coffee"})
    store.put(("users", "cy"), "drink", {"text": "cold tea"}, ttl=1)


async def write_chats(rt):
    await PerdureSession(rt, "ada").add_items(
        [{"role": "user", "content": "Make tea"}, {"call_id": "c1", "output": RECORDS | TYPED}]
    )
    chats = PerdureConversationStore(rt)
    parts = [UserPromptPart("Make tea"), ToolReturnPart("look", RECORDS, "c1")]
    messages = [ModelRequest(parts=[part]) for part in parts]
    await chats.save(Conversation(conversation_id="ada", messages=messages))
    await chats.update("ada", title="Tea", metadata={"about": RECORDS["Term"]})
    await chats.fork("ada", new_conversation_id="fork")


def write_back_off(rt, name, kind):
    agent = rt.spawn(name, kind=kind)
    rt.send(name, "try again")
    fail_a_turn(agent)


def write_overflow(rt):
    """Needs `queue_cap=1`."""
    rt.spawn("full").subscribe("alerts")
    rt.send("full", "evicted")
    rt.send("full", "first message")
    rt.assign("full", "first task")


def write_letters_in_transit(rt):
    """Needs full dead letters too. Letters for a full agent then wait in the store."""
    courier = rt.spawn("courier")
    rt.send("courier", "go")
    with courier.turn(timeout=5) as turn:
        turn.send("full", "sent")
        turn.assign("full", "assigned")
        turn.publish("alerts", "published")


def die_in_turns(rt):
    reader, member, owner = (
        rt.spawn(name, kind="worker") for name in ("reader", "member", "owner")
    )
    member.join("jobs")
    note(rt, "open message", rt.send("reader", "open message"))
    note(rt, "open shared task", rt.assign("jobs", "open shared task"))
    note(rt, "open task", rt.assign("owner", "open task"))
    with ExitStack() as turns:
        for agent in (reader, member, owner):
            turn = turns.enter_context(agent.turn(timeout=5))
            turn.once("pay", lambda: "receipt")
            turn.append("handled", "never committed")
        os.kill(os.getpid(), signal.SIGKILL)


def write(location):
    secret = cli("token", "create", "ci", "--role", "admin", "--store", location).stdout.strip()
    server = Server("front desk", "--store", location)
    server.http.headers["Authorization"] = f"Bearer {secret}"
    try:
        write_over_http(server.api)
    finally:
        server.stop()

    opened = partial(perdure.sync.open_runtime, location)
    with mock.patch("time.time", lambda: THEN), mock.patch("socket.gethostname", lambda: "example"):
        with opened(max_attempts=1) as rt:
            note(rt, "token", secret)
            write_agents(rt)
            write_finished_work(rt)
            write_knowledge(rt)
            write_pages(rt)
            write_langgraph(rt)
            asyncio.run(write_chats(rt))
        with opened(behaviors={"account": DECLARATIONS["sync.Behavior"]}) as rt:
            rt.spawn("new account", kind="account").remember("cents", 300)
            write_back_off(rt, "retrier", "worker")
        with opened(retry_delay=CENTURY, queue_cap=1) as rt:
            write_back_off(rt, "patient", "ai")
            write_overflow(rt)
        with opened(queue_cap=1, dead_letter_cap=1) as rt:
            write_letters_in_transit(rt)
            die_in_turns(rt)


if __name__ == "__main__":
    # A stored traceback's frames would name this machine's folders.
    with mock.patch("traceback.StackSummary.format_frame_summary", return_value=None):
        write(sys.argv[1])
