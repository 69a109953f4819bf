"""Opening a SQLite store of 100,000 idle agents, each time in a new process."""

import time
from collections.abc import Iterator
from pathlib import Path

import trio

import perdure
from benchmarks.measure import VALUE, Result, apart, benchmark, megabytes, ratio, scratch


async def populate(store: Path, count: int) -> None:
    async def spawn_some(first: int) -> None:
        for n in range(first, count, 500):
            await (await rt.spawn(f"a{n}")).remember("k", VALUE)

    async with perdure.open_runtime(store) as rt, trio.open_nursery() as nursery:
        for first in range(500):
            nursery.start_soon(spawn_some, first)


async def open_and_read(store: str) -> tuple[float, float]:
    # Imports cost the same for any store, and would hide a difference.
    async with perdure.open_runtime(store + ".warm-up.db"):
        pass
    start = time.perf_counter()
    async with perdure.open_runtime(store) as rt:
        await rt.agent("a0").recall("k")
        return (time.perf_counter() - start) * 1e6, megabytes()


@benchmark
def idle_agents() -> Iterator[Result]:
    peaks = []

    def open_time(store: Path) -> float:
        microseconds, peak = apart(trio.run, open_and_read, str(store))
        peaks.append(peak)
        return microseconds

    with scratch() as folder:
        full, empty = folder / "full.db", folder / "empty.db"
        trio.run(populate, full, 100_000)
        trio.run(populate, empty, 1)
        figure, detail = ratio(lambda: open_time(full), lambda: open_time(empty), "µs")
    yield Result("Opening 100,000 agents on SQLite / one agent", figure, "<=", 2, detail)
    yield Result("Memory of that process, in MB", max(peaks), "<=", 150, "peak resident")
