"""One set of handle tests, over every link.

The tests are written for the async handles. A blocking handle is dressed up as an async one.
"""

import dataclasses
import datetime as dt
import functools
import inspect
import math
import os
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, asynccontextmanager
from decimal import Decimal
from pathlib import Path

import anyio
import pytest

import perdure
from perdure.links.link import finish
from perdure.sync.deriving import Handle
from tests.support import PERDURE, Server, bodies

ODD_VALUES = [
    None,
    (1, b"\xff"),
    {1: {2}},
    2**80,
    -math.inf,
    "\ud800\0",
    Decimal("1.10"),
    dt.date.max,
]

BAD_INPUT = [
    (lambda rt: rt.send("nobody", 1), perdure.NotFound, "'nobody'"),
    (lambda rt: rt.assign("nobody", 1), perdure.NotFound, "'nobody'"),
    (lambda rt: rt.agent("nobody").remember("k", 1), perdure.NotFound, "'nobody'"),
    (lambda rt: rt.task("nothing"), perdure.NotFound, "'nothing'"),
    (lambda rt: rt.send("a", "x" * 2**22), perdure.TooLarge, "4 MiB"),
    (lambda rt: rt.send("a", {"f": print}), perdure.UnsupportedValue, r"\['f'\]"),
    (lambda rt: rt.agent("a").remember(1, 1), perdure.Invalid, "key must be text"),
    (lambda rt: rt.agent("a").log("l", last=-1), perdure.Invalid, "last must be"),
    (lambda rt: rt.spawn("x" * 1025), perdure.TooLarge, "1,024"),
    (lambda rt: rt.spawn("\ud800"), perdure.Invalid, "surrogate"),
    (lambda rt: rt.spawn("b", skills="office"), perdure.Invalid, "skills must be a list"),
    (lambda rt: rt.assign("a", 1, priority="asap"), perdure.Invalid, "low, medium, high"),
    (lambda rt: rt.register_skill({"name": "x"}), perdure.Invalid, "must be a Skill"),
]


class Dressed:
    """A blocking handle whose calls are awaited wherever those of its async namesake are."""

    def __init__(self, handle):
        self._handle = handle

    def __getattr__(self, name):
        found = getattr(self._handle, name)
        original = getattr(getattr(perdure, type(self._handle).__name__), name)
        if isinstance(original, property):
            return found

        async def awaited(*args, **kwargs):
            if name == "once":
                return found(args[0], lambda: finish(args[1]()), **kwargs)
            return dressed(found(*args, **kwargs))

        edits = isinstance(self._handle, perdure.sync.TurnKnowledgeBase)
        if inspect.iscoroutinefunction(original) or edits:
            return awaited
        return lambda *args, **kwargs: dressed(found(*args, **kwargs))


def dressed(value):
    @asynccontextmanager
    async def entered():
        with value as inside:
            yield dressed(inside)

    async def iterated():
        for item in value:
            yield item

    if isinstance(value, Handle):
        return Dressed(value)
    if isinstance(value, AbstractContextManager):
        return entered()
    if isinstance(value, Iterator):
        return iterated()
    return [*map(dressed, value)] if isinstance(value, list) else value


def undressed(behavior):
    return lambda turn: finish(behavior(Dressed(turn)))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One for all the tests, each of which uses names of its own."""
    folder = tmp_path_factory.mktemp("server")
    (folder / "agent.toml").write_text("[agent]\nretry_delay = 0.01\n")
    create = [*PERDURE, "token", "create", "tests", "--role", "admin"]
    home = {"HOME": str(folder)}
    token = subprocess.check_output(create, cwd=folder, env=os.environ | home, text=True)
    server = Server(cwd=folder, env=home)
    yield {"url": server.url, "token": token}
    server.kill()


def over_every_link(**behaviors):
    """The test is given `rt`, with these behaviors, and `name`, which no other test has had."""

    def decorate(test):
        @pytest.mark.parametrize("link", ["trio", "asyncio", "sync", "connect", "sync connect"])
        def run(link, request):
            name, flavour = os.urandom(4).hex(), perdure.sync if "sync" in link.split() else perdure
            if "connect" in link:
                opener = functools.partial(flavour.connect, **request.getfixturevalue("server"))
            else:
                opener = functools.partial(flavour.open_runtime, "state.json", retry_delay=0.01)

            async def main():
                async with opener(behaviors=behaviors) as rt:
                    await test(rt, name)

            if flavour is perdure:
                anyio.run(main, backend="trio" if link == "trio" else "asyncio")
                return
            with opener(behaviors={kind: undressed(b) for kind, b in behaviors.items()}) as rt:
                finish(test(Dressed(rt), name))

        return run

    return decorate


@over_every_link()
async def test_an_agent_is_created_once_changed_and_deleted(rt, name):
    assert (await (await rt.spawn(name + "-ai")).info()).kind == "ai"
    await rt.spawn(name, kind="clerk", metadata=(1, 2))
    agent = await rt.spawn(name)
    with pytest.raises(perdure.Conflict, match="of kind 'clerk'"):
        await rt.spawn(name, kind="ai")
    await rt.register_skill(skill := perdure.Skill(name=name, description="Sorts."))
    await agent.update(label="Desk", skills=[name])
    info = await agent.info()
    assert (info.kind, info.label, info.metadata, list(info.skills)) == (
        "clerk",
        "Desk",
        (1, 2),
        [name],
    )
    assert skill in await rt.skills()
    assert name in [each.name for each in await rt.agents()]
    await agent.terminate()
    with pytest.raises(perdure.Conflict, match="terminated"):
        async with agent.turn():
            pass
    await agent.resume()
    await agent.delete()
    assert name not in [each.name for each in await rt.agents()]


@over_every_link()
async def test_odd_values_come_back_from_memory_logs_messages_and_tasks(rt, name):
    agent = await rt.spawn(name)
    for key, value in enumerate(ODD_VALUES):
        await agent.remember(str(key), value)
        await agent.append("log", value)
        await rt.send(name, value)
        await rt.assign(name, value)
    await agent.evolve(ODD_VALUES)
    assert list((await agent.memory()).values()) == ODD_VALUES == await agent.evolution()
    assert bodies(await agent.messages()) == bodies(await agent.tasks()) == ODD_VALUES
    assert await agent.log("log") == ODD_VALUES
    assert await agent.log("log", last=2) == ODD_VALUES[-2:]
    await agent.forget("1")
    assert [await agent.recall(key, "default") for key in "01"] == [None, "default"]


@over_every_link()
async def test_the_largest_and_deepest_values_pass(rt, name):
    agent, deep = await rt.spawn(name), (b"x",)
    for _ in range(127):
        deep = (deep,)
    for value in (deep, "é" * (2**21 - 1)):
        await rt.send(name, value)
        async with agent.turn() as turn:
            turn.remember("k", turn.body)
        assert await agent.recall("k") == value


@over_every_link()
async def test_a_value_is_taken_at_the_call_and_given_as_a_copy(rt, name):
    @dataclasses.dataclass
    class Cart:
        items: list[str]

    agent, cart = await rt.spawn(name), Cart(["tea"])
    await agent.remember("cart", cart)
    cart.items.append("cake")
    (await agent.recall("cart"))["items"].clear()
    assert await agent.recall("cart", as_type=Cart) == Cart(["tea"])


@over_every_link()
async def test_a_key_makes_a_call_safe_to_repeat(rt, name):
    agent = await rt.spawn(name)
    first = await rt.send(name, 1, idempotency_key="k")
    assert await rt.send(name, 1, idempotency_key="k") == first
    with pytest.raises(perdure.Conflict):
        await rt.send(name, 2, idempotency_key="k")
    assert [message.id for message in await agent.messages()] == [first]


@over_every_link()
async def test_tasks_are_taken_by_priority_and_give_results_or_are_cancelled(rt, name):
    agent = await rt.spawn(name)
    await agent.join(jobs := name + "-jobs")
    low, high = [await rt.assign(jobs, each, priority=each) for each in ("low", "high")]
    async with agent.turn() as turn:
        assert (turn.id, turn.source, (await rt.task(high)).status) == (high, "task", "in_progress")
        turn.set_result((turn.body,))
    assert await rt.result(high) == ("high",)
    with pytest.raises(perdure.TimedOut):
        await rt.result(low, timeout=0.01)
    assert [await rt.cancel(low), await rt.cancel(high)] == [True, False]
    with pytest.raises(perdure.TaskFailed):
        await rt.result(low)


@over_every_link()
async def test_a_turn_is_all_or_nothing(rt, name):
    agent = await rt.spawn(name)
    with pytest.raises(perdure.TimedOut):
        async with agent.turn(timeout=0):
            pass
    await rt.send(name, 1, sender="user")
    with pytest.raises(ZeroDivisionError):
        async with agent.turn() as turn:
            turn.remember("lost", turn.body)
            turn.remember("never", 1 / 0)
    with pytest.raises(perdure.Conflict):
        async with agent.turn() as turn:
            turn.remember("lost", await turn.recall("k"))
            await agent.remember("k", 1)
    async with agent.turn() as turn:
        turn.remember("k", await turn.recall("k") + 1)
        turn.append("log", turn.sender)
        assert (turn.attempt, await turn.log("log")) == (2, ["user"])
    with pytest.raises(perdure.Invalid, match="over"):
        turn.forget("k")
    assert (await agent.memory(), await agent.messages()) == ({"k": 2}, [])


@over_every_link()
async def test_timers_and_topics_give_turns(rt, name):
    agent = await rt.spawn(name)
    await agent.set_timer("later", None, delay=3600)
    await agent.set_timer("now", b"ring", delay=0)
    assert [timer.name for timer in await agent.timers()] == ["now", "later"]
    async with agent.turn() as turn:
        assert (turn.timer, turn.body) == ("now", b"ring")
        turn.cancel_timer("later")
    assert await agent.timers() == []
    await agent.subscribe(name)
    await rt.publish(name, "heard")
    await agent.unsubscribe(name)
    await rt.publish(name, "missed")
    assert [(each.topic, each.body) for each in await agent.messages()] == [(name, "heard")]


@over_every_link()
async def test_dead_letters_are_listed_retried_and_purged(rt, name):
    await rt.purge_dead_letters()
    agent = await rt.spawn(name)
    await rt.send(name, 1), await rt.send(name, 2)
    await agent.delete()
    first, second = await rt.dead_letters()
    await rt.spawn(name)
    assert await rt.retry_dead_letters(first.id) == await rt.purge_dead_letters(second.id) == 1
    assert (bodies(await agent.messages()), await rt.dead_letters()) == ([1], [])


@over_every_link()
async def test_bad_input_names_its_cause_and_changes_nothing(rt, name):
    await rt.spawn("a")
    before = await rt.status()
    for call, error, cause in BAD_INPUT:
        with pytest.raises(error, match=cause) as raised:
            await call(rt)
        assert raised.type is error
    assert await rt.status() == before


@over_every_link()
async def test_a_knowledge_base_answers_and_is_edited_by_a_turn(rt, name):
    kb, agent = rt.kb(name), await rt.spawn(name)
    Path("rules.pl").write_text("n(1). twice(Y) :- n(X), Y is 2 * X.")
    assert await kb.load("rules.pl") == 2
    await kb.save_snapshot("start")
    await rt.send(name, 2)
    async with agent.turn() as turn:
        await turn.kb(name).add("n(X)", {"X": turn.body})
        with pytest.raises(perdure.PrologError):
            await turn.kb(name).add("n(")
    assert [answer["Y"] async for answer in kb.answers("twice(Y)", page_size=1)] == [2, 4]
    assert isinstance(await kb.explain("twice(4)"), perdure.Proof)
    await kb.restore_snapshot("start")
    assert await kb.query("twice(Y)") == [{"Y": 2}]


@over_every_link()
async def test_pages_keep_their_versions_and_a_turn_writes_them_at_once(rt, name):
    pages, agent = rt.pages(name), await rt.spawn(name)
    first = await pages.put("a.md", "green tea", actor="ada")
    await rt.send(name, None)
    with pytest.raises(ZeroDivisionError):
        async with agent.turn() as turn:
            await turn.pages(name).put("a.md", "cake", actor=name, if_version=first.version)
            turn.set_result(1 / 0)
    with pytest.raises(perdure.Invalid, match="over"):
        await turn.pages(name).delete("a.md", actor=name)
    with pytest.raises(perdure.Conflict):
        await pages.put("a.md", "stale", actor="ada", if_version=first.version)
    assert (await pages.get("a.md")).content == "cake"
    assert (await pages.revert("a.md", first.version, actor="ada")).content == "green tea"
    assert len(await pages.history("a.md")) == 3
    assert [hit.path for hit in await pages.search("tea")] == [first.path]
    assert [entry.path for entry in await pages.list()] == [first.path]


async def quote(turn):
    async def pay():
        return f"paid in attempt {turn.attempt}"

    receipt = await turn.once("pay", pay)
    turn.append("attempts", turn.attempt)
    if turn.attempt == 1:
        raise ConnectionError("try again")
    turn.reply((turn.body, receipt))


@over_every_link(quoter=quote)
async def test_a_behavior_pays_once_and_replies(rt, name):
    agent, asker = await rt.spawn(name, kind="quoter"), await rt.spawn(name + "-asker")
    answer = await rt.ask(name, 7, sender=asker.name)
    await rt.idle()
    assert [answer] == bodies(await asker.messages()) == [(7, "paid in attempt 1")]
    assert await agent.log("attempts") == [2]
