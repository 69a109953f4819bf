"""Large stores on the file backend: opening one, and writing while it folds."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import orjson
import trio

import perdure
from benchmarks.measure import (
    ROUNDS,
    VALUE,
    Result,
    apart,
    benchmark,
    median_ratio,
    megabytes,
    scratch,
)

_KEYS_PER_TURN = 10_000


async def populate(store: Path, keys: int) -> None:
    async with perdure.open_runtime(store) as rt:
        agent = await rt.spawn("a")
        for first in range(0, keys, _KEYS_PER_TURN):
            await rt.send("a", None)
            async with agent.turn() as turn:
                for n in range(first, min(keys, first + _KEYS_PER_TURN)):
                    turn.remember(f"k{n}", VALUE)


async def open_store(store: Path) -> tuple[float, float]:
    """Milliseconds to the first read, and the megabytes by which that raised the peak."""
    # Imports cost the same for any store.
    async with perdure.open_runtime("memory:"):
        before, start = megabytes(), time.perf_counter()
    async with perdure.open_runtime(store) as rt:
        await rt.agent("a").recall("k0")
        return (time.perf_counter() - start) * 1000, megabytes() - before


def parse_snapshot(store: Path) -> tuple[float, float]:
    before, start = megabytes(), time.perf_counter()
    document = orjson.loads(store.read_bytes())
    cost = (time.perf_counter() - start) * 1000, megabytes() - before
    del document
    return cost


@benchmark
def opening() -> Iterator[Result]:
    with scratch() as folder:
        apart(trio.run, populate, store := folder / "state.json", 1_000_000)
        rounds = [
            (apart(trio.run, open_store, store), apart(parse_snapshot, store))
            for _ in range(ROUNDS)
        ]
    for index, (what, unit, target) in enumerate((("Time", "ms", 3), ("Memory", "MB", 1.5))):
        figure, detail = median_ratio([(ours[index], bare[index]) for ours, bare in rounds], unit)
        yield Result(f"{what} to open a million keys / orjson.loads", figure, "<=", target, detail)


async def slow_writes(store: Path) -> tuple[float, float]:
    """The 99th percentile in microseconds: during a fold, and of as many writes before it."""

    async def write() -> float:
        start = time.perf_counter()
        await agent.remember("k0", VALUE)
        return (time.perf_counter() - start) * 1e6

    async with perdure.open_runtime(store) as rt:
        agent = rt.agent("a")
        calm, folding = [await write() for _ in range(3000)], []
        async with trio.open_nursery() as nursery:
            nursery.start_soon(rt.compact)
            while nursery.child_tasks:
                folding.append(await write())
    return statistics.quantiles(folding, n=100)[98], statistics.quantiles(calm, n=100)[98]


@benchmark
def folding() -> Iterator[Result]:
    with scratch() as folder:
        apart(trio.run, populate, store := folder / "state.json", 430_000)
        size = f"{store.stat().st_size / 1e6:.0f} MB"
        rounds = [apart(trio.run, slow_writes, store) for _ in range(ROUNDS)]
    figure, detail = median_ratio(rounds, "µs")
    yield Result(f"p99 of a write while {size} fold / with no fold", figure, "<=", 3, detail)
