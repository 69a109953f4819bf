"""What the benchmarks share: a registry, and ratios taken as the median of paired rounds."""

import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

import trio

T = TypeVar("T")

ROUNDS = int(os.environ.get("ROUNDS", 5))
SECONDS = 1.0
VALUE = "x" * 200


@dataclass(frozen=True)
class Result:
    work: str
    figure: float
    bound: Literal[">=", "<="]
    target: float
    detail: str

    @property
    def reached(self) -> bool:
        return self.figure >= self.target if self.bound == ">=" else self.figure <= self.target


Benchmark = Callable[[], Iterator[Result]]
BENCHMARKS: dict[str, Benchmark] = {}


def benchmark(function: Benchmark) -> Benchmark:
    BENCHMARKS[function.__name__] = function
    return function


@contextmanager
def scratch() -> Iterator[Path]:
    """On the checkout's disk, since the system's temporary folder may be in memory."""
    Path("build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir="build") as folder:
        yield Path(folder).absolute()


def apart(function: Callable[..., T], *arguments: Any) -> T:
    """In a new process, so that no side inherits another's threads or garbage."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def megabytes(field: Literal["VmHWM", "VmRSS"] = "VmHWM") -> float:
    """This process's resident memory: at its peak, or now."""
    status = Path("/proc/self/status")
    # On Linux, ru_maxrss would include what the parent held when it started us.
    if status.exists():
        return int(status.read_text().partition(f"{field}:")[2].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def ratio(
    top: Callable[[], float], bottom: Callable[[], float], unit: str = "a second"
) -> tuple[float, str]:
    """The two take turns, so that a slow spell of the machine falls on both."""
    return median_ratio([(top(), bottom()) for _ in range(ROUNDS)], unit)


def median_ratio(pairs: list[tuple[float, float]], unit: str) -> tuple[float, str]:
    tops, bottoms = (statistics.median(side) for side in zip(*pairs, strict=True))
    return statistics.median(a / b for a, b in pairs), f"{tops:,.0f} and {bottoms:,.0f} {unit}"


async def rate(*steps: Callable[[], Awaitable[object]]) -> float:
    """Steps a second, with each step repeated in a task of its own."""
    count, start = 0, time.perf_counter()

    async def repeat(step: Callable[[], Awaitable[object]]) -> None:
        nonlocal count
        while time.perf_counter() < start + SECONDS:
            await step()
            count += 1

    async with trio.open_nursery() as nursery:
        for step in steps:
            nursery.start_soon(repeat, step)
    return count / (time.perf_counter() - start)


def against_the_faster(
    ours: Callable[[], float], peers: dict[str, Callable[[], float]]
) -> tuple[float, str]:
    """The ratio to whichever peer is faster in each round. Each runs in a process of its own."""
    seen: dict[str, list[float]] = {name: [] for name in peers}

    def faster() -> float:
        for name, peer in peers.items():
            seen[name].append(apart(peer))
        return max(rates[-1] for rates in seen.values())

    figure, detail = ratio(partial(apart, ours), faster)
    medians = (f"{name} {statistics.median(rates):,.0f}" for name, rates in seen.items())
    return figure, f"{detail}; {', '.join(medians)}"
