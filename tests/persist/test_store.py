"""The persistence actor and the output gate, seen through a whole runtime."""

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import perdure
from perdure.persist import store
from tests.support import ControlledBackend, bodies, outcome_of, running


async def test_nothing_is_revealed_before_its_sync(nursery):
    backend, seen = ControlledBackend(), {}
    async with running(backend, queue_cap=1, overflow="reject") as (rt, _):
        agent, other = await rt.spawn("a"), await rt.spawn("other")
        backend.hold()
        for name, call in {
            "write": agent.remember("k", 1),
            "send": rt.send("a", "first"),
            "spawn": rt.spawn("new"),
            "read": agent.recall("k"),
            "listing": agent.messages(),
            "refusal": rt.send("a", "second"),
            "another actor's row": rt.agent("new").tasks(),
        }.items():
            nursery.start_soon(outcome_of, seen, name, call)
            await wait_all_tasks_blocked()
        assert seen == {}
        assert await other.recall("k") is None
        assert (await rt.status()).messages_waiting == 0
        assert [each.name for each in await rt.agents()] == ["a", "other"]

        backend.release()
        await wait_all_tasks_blocked()
    assert seen["read"] == 1
    assert bodies(seen["listing"]) == ["first"]
    assert isinstance(seen["refusal"], perdure.QueueFull)
    assert seen["another actor's row"] == []


async def test_what_arrives_during_a_commit_shares_the_next_and_later_writes_win(nursery):
    backend = ControlledBackend()
    async with running(backend) as (rt, _):
        agent = await rt.spawn("a")
        backend.batches.clear()
        backend.hold()
        for n in range(50):
            nursery.start_soon(agent.remember, "k", n)
            await wait_all_tasks_blocked()
        backend.release()
        assert await agent.recall("k") == 49
    assert backend.batches == [{"agent/a/memory/k": b"0"}, {"agent/a/memory/k": b"49"}]


async def test_a_lone_write_waits_for_no_timer(mock_clock):
    async with running(ControlledBackend()) as (rt, _):
        await (await rt.spawn("a")).remember("k", 1)
    assert trio.current_time() == 0


async def test_a_refused_operation_leaves_the_rest_of_its_batch():
    seen = {}
    async with running(ControlledBackend()) as (rt, _):
        await rt.spawn("a")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(outcome_of, seen, "conflict", rt.spawn("a", kind="other"))
            nursery.start_soon(outcome_of, seen, "bad", rt.send("a", object()))
            for n in range(10):
                nursery.start_soon(rt.send, "a", n)
        assert sorted(bodies(await rt.agent("a").messages())) == list(range(10))
    assert (type(seen["conflict"]), type(seen["bad"])) == (
        perdure.Conflict,
        perdure.UnsupportedValue,
    )


async def test_a_failed_commit_is_unknown_to_its_callers_and_unavailable_to_others(
    nursery, autojump_clock
):
    backend, seen = ControlledBackend(), {}
    async with running(backend) as (rt, _):
        agent = await rt.spawn("a")
        await agent.remember("k", "acknowledged")
        backend.hold()
        for name, call in {
            "in the batch": agent.remember("k", "doubtful"),
            "reader": agent.recall("k"),
            "in a later batch": rt.send("a", "later"),
        }.items():
            nursery.start_soon(outcome_of, seen, name, call)
            await wait_all_tasks_blocked()
        backend.failing = True
        backend.release()
        await trio.sleep(10)
        assert {name: type(error) for name, error in seen.items()} == {
            "in the batch": perdure.OutcomeUnknown,
            "reader": perdure.StoreUnavailable,
            "in a later batch": perdure.StoreUnavailable,
        }
        with pytest.raises(perdure.StoreUnavailable, match="on fire"):
            await agent.remember("k", "refused")
        assert (await rt.status()).health == "recovering"

        backend.failing = False
        await trio.sleep(10)
        assert await agent.recall("k") == "acknowledged"
        assert await agent.messages() == []
        await agent.remember("k", "again")
        status = await rt.status()
        assert (status.health, status.failed_commits) == ("ok", 1)


async def test_a_slow_disk_holds_callers_back_and_batches_stay_bounded(monkeypatch):
    monkeypatch.setattr(store, "STAGED_BYTES_MAX", 10_000)
    backend = ControlledBackend()
    async with running(backend) as (rt, _):
        agents = [await rt.spawn(f"a{n}") for n in range(10)]
        backend.hold()
        async with trio.open_nursery() as nursery:
            for n in range(200):
                nursery.start_soon(agents[n % 10].remember, f"k{n}", "x" * 1000)
            await wait_all_tasks_blocked()
            backend.release()
        assert [len(await agent.memory()) for agent in agents] == [20] * 10
    assert max(map(len, backend.batches)) == 10


async def test_a_listing_merges_what_is_staged_with_what_is_stored(nursery):
    backend, seen = ControlledBackend(), {}
    async with running(backend) as (rt, _):
        agent = await rt.spawn("a")
        for key in "abc":
            await agent.remember(key, "old")
        backend.hold()
        for n, call in enumerate(
            [
                agent.forget("a"),
                agent.remember("b", "new"),
                agent.remember("d", "new"),
                agent.memory(),
            ]
        ):
            nursery.start_soon(outcome_of, seen, n, call)
            await wait_all_tasks_blocked()
        backend.release()
        await wait_all_tasks_blocked()
    assert seen[3] == {"b": "new", "c": "old", "d": "new"}
