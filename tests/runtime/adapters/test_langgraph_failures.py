"""The failures that users of checkpointers report, each with the right behaviour."""

import asyncio
import sqlite3
import sys
import threading
from contextlib import closing
from dataclasses import dataclass, make_dataclass

import pytest
import trio
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send
from pydantic import BaseModel

import perdure
import perdure.sync
from perdure.adapters.langgraph import PerdureSaver
from perdure.links.link import ThreadLink
from tests.runtime.adapters.langgraph_graphs import (
    Steps,
    approval,
    chat,
    contents,
    on,
    put,
    text,
    values_at,
)


@dataclass
class Order:
    count: int


class Customer(BaseModel):
    name: str


def hold_writes(monkeypatch):
    """Writes that travel alone wait for the second event, once they have set the first."""
    call, arrived, go_on = ThreadLink.call, asyncio.Event(), asyncio.Event()

    async def slow(link, op):
        if getattr(op, "writes", None) and op.checkpoint is None:
            arrived.set()
            await go_on.wait()
        return await call(link, op)

    monkeypatch.setattr(ThreadLink, "call", slow)
    return arrived, go_on


def test_a_steps_writes_are_durable_no_later_than_the_next_checkpoint(blocking_rt, monkeypatch):
    async def main():
        first = put(saver := PerdureSaver(blocking_rt), on(), n=1)
        arrived, go_on = hold_writes(monkeypatch)
        writing = asyncio.create_task(saver.aput_writes(first, [("n", 2)], "task"))
        await arrived.wait()
        await saver.aput(first, empty_checkpoint(), {}, {})
        assert saver.get_tuple(first).pending_writes == [("task", "n", 2)]
        go_on.set()
        await writing

    asyncio.run(main())


def test_a_cancelled_write_has_settled_and_holds_the_value_of_the_call(blocking_rt, monkeypatch):
    async def main():
        first, items = put(saver := PerdureSaver(blocking_rt), on(), n=1), ["handed over"]
        arrived, go_on = hold_writes(monkeypatch)
        writing = asyncio.create_task(saver.aput_writes(first, [("n", items)], "task"))
        await arrived.wait()
        items.append("too late")
        writing.cancel()
        asyncio.get_running_loop().call_soon(go_on.set)
        with pytest.raises(asyncio.CancelledError):
            await writing
        assert saver.get_tuple(first).pending_writes == [("task", "n", ["handed over"])]

    asyncio.run(main())


def test_a_cancelled_stream_keeps_its_input_and_shows_as_unfinished(blocking_rt):
    async def main():
        started = asyncio.Event()

        async def never(state):
            started.set()
            await asyncio.Event().wait()

        async def stream():
            return [x async for x in graph.astream({"messages": [HumanMessage("Hi")]}, on())]

        graph = chat(PerdureSaver(blocking_rt), reply=never)
        running = asyncio.create_task(stream())
        await started.wait()
        running.cancel()
        await asyncio.wait([running])
        return chat(PerdureSaver(blocking_rt)).get_state(on())

    state = asyncio.run(main())
    assert (contents(state.values), state.next) == (["Hi"], ("reply",))


def test_fifty_tasks_write_at_once_while_something_else_holds_the_files_lock():
    builder = StateGraph(Steps).add_node("work", lambda n: {"steps": [n]})
    builder.add_conditional_edges(START, lambda _: [Send("work", n) for n in range(50)])
    with (
        perdure.sync.open_runtime("state.db") as runtime,
        closing(sqlite3.connect("state.db", check_same_thread=False)) as other,
    ):
        saver = PerdureSaver(runtime)
        other.execute("BEGIN IMMEDIATE")
        (release := threading.Timer(0.2, other.rollback)).start()
        assert saver.get_tuple(on()) is None
        state = builder.compile(checkpointer=saver).invoke({"steps": []}, on())
        release.join()
        writes = saver.get_tuple(saver.get_tuple(on()).parent_config).pending_writes
    assert state["steps"] == [n for _, _, [n] in writes] == list(range(50))


@pytest.mark.parametrize(
    "value",
    [
        HumanMessage("a\0b"),
        ToolMessage("", tool_call_id="1", artifact=b"\xff\xfe" * 9000),
        b"\xff\xfe",
        b"",
        None,
        {"$ext": 5, "of": ["os", "system"]},
        ["$perdure.tuple", 1],
        {1: float("inf"), (2, 3): {4}, None: -0.0},
        [Order(1), Customer(name="Ada")],
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_value_reads_back_unchanged(store, value):
    with perdure.sync.open_runtime(store) as runtime:
        put(PerdureSaver(runtime), on("a/\0%"), one=value, many=[value] * 200)
    with perdure.sync.open_runtime(store) as runtime:
        assert values_at(PerdureSaver(runtime), on("a/\0%")) == {
            "one": value,
            "many": [value] * 200,
        }


def test_namespaces_and_threads_match_whole_and_literally(blocking_rt):
    saver, names = PerdureSaver(blocking_rt), ("a_b", "a-b", "a_bc", "a_b/c", "a_b|c")
    for name in names:
        put(saver, on(checkpoint_ns=name), name=name)
        put(saver, on(name), name=name)
    for config in (on(checkpoint_ns="a_b"), on("a_b")):
        assert [s.checkpoint["channel_values"] for s in saver.list(config)] == [{"name": "a_b"}]


@pytest.mark.parametrize("value", [Order(1), Customer(name="Ada")], ids=["dataclass", "pydantic"])
def test_a_class_that_is_gone_is_named_in_an_error(blocking_rt, monkeypatch, value):
    put(saver := PerdureSaver(blocking_rt), on(), basket={"items": [value]})
    monkeypatch.delattr(sys.modules[__name__], name := type(value).__name__)
    with pytest.raises(perdure.UnsupportedValue, match=rf"channel 'basket'.*'t'.*\.{name}"):
        saver.get_tuple(on())


def test_a_class_that_is_changed_or_not_allowed_gives_no_bare_dict(blocking_rt, monkeypatch):
    PerdureSaver(blocking_rt).put_writes(
        put(PerdureSaver(blocking_rt), on()), [("basket", Order(1))], "task"
    )
    strict = PerdureSaver(blocking_rt, serde=JsonPlusSerializer(allowed_msgpack_modules=None))
    with pytest.raises(perdure.UnsupportedValue, match=r"write to 'basket'.*Order"):
        strict.get_tuple(on())
    assert strict.with_allowlist([(__name__, "Order")]).get_tuple(on()).pending_writes
    monkeypatch.setattr(sys.modules[__name__], "Order", make_dataclass("Order", ["amount"]))
    with pytest.raises(perdure.UnsupportedValue, match="Order"):
        PerdureSaver(blocking_rt).get_tuple(on())


def test_a_paused_thread_is_migrated_once_and_whole(blocking_rt):
    def shout(saved, old_version):
        calls.append(old_version)
        values = saved.checkpoint["channel_values"]
        values["steps"] = [step.upper() for step in values["steps"]]
        if len(calls) == 1:
            raise RuntimeError("halfway")

    calls = []
    approval(PerdureSaver(blocking_rt)).invoke({"steps": []}, on())
    with pytest.raises(perdure.Conflict, match=r"state version 1.*migrate"):
        PerdureSaver(blocking_rt, version=2).get_tuple(on())
    with pytest.raises(RuntimeError, match="halfway"):
        PerdureSaver(blocking_rt, version=2, migrate=shout).get_tuple(on())
    assert values_at(PerdureSaver(blocking_rt), on())["steps"] == ["plan"]
    for _ in range(2):
        graph = approval(PerdureSaver(blocking_rt, version=2, migrate=shout))
        assert graph.get_state(on()).interrupts[0].value == "go on?"
    assert graph.invoke(Command(resume="yes"), on())["steps"][:2] == ["PLAN", "ask:yes"]
    assert calls == [1, 1]
    with pytest.raises(perdure.Conflict, match="newer program"):
        PerdureSaver(blocking_rt).get_tuple(on())


def test_of_two_migrations_at_once_one_is_stored_and_it_can_replace_a_lost_class(
    blocking_rt, monkeypatch
):
    def winner(saved, old_version):
        values = saved.checkpoint["channel_values"]
        values["count"] = values.pop("order")["count"]

    def loser(saved, old_version):
        PerdureSaver(blocking_rt, version=2, migrate=winner).get_tuple(on())
        saved.checkpoint["channel_values"]["order"] = "lost"

    put(PerdureSaver(blocking_rt), on(), order=Order(3))
    monkeypatch.delattr(sys.modules[__name__], "Order")
    assert values_at(PerdureSaver(blocking_rt, version=2, migrate=loser), on()) == {"count": 3}


def test_a_write_halfway_through_a_listing_and_a_sync_call_on_the_loop_do_not_hang():
    async def on_asyncio():
        async with perdure.open_runtime("memory:") as runtime:
            saver = PerdureSaver(runtime)
            first = put(saver, on(), n=1)
            second, listing = put(saver, first, n=2), saver.alist(on())
            assert (await anext(listing)).config == second
            await saver.aput_writes(first, [("n", 3)], "task")
            assert (await anext(listing)).pending_writes == [("task", "n", 3)]

    async def on_trio():
        async with perdure.open_runtime("memory:") as runtime:
            with pytest.raises(perdure.Invalid, match="await it"):
                PerdureSaver(runtime).get_tuple(on())

    asyncio.run(on_asyncio())
    trio.run(on_trio)


def test_a_write_that_cannot_be_serialized_stores_nothing_of_its_call(blocking_rt):
    first = put(saver := PerdureSaver(blocking_rt), on(), n=1)
    with pytest.raises(perdure.UnsupportedValue, match="write to 'b'"):
        saver.put_writes(first, [("a", 1), ("b", object())], "task")
    saver.put_writes(first, [("c", 2)], "other")
    assert saver.get_tuple(first).pending_writes == [("other", "c", 2)]


def test_a_missing_piece_is_reported_as_damage(blocking_rt):
    put(PerdureSaver(blocking_rt), on(), value=text(0))
    agent = blocking_rt.agent("langgraph/t")
    [key] = [key for key in agent.memory() if key.startswith("piece/")]
    agent.forget(key)
    with pytest.raises(perdure.StoreDamaged, match=key):
        PerdureSaver(blocking_rt).get_tuple(on())
