"""Retry rules, starting and draining, and going from one version to the next and back."""

from itertools import pairwise
from pathlib import Path

import anyio
import pytest
import trio

import perdure
from perdure import Behavior, Retry
from perdure.admin.restore import Restore
from perdure.persist.memory import MemoryBackend
from tests.support import on_asyncio_and_trio, running, until


async def test_a_kinds_own_rule_outlasts_an_outage(autojump_clock):
    async def handle(turn):
        times.append(trio.current_time())
        if times[-1] < times[0] + 60:
            raise ConnectionError
        return turn.attempt

    times, rule = [], Retry(attempts=20, delay=2, max_delay=10)
    async with running(MemoryBackend(), {"ai": Behavior(handle, retry=rule)}) as (rt, _):
        await rt.spawn("a")
        assert await rt.ask("a", None) > 5
    assert all(1.99 <= b - a <= 10.01 for a, b in pairwise(times))


@pytest.mark.parametrize("error", [perdure.GiveUp("no such order"), KeyError("no such order")])
async def test_giving_up_takes_one_attempt_and_retry_after_takes_none(autojump_clock, error):
    async def handle(turn):
        runs.append(trio.current_time())
        raise perdure.RetryAfter(100) if len(runs) < 8 else error

    runs, behavior = [], Behavior(handle, retry=Retry(give_up_on=(LookupError,)))
    async with running(MemoryBackend(), {"ai": behavior}) as (rt, _):
        await rt.spawn("a")
        with pytest.raises(perdure.TaskFailed, match="no such order"):
            await rt.ask("a", None)
        assert [dead.attempts for dead in await rt.dead_letters()] == [1]
    assert runs[-1] - runs[0] == pytest.approx(700, abs=1)


@on_asyncio_and_trio
async def test_no_turn_starts_before_start_or_after_drain():
    async def handle(turn):
        began.append(turn.body)
        await turn.deps.wait()
        turn.append("done", turn.body)

    began, gate = [], anyio.Event()
    async with perdure.open_runtime(
        "memory:", behaviors={"ai": handle}, deps=gate, start=False
    ) as rt:
        agent = await rt.spawn("a")
        await rt.send("a", 1), await rt.send("a", 2)
        await anyio.sleep(0.02)
        assert began == []
        await rt.start()
        await until(lambda: began)
        assert await rt.drain(0.02) is False
        gate.set()
        assert await rt.drain(30) is True
        assert began == await agent.log("done") == [1]
        await rt.start()
        await rt.idle()
        assert await agent.log("done") == [1, 2]


@pytest.mark.parametrize(("grace", "done"), [({}, None), ({"shutdown_grace": 30}, True)])
@on_asyncio_and_trio
async def test_an_exit_waits_for_open_turns_only_with_a_grace(grace, done):
    async def handle(turn):
        began.set()
        await anyio.sleep(0.05 if grace else 30)
        turn.remember("done", True)

    began = anyio.Event()
    async with perdure.open_runtime("s.json", behaviors={"ai": handle}, **grace) as rt:
        await rt.spawn("a"), await rt.send("a", None)
        await began.wait()
    async with perdure.open_runtime("s.json") as rt:
        assert await rt.agent("a").recall("done") is done


async def nothing(turn):
    pass


async def to_cents(turn, old_version):
    turn.remember("cents", 100 * await turn.recall("euros"))


OLD, NEW = {"ai": nothing}, {"ai": Behavior(nothing, version=2, migrate=to_cents)}


async def test_a_rollback_works_until_an_agent_has_the_new_version(store):
    async with perdure.open_runtime(store, behaviors=OLD) as rt:
        await (await rt.spawn("a")).remember("euros", 1)
    async with perdure.open_runtime(store, behaviors=NEW) as rt:
        await rt.backup("unchanged.db")
    async with perdure.open_runtime(store, behaviors=OLD) as rt:
        await (await rt.spawn("b")).remember("euros", 2)
    async with perdure.open_runtime(store, behaviors=NEW) as rt:
        assert [await rt.migrate_agents("ai") for _ in range(2)] == [2, 0]
        assert [await agent.recall("cents") for agent in await rt.agents()] == [100, 200]
        await rt.backup("migrated.db")
    with pytest.raises(perdure.Conflict, match="state version 2"):
        async with perdure.open_runtime(store, behaviors=OLD):
            pass
    async with perdure.open_runtime("other.json", behaviors=OLD) as rt:
        with pytest.raises(perdure.Conflict, match="the backup"):
            await rt._link.call(Restore(str(Path("migrated.db").absolute())))
        await rt._link.call(Restore(str(Path("unchanged.db").absolute())))
        assert await rt.agent("a").memory() == {"euros": 1}


async def test_a_timer_that_each_start_sets_again_fires_if_it_is_kept(autojump_clock):
    async def handle(turn):
        fired.append(turn.timer)

    fired, backend = [], MemoryBackend()
    async with running(backend, {"ai": handle}) as (rt, _):
        agent = await rt.spawn("a")
        for _ in range(5):
            await agent.set_timer("kept", None, delay=60, every=60, keep=True)
            await agent.set_timer("replaced", None, delay=60, every=60)
            await trio.sleep(25)
    assert fired == ["kept", "kept"]


async def test_a_trimmed_log_keeps_its_indexes_inside_a_turn_too():
    async with running(MemoryBackend()) as (rt, _):
        agent = await rt.spawn("a")
        for number in range(5):
            await agent.append("log", number)
        await agent.trim_log("log", keep=4)
        await rt.send("a", None)
        async with agent.turn() as turn:
            turn.append("log", 5)
            turn.trim_log("log", keep=3)
            turn.append("log", 6)
            inside = [await turn.log("log", after=after) for after in (None, 0, 4, 5, 6)]
        outside = [await agent.log("log", after=after) for after in (None, 0, 4, 5, 6)]
        assert inside == outside == [[3, 4, 5, 6], [3, 4, 5, 6], [5, 6], [6], []]
