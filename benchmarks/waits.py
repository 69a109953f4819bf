"""Turns that wait: parked by the hundred thousand, asking, fanning out, and waiting often."""

import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

import trio

import perdure
from benchmarks.measure import (
    ROUNDS,
    SECONDS,
    VALUE,
    Result,
    against_the_faster,
    apart,
    benchmark,
    median_ratio,
    megabytes,
    ratio,
    scratch,
)
from benchmarks.turns import THREAD_COUNTS, dbos_launched

PAIRS = 256
WORKERS = 16
# At its default of a second, DBOS on SQLite would only be measured asleep.
DBOS_POLL_S = 0.001


async def sleeper(turn: perdure.Turn) -> str:
    if turn.body % 2:
        await turn.sleep(10**7)
    return await turn.wait_for("go")


async def park(store: Path, turns: int) -> None:
    async def send_some(first: int) -> None:
        for n in range(first, turns, 500):
            await rt.assign(f"a{n}", n, kind="sleeper", idempotency_key="only")

    async with perdure.open_runtime(store, behaviors={"sleeper": sleeper}, park_after=0) as rt:
        async with trio.open_nursery() as nursery:
            for first in range(500):
                nursery.start_soon(send_some, first)
        await rt.idle()


async def open_and_wake(store: str, n: int) -> tuple[float, float]:
    # Imports cost the same for any store, and would hide a difference.
    async with perdure.open_runtime(store + ".warm-up.db"):
        pass
    start = time.perf_counter()
    async with perdure.open_runtime(store, behaviors={"sleeper": sleeper}) as rt:
        await rt.signal(f"a{n}", "go", "woken")
        task = await rt.assign(f"a{n}", n, kind="sleeper", idempotency_key="only")
        assert await rt.result(task) == "woken"
        return (time.perf_counter() - start) * 1e6, megabytes()


@benchmark
def parked() -> Iterator[Result]:
    with scratch() as folder:
        stores = [folder / "many.db", folder / "few.db"]
        for store, turns in zip(stores, (100_000, 1000), strict=True):
            apart(trio.run, park, store, turns)
        rounds = [
            [apart(trio.run, open_and_wake, str(store), 2 * n) for store in stores]
            for n in range(ROUNDS)
        ]
    for side, (what, unit, target) in enumerate((("Time", "µs", 2), ("Memory", "MB", 1.25))):
        figure, detail = median_ratio([(many[side], few[side]) for many, few in rounds], unit)
        yield Result(
            f"{what} to wake one of 100,000 parked turns / 1,000", figure, "<=", target, detail
        )


async def echo(turn: perdure.Turn) -> object:
    return turn.body


async def asks_a_second() -> float:
    async def asker(turn: perdure.Turn) -> int:
        for asked in count():
            if not turn.replaying and time.perf_counter() > start + 2 * SECONDS:
                return asked
            await turn.ask(turn.body, VALUE)
        raise AssertionError

    with scratch() as folder:
        behaviors = {"asker": asker, "echo": echo}
        async with perdure.open_runtime(
            folder / "state.db", behaviors=behaviors, start=False
        ) as rt:
            tasks = []
            for n in range(PAIRS):
                await rt.spawn(f"b{n}", kind="echo")
                tasks.append(await rt.assign(f"a{n}", f"b{n}", kind="asker"))
            start = time.perf_counter()
            await rt.start()
            return sum([await rt.result(task) for task in tasks]) / (time.perf_counter() - start)


def dbos_exchanges() -> float:
    """Pairs of workflows, of which one sends and the other sends back."""
    from dbos import DBOS

    @DBOS.workflow()
    def answer() -> None:
        while asker := DBOS.recv():
            DBOS.send(asker, VALUE)

    @DBOS.workflow()
    def ask(end: float) -> int:
        other, asked = DBOS.start_workflow(answer).get_workflow_id(), 0
        while time.perf_counter() < end:
            DBOS.send(other, DBOS.workflow_id)
            asked += DBOS.recv() == VALUE
        DBOS.send(other, None)
        return asked

    def rate_of(pairs: int) -> float:
        with ThreadPoolExecutor(pairs) as pool:
            start = time.perf_counter()
            asked = sum(pool.map(ask, [start + 2 * SECONDS] * pairs))
            return asked / (time.perf_counter() - start)

    with dbos_launched(notification_listener_polling_interval_sec=DBOS_POLL_S):
        return max(map(rate_of, (*THREAD_COUNTS, 64)))


async def seconds_for(behave: Callable[[perdure.Turn], Awaitable[object]], size: int) -> float:
    with scratch() as folder:
        behaviors = {"boss": behave, "echo": echo}
        async with perdure.open_runtime(folder / "state.db", behaviors=behaviors) as rt:
            for n in range(WORKERS):
                await (await rt.spawn(f"w{n}", kind="echo")).join("jobs")
            await rt.ask("boss", 10, kind="boss")
            start = time.perf_counter()
            assert await rt.ask("boss", size) == size
            return time.perf_counter() - start


async def fan_out(turn: perdure.Turn) -> int:
    return sum(await turn.gather([turn.assign("jobs", 1) for _ in range(turn.body)]))


async def wait_often(turn: perdure.Turn) -> int:
    return sum([await turn.ask("w0", 1) for _ in range(turn.body)])


def gathered_a_second() -> float:
    return 1000 / trio.run(seconds_for, fan_out, 1000)


def dbos_gathered() -> float:
    from dbos import DBOS

    @DBOS.workflow()
    def job(n: int) -> int:
        return n

    @DBOS.workflow()
    def boss(size: int) -> int:
        handles = [queue.enqueue(job, 1) for _ in range(size)]
        return sum(handle.get_result(polling_interval_sec=0.01) for handle in handles)

    with dbos_launched(notification_listener_polling_interval_sec=DBOS_POLL_S):
        queue = DBOS.register_queue("jobs", polling_interval_sec=0.01)
        boss(10)
        start = time.perf_counter()
        return boss(1000) / (time.perf_counter() - start)


def _milliseconds(behave: Callable[[perdure.Turn], Awaitable[object]], size: int) -> float:
    return 1000 * trio.run(seconds_for, behave, size)


@benchmark
def waits() -> Iterator[Result]:
    figure, detail = against_the_faster(partial(trio.run, asks_a_second), {"DBOS": dbos_exchanges})
    yield Result("Asks and answers, 256 pairs / DBOS's send and recv", figure, ">=", 5, detail)
    figure, detail = against_the_faster(gathered_a_second, {"DBOS": dbos_gathered})
    yield Result("Fanning out and gathering 1,000 / DBOS's queue", figure, ">=", 5, detail)
    for work, behave in (("Gathering 1,000 tasks", fan_out), ("A turn of 1,000 waits", wait_often)):
        sides = (partial(_milliseconds, behave, size) for size in (1000, 100))
        figure, detail = ratio(*sides, "ms")
        yield Result(f"{work} / 100", figure, "<=", 12, detail)
