"""Activation, passivation, faults inside an actor, and letters."""

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import perdure
from perdure.actors import node
from perdure.actors.agents.agent import Agent
from perdure.actors.agents.inbox import Deliver
from perdure.actors.core import bus, lazy
from perdure.actors.core.dead_letters import DeadLetters
from perdure.actors.core.records import Message
from perdure.actors.turns import claim
from perdure.actors.turns.commit import Commit
from perdure.actors.turns.effects import NewMessage
from perdure.persist.memory import MemoryBackend
from perdure.persist.overlay import OverlayBackend
from perdure.persist.values.records import dump
from tests.support import ControlledBackend, bodies, outcome_of, running, until


def task_count():
    return trio.lowlevel.current_statistics().tasks_living


async def test_idle_actors_leave_memory_and_come_back_whole(autojump_clock):
    async with running(OverlayBackend(MemoryBackend())) as (rt, engine):
        await trio.sleep(60)
        before = task_count()
        for n in range(50):
            await rt.spawn(f"a{n}")
            await rt.assign(f"a{n}", n)
            await rt.pages(f"p{n}").put("a.md", "text", actor="a")
        assert len(engine.node.actors) >= 150 and task_count() > before + 50
        await trio.sleep(60)
        assert (len(engine.node.actors), task_count()) == (0, before)
        assert bodies(await rt.agent("a7").tasks()) == [7]


async def test_the_number_of_active_actors_is_bounded(monkeypatch, mock_clock):
    monkeypatch.setattr(node, "ACTIVE_MAX", 20)
    async with running(MemoryBackend()) as (rt, engine):
        for n in range(500):
            await (await rt.spawn(f"a{n}")).remember("n", n)
        assert len(engine.node.actors) <= 40
        assert [await rt.agent(f"a{n}").recall("n") for n in range(500)] == list(range(500))


async def test_a_fault_stages_nothing_and_the_actor_is_reloaded(monkeypatch):
    def push_then_fail(agent, message):
        push(agent, message)
        raise RuntimeError("a bug")

    push = Agent.push_message
    async with perdure.open_runtime("memory:") as rt:
        agent = await rt.spawn("a")
        with monkeypatch.context() as patch:
            patch.setattr(Agent, "push_message", push_then_fail)
            with pytest.raises(perdure.Error, match=r"send failed unexpectedly.*a bug"):
                await rt.send("a", "lost")
        await rt.send("a", "kept")
        assert bodies(await agent.messages()) == ["kept"]
        assert (await agent.info()).messages_waiting == 1


async def test_an_unreadable_row_fails_its_own_actor_only():
    async with running(MemoryBackend({"agents/bad": b'"nonsense"'})) as (rt, _):
        with pytest.raises(perdure.StoreDamaged, match="agents/bad"):
            await rt.send("bad", 1)
        await rt.spawn("good")
        assert await rt.send("good", 1)


async def test_a_letter_applied_before_its_sync_leaves_no_row():
    backend = ControlledBackend()
    async with running(backend, queue_cap=1) as (rt, _):
        await rt.spawn("a")
        await rt.send("a", 1)
        await rt.send("a", 2)
        assert bodies(await rt.dead_letters()) == [1]
    assert not [key for batch in backend.batches for key in batch if key.startswith("letter/")]


async def test_a_letter_in_transit_at_a_crash_is_applied_once(monkeypatch):
    backend = ControlledBackend()
    async with running(backend, queue_cap=1) as (rt, _):
        await rt.spawn("a")
        await rt.send("a", 1)
        gate, load = trio.Event(), DeadLetters.load

        async def slow_load(machine):
            await gate.wait()
            await load(machine)

        monkeypatch.setattr(DeadLetters, "load", slow_load)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(rt.send, "a", 2)
            await trio.testing.wait_all_tasks_blocked()
            crashed = MemoryBackend(dict(await backend.scan("")))
            gate.set()
    assert await crashed.count("letter/") == 1
    for _ in range(2):
        async with running(crashed) as (rt, _):
            assert bodies(await rt.dead_letters()) == [1]
    assert await crashed.count("letter/") == 0


async def test_a_letter_that_cannot_be_applied_becomes_a_dead_letter():
    message = Message(id="m", body=b'"hello"', sent_at=0, metadata=b"null")
    rows = {
        "agents/bad": b"1",
        "letter/000000000000001": b'["from the future",{}]',
        "letter/000000000000002": dump(("deliver", Deliver("nobody", message))),
        "letter/000000000000003": dump(("deliver", Deliver("bad", message))),
    }
    async with running(MemoryBackend(rows)) as (rt, _):
        reasons = sorted(letter.reason for letter in await rt.dead_letters())
        assert [reason.split()[:3] for reason in reasons] == [
            ["the", "row", "agents/bad"],
            ["there", "is", "no"],
            ["unreadable:", "KeyError('from", "the"],
        ]
        await rt.spawn("nobody")
        assert await rt.retry_dead_letters() == 2
        assert bodies(await rt.agent("nobody").messages()) == ["hello"]


async def test_a_letter_stays_if_its_class_cannot_be_imported(monkeypatch):
    def no_descriptors(name):
        raise OSError(24, "Too many open files")

    monkeypatch.setattr(lazy, "import_module", no_descriptors)
    backend = MemoryBackend({"letter/000000000000001": b'["not yet loaded",{}]'})
    with pytest.raises(perdure.StoreUnavailable, match="Too many open files"):
        async with running(backend):
            pass
    assert await backend.count("letter/") == 1


async def test_a_cancelled_caller_disturbs_nobody(nursery):
    backend = ControlledBackend()
    async with running(backend) as (rt, _):
        agent = await rt.spawn("a")
        backend.hold()
        async with trio.open_nursery() as callers:
            callers.start_soon(agent.remember, "k", 1)
            await wait_all_tasks_blocked()
            callers.cancel_scope.cancel()
        backend.release()
        assert await agent.recall("k") == 1


async def test_a_claim_that_fails_costs_the_send_nothing_whose_change_it_shares(
    monkeypatch, nursery
):
    async def describe(*_):
        raise RuntimeError("a bug")

    monkeypatch.setattr(claim, "describe", describe)
    async with running(MemoryBackend()) as (rt, engine):
        agent, seen = await rt.spawn("a", kind="k"), {}
        waiting = claim.Claim(kinds=["k"], timeout=None)
        nursery.start_soon(outcome_of, seen, "claim", engine.call(waiting))
        await wait_all_tasks_blocked()
        await rt.send("a", "kept")
        assert bodies(await agent.messages()) == ["kept"]
        await wait_all_tasks_blocked()
        assert "claim failed unexpectedly" in str(seen["claim"])


@pytest.mark.parametrize("body", ["small", "large" * 1000], ids=["small", "large"])
async def test_a_change_whose_letter_cannot_be_encoded_is_absent(monkeypatch, body):
    def letter_text(op):
        raise MemoryError

    backend = MemoryBackend()
    async with running(backend) as (rt, engine):
        agent = await rt.spawn("a")
        await rt.send("a", 1)
        lease = (await engine.call(claim.Claim("a"))).lease
        effects = {"remember": {"k": dump(1)}, "send": [NewMessage(body=dump(body), to="b")]}
        with monkeypatch.context() as patch:
            patch.setattr(bus, "letter_text", letter_text)
            # As for a receiver on another node, so that the letter's row is written.
            patch.setattr(bus.MessageBus, "carry_letter", lambda *_: None)
            with pytest.raises(perdure.Error):
                await engine.call(Commit("a", lease, **effects))
        await until(lambda: engine.node)
        assert await agent.recall("k") is None
        assert bodies(await agent.messages()) == [1]


async def test_small_letters_count_among_the_bytes_that_wait():
    message = Message(id="m", body=dump("x" * 4000), sent_at=0, metadata=b"null")
    async with running(MemoryBackend()) as (_, engine):
        engine.node.bus.seal({}, [Deliver("a", message)] * 5000, awaited=False)
        assert engine.node.store.congested
