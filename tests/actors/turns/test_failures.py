import asyncio
import subprocess
import sys

import anyio
import pytest
import trio

import perdure
from tests.support import bodies, on_asyncio_and_trio


async def test_retries_back_off_hold_later_messages_and_end_as_a_dead_letter(autojump_clock):
    runs, broken = [], [True]

    async def behave(turn):
        runs.append((turn.body, turn.attempt, trio.current_time()))
        turn.append("done", turn.body)
        if turn.body == "bad" and broken:
            raise ValueError("no such invoice")

    async with perdure.open_runtime("memory:", behaviors={"ai": behave}, retry_delay=10) as rt:
        a, _ = await rt.spawn("a"), await rt.spawn("b")
        bad = await rt.send("a", "bad", sender="x")
        await rt.send("a", "later")
        await rt.ask("b", "unaffected", timeout=1)
        await rt.idle()
        attempts = [run for run in runs if run[0] != "unaffected"]
        assert [run[:2] for run in attempts] == [*(("bad", n) for n in range(1, 6)), ("later", 1)]
        for before, after, least in zip(attempts, attempts[1:], (10, 20, 40, 60), strict=False):
            assert least <= after[2] - before[2] <= least * 1.21
        [dead] = await rt.dead_letters()
        assert (dead.id, dead.sender, dead.attempts) == (bad, "x", 5)
        assert dead.reason == "ValueError: no such invoice"
        broken.clear()
        await rt.retry_dead_letters(bad)
        await rt.idle()
        assert (await a.log("done"), await rt.dead_letters()) == (["later", "bad"], [])


async def hangs(turn):
    await anyio.sleep_forever()


async def returns_a_function(turn):
    return print


async def exits(turn):
    sys.exit(3)


async def is_cancelled_by_mistake(turn):
    raise asyncio.CancelledError


async def raises_a_surrogate(turn):
    raise RuntimeError("\ud800" + "x" * 100_000)


async def sends_too_many(turn):
    for n in range(11):
        turn.set_timer(str(n), None, delay=1)


@pytest.mark.parametrize(
    ("behavior", "reason"),
    [
        (hangs, "time limit of 0.2 s"),
        (returns_a_function, "UnsupportedValue"),
        (exits, "SystemExit: 3"),
        (is_cancelled_by_mistake, "CancelledError"),
        (raises_a_surrogate, "RuntimeError: \\ud800x"),
        (sends_too_many, "may have 10 timers"),
        (lambda: None, "TypeError"),
    ],
)
@on_asyncio_and_trio
async def test_a_broken_behavior_ends_as_a_dead_letter_and_stops_nothing_else(
    behavior, reason, caplog
):
    # pytest-xdist cannot report a log that holds a surrogate.
    caplog.set_level("ERROR", "perdure")
    limits = {"max_attempts": 2, "retry_delay": 0.001, "turn_timeout": 0.2, "queue_cap": 10}
    behaviors = {"broken": behavior, "sound": lambda turn: turn.body}
    async with perdure.open_runtime("memory:", behaviors=behaviors, concurrency=1, **limits) as rt:
        broken = await rt.spawn("b", kind="broken")
        await rt.spawn("s", kind="sound")
        task = await rt.assign("b", "job")
        with pytest.raises(perdure.TaskFailed) as failure:
            await rt.result(task, timeout=20)
        assert reason in str(failure.value)
        assert await rt.ask("s", 1) == 1
        [dead] = await rt.dead_letters()
        assert (dead.id, dead.source, dead.attempts, reason in dead.reason) == (
            task,
            "task",
            1 if behavior is returns_a_function else 2,
            True,
        )
        assert (await broken.info()).counters.tasks_failed == 1


async def test_a_block_that_runs_past_the_time_limit_cannot_commit(autojump_clock):
    async with perdure.open_runtime("memory:", turn_timeout=60) as rt:
        a = await rt.spawn("a")
        await rt.send("a", 1)
        with pytest.raises(perdure.LeaseLost):
            async with a.turn() as turn:
                turn.remember("k", 1)
                await trio.sleep(62)
        assert (await a.memory(), bodies(await a.messages())) == ({}, [1])


async def test_a_retry_survives_a_restart_and_clean_exits_are_not_counted(store):
    attempts, entered = [], trio.Event()

    async def behave(turn):
        attempts.append(turn.attempt)
        if turn.attempt == 1:
            raise RuntimeError
        entered.set()
        await trio.sleep_forever()

    for _ in range(4):
        async with perdure.open_runtime(store, behaviors={"ai": behave}, retry_delay=0.01) as rt:
            await rt.spawn("a")
            await rt.assign("a", None, idempotency_key="only")
            await entered.wait()
            entered = trio.Event()
    assert attempts == [1, 2, 2, 2, 2]
    async with perdure.open_runtime(store) as rt:
        assert [task.status for task in await rt.agent("a").tasks()] == ["pending"]


POISONED = """
import os, sys, perdure, trio

async def behave(turn):
    await trio.sleep(0.05 if turn.body == "poison" else 0.15)
    if turn.body == "poison":
        os._exit(9)
    turn.remember("done", True)

async def main():
    async with perdure.open_runtime(sys.argv[1], behaviors={"ai": behave}) as rt:
        await rt.idle()

trio.run(main)
"""


async def test_a_message_that_kills_the_process_dies_alone(store):
    async with perdure.open_runtime(store) as rt:
        for name in ("innocent", "poison", "bystander"):
            await rt.spawn(name)
            await rt.send(name, name)
    codes = []
    while 0 not in codes and len(codes) < 8:
        codes.append(subprocess.run([sys.executable, "-c", POISONED, store]).returncode)
    assert codes == [9] * 5 + [0]
    async with perdure.open_runtime(store) as rt:
        [dead] = await rt.dead_letters()
        assert (dead.body, dead.reason) == ("poison", "the process died during the turn")
        assert await rt.agent("innocent").recall("done")
        assert await rt.agent("bystander").recall("done")


async def test_one_who_asks_hears_of_a_failure_an_eviction_or_a_deletion(autojump_clock):
    async def fail(turn):
        raise KeyError("x")

    async def hears(error, words, to):
        with pytest.raises(error, match=words):
            await rt.ask(to, 1)

    async with perdure.open_runtime("memory:", behaviors={"bad": fail}, queue_cap=1) as rt:
        await rt.spawn("bad", kind="bad")
        await rt.spawn("full")
        await rt.spawn("doomed")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(hears, perdure.TaskFailed, "KeyError", "bad")
            nursery.start_soon(hears, perdure.TaskFailed, "evicted", "full")
            nursery.start_soon(hears, perdure.NotFound, "doomed", "doomed")
            await trio.sleep(1)
            await rt.send("full", 2)
            await rt.agent("doomed").delete()
