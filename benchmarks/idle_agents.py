"""Opening a SQLite store of 100,000 idle agents, each time in a new process."""

import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import trio

import perdure
from benchmarks.measure import VALUE, Result, benchmark, ratio, scratch


async def populate(store: Path, count: int) -> None:
    async def spawn_some(first: int) -> None:
        for n in range(first, count, 500):
            await (await rt.spawn(f"a{n}")).remember("k", VALUE)

    async with perdure.open_runtime(store) as rt, trio.open_nursery() as nursery:
        for first in range(500):
            nursery.start_soon(spawn_some, first)


def peak_megabytes() -> float:
    status = Path("/proc/self/status")
    # On Linux, ru_maxrss would include what the parent held when it started us.
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


async def open_and_read(store: str) -> None:
    # Imports cost the same for any store, and would hide a difference.
    async with perdure.open_runtime(store + ".warm-up.db"):
        pass
    start = time.perf_counter()
    async with perdure.open_runtime(store) as rt:
        await rt.agent("a0").recall("k")
        print((time.perf_counter() - start) * 1e6, peak_megabytes())


@benchmark
def idle_agents() -> Iterator[Result]:
    megabytes = []

    def open_time(store: Path) -> float:
        output = subprocess.check_output([sys.executable, "-m", __name__, store], text=True)
        microseconds, peak = map(float, output.split())
        megabytes.append(peak)
        return microseconds

    with scratch() as folder:
        full, empty = folder / "full.db", folder / "empty.db"
        trio.run(populate, full, 100_000)
        trio.run(populate, empty, 1)
        figure, detail = ratio(lambda: open_time(full), lambda: open_time(empty), "µs")
    yield Result("Opening 100,000 agents on SQLite / one agent", figure, "<=", 2, detail)
    yield Result("Memory of that process, in MB", max(megabytes), "<=", 150, "peak resident")


if __name__ == "__main__":
    trio.run(open_and_read, sys.argv[1])
