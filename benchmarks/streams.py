"""Streams: how soon an event reaches a reader, and what many streams at once cost."""

import sqlite3
import statistics
import time
from collections.abc import Iterator
from contextlib import closing

import trio

import perdure
from benchmarks.measure import ROUNDS, VALUE, Result, benchmark, median_ratio, scratch

EVENTS = 200
STREAMS = 256
EVENTS_A_SECOND = 50
SECONDS = 10


async def _latencies() -> tuple[float, float]:
    """In microseconds, from `emit` to a reader, and of a lone write."""
    to_reader, writes, heard = [], [], trio.Semaphore(0)

    async def speak(turn: perdure.Turn) -> None:
        for _ in range(EVENTS):
            turn.emit(time.perf_counter())
            await heard.acquire()

    with scratch() as folder:
        async with perdure.open_runtime(folder / "state.db", behaviors={"speaker": speak}) as rt:
            other = await rt.spawn("other")
            async for event in rt.stream("s", await rt.send("s", None, kind="speaker")):
                if event.kind == "data":
                    to_reader.append((start := time.perf_counter()) - event.value)
                    await other.remember("key", VALUE + str(event.seq))
                    writes.append(time.perf_counter() - start)
                    heard.release()
    return statistics.median(to_reader) * 1e6, statistics.median(writes) * 1e6


async def _crowd() -> tuple[float, float]:
    """The seconds by which any reader was behind the schedule at worst, and rows for an event."""
    count, lags = EVENTS_A_SECOND * SECONDS, list[float]()

    async def speak(turn: perdure.Turn) -> None:
        start = trio.current_time()
        for n in range(count):
            await trio.sleep_until(due := start + n / EVENTS_A_SECOND)
            turn.emit(due)

    async def listen(name: str) -> None:
        async for event in rt.stream(name, await rt.send(name, None, kind="speaker")):
            if event.kind == "data":
                lags.append(trio.current_time() - event.value)

    with scratch() as folder:
        async with (
            perdure.open_runtime(folder / "state.db", behaviors={"speaker": speak}) as rt,
            trio.open_nursery() as nursery,
        ):
            for n in range(STREAMS):
                nursery.start_soon(listen, f"s{n}")
        with closing(sqlite3.connect(folder / "state.db")) as database:
            [(rows,)] = database.execute("SELECT count(*) FROM perdure_rows")
    if len(lags) != STREAMS * count:
        raise RuntimeError("events were lost")
    return max(lags), rows / len(lags)


@benchmark
def streams() -> Iterator[Result]:
    figure, detail = median_ratio([trio.run(_latencies) for _ in range(ROUNDS)], "microseconds")
    yield Result("From emit to a reader / a lone write", figure, "<=", 3, detail)

    lag, rows = trio.run(_crowd)
    work = f"{STREAMS} streams of {EVENTS_A_SECOND} events a second"
    yield Result(f"{work}: seconds behind", lag, "<=", 1, f"at worst, over {SECONDS} s")
    yield Result(f"{work}: rows an event", rows, "<=", 0.1, "of the whole store")
