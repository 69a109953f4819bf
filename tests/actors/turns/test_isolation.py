"""One agent's trouble does not stop the others."""

import asyncio
import errno
import sys
from pathlib import Path

import anyio
import pytest
import trio

import perdure
from perdure import Behavior
from perdure.persist.memory import MemoryBackend
from tests.support import bodies, on_asyncio_and_trio, running


def test_a_turn_whose_own_task_is_cancelled_is_one_failed_attempt():
    async def handle(turn):
        if turn.attempt == 1:
            asyncio.current_task().cancel()
            await asyncio.sleep(30)
        return turn.attempt

    async def main():
        async with perdure.open_runtime(
            "memory:", behaviors={"ai": handle}, retry_delay=0.01
        ) as rt:
            await rt.spawn("a")
            return [await rt.ask("a", None, timeout=30) for _ in range(2)]

    assert asyncio.run(main()) == [2, 2]


async def slow(turn):
    await trio.sleep(1)


@pytest.mark.parametrize(("kind", "priority"), [("other", "medium"), ("ai", "critical")])
async def test_a_crowd_of_slow_turns_holds_up_no_other_kind_or_critical_task(
    autojump_clock, kind, priority
):
    async with running(MemoryBackend(), {"ai": slow, "other": slow}, concurrency=4) as (rt, _):
        await rt.spawn("vip", kind=kind)
        for number in range(60):
            await rt.spawn(f"a{number}"), await rt.send(f"a{number}", None)
        await rt.result(await rt.assign("vip", None, priority=priority), timeout=2.5)


async def test_a_kinds_concurrency_holds_and_leaves_the_workers_to_others(autojump_clock):
    behaviors = {"ai": Behavior(slow, concurrency=2), "other": slow}
    async with running(MemoryBackend(), behaviors, concurrency=3) as (rt, _):
        start = trio.current_time()
        for number in range(10):
            await rt.spawn(f"a{number}"), await rt.send(f"a{number}", None)
        await rt.spawn("b", kind="other")
        await rt.ask("b", None, timeout=1.5)
        await rt.idle()
        assert trio.current_time() - start == pytest.approx(5, abs=0.1)


@pytest.mark.parametrize("limit", [None, 1])
@on_asyncio_and_trio
async def test_turns_that_ask_other_agents_hold_no_place(limit):
    async def handle(turn):
        return turn.body and 1 + await rt.ask(f"a{turn.body - 1}", turn.body - 1)

    behaviors = {"ai": Behavior(handle, concurrency=limit)}
    async with perdure.open_runtime("memory:", behaviors=behaviors, concurrency=2) as rt:
        for number in range(10):
            await rt.spawn(f"a{number}")
        assert await rt.ask("a9", 9, timeout=30) == 9


async def test_a_turn_that_stops_waiting_takes_its_place_again(autojump_clock):
    async def handle(turn):
        with anyio.move_on_after(1):
            await rt.ask("silent", None)
        start = trio.current_time()
        await trio.sleep(10)
        starts.append(start)

    starts = []
    async with running(MemoryBackend(), {"ai": Behavior(handle, concurrency=1)}) as (rt, _):
        await rt.spawn("silent", kind="none")
        for name in "abc":
            await rt.spawn(name), await rt.send(name, None)
        await rt.idle()
    assert starts[2] - starts[0] >= 20


async def test_backpressure_is_for_the_full_receiver_alone_and_names_it(autojump_clock):
    async def forward(turn):
        turn.send("full", turn.body)

    options = {"queue_cap": 2, "dead_letter_cap": 1}
    async with running(MemoryBackend(), {"relay": forward}, **options) as (rt, _):
        await (await rt.spawn("full")).subscribe("blocked")
        await (await rt.spawn("empty")).subscribe("free")
        await rt.spawn("relay", kind="relay")
        for number in range(4):
            await rt.ask("relay", number)
        with pytest.raises(perdure.QueueFull, match="'full'"):
            await rt.publish("blocked", "no")
        await rt.publish("free", "yes")
        assert bodies(await rt.agent("empty").messages()) == ["yes"]
        assert any("'full'" in w and "'blocked'" in w for w in (await rt.status()).warnings)
        await rt.purge_dead_letters()
        await trio.sleep(1)
        assert bodies(await rt.agent("full").messages()) == [2, 3]


class NearlyFull(MemoryBackend):
    is_full = True

    async def commit(self, writes):
        if self.is_full and sum(len(text or b"") for text in writes.values()) > 100_000:
            raise perdure.OutcomeUnknown("no room") from OSError(errno.ENOSPC, "no room")
        await super().commit(writes)


async def test_on_a_nearly_full_disk_turns_back_off_and_small_changes_pass(autojump_clock):
    async def handle(turn):
        runs.append(turn.attempt)
        turn.remember("large", "x" * 500_000)

    runs = []
    async with running(backend := NearlyFull(), {"ai": handle}) as (rt, _):
        agent = await rt.spawn("a")
        await rt.send("a", None)
        await trio.sleep(50)
        assert len(runs) <= 8
        await agent.remember("small", 1)
        status = await rt.status()
        assert (status.health, "nearly full" in status.reason) == ("recovering", True)
        backend.is_full = False
        await rt.idle()
        assert (set(runs), len(await agent.memory())) == ({1}, 2)
        assert (await rt.status()).health == "ok"


POISONED = """
import os, sys, trio, perdure

async def handle(turn):
    await trio.sleep(0.01 if turn.body == "poison" else 0.2)
    if turn.body == "poison":
        os._exit(9)
    turn.remember("done", True)

async def main():
    options = {"behaviors": {"ai": handle}, "max_attempts": 3, "start": False}
    async with perdure.open_runtime("state.json", **options) as rt:
        for name, body in [("healthy", "work"), (f"new-{sys.argv[1]}", "poison")]:
            await rt.spawn(name)
            await rt.send(name, body, idempotency_key="k")
        await rt.start()
        await rt.idle()

trio.run(main)
"""


async def test_a_stream_of_inputs_that_crash_the_process_buries_no_healthy_one():
    Path("poisoned.py").write_text(POISONED)
    for life in range(8):
        command = [sys.executable, "poisoned.py", str(life)]
        assert (await trio.run_process(command, check=False)).returncode == 9
        async with perdure.open_runtime("state.json") as rt:
            assert "work" not in bodies(await rt.dead_letters())
            if await rt.agent("healthy").recall("done"):
                return
    pytest.fail("the healthy input never had its turn")
