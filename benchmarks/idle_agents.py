"""Opening a store of a million idle agents, each time in a new process."""

import time
from collections.abc import Iterator

import trio

import perdure
from benchmarks.cluster import new_store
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
from perdure.chaos.postgres import scratch_postgres

MODEL = "model"
AT_ONCE = 1000


def name_of(number: int) -> str:
    return f"a{number:07}"


async def populate(store: str, count: int) -> None:
    """Each agent is a copy of the rows of one that has had a turn, which saves an hour."""
    behaviors = {"k": lambda turn: turn.remember("k", VALUE)}
    async with perdure.open_runtime(store, behaviors=behaviors) as rt:
        await rt.send(MODEL, None, kind="k")
        await rt.idle()
        backend = rt._link.backend
        rows = [(key, text) for key, text in await backend.scan("") if MODEL in key]
        for first in range(0, count, AT_ONCE):
            await backend.commit(
                {
                    key.replace(MODEL, name): text.replace(MODEL.encode(), name.encode())
                    for name in map(name_of, range(first, first + AT_ONCE))
                    for key, text in rows
                }
            )


async def open_and_use(store: str, empty: str) -> tuple[float, float]:
    # Imports cost the same for any store, and would hide a difference.
    async with perdure.open_runtime(empty):
        pass
    start = time.perf_counter()
    behaviors = {"k": lambda turn: turn.recall("k")}
    async with perdure.open_runtime(store, behaviors=behaviors) as rt:
        assert await rt.ask(name_of(500), None) == VALUE
        return (time.perf_counter() - start) * 1e6, megabytes()


def compare(backend: str, many: str, few: str, empty: str) -> Iterator[Result]:
    for store, count in ((many, 1_000_000), (few, 1000)):
        apart(trio.run, populate, store, count)
    rounds = [[apart(trio.run, open_and_use, s, empty) for s in (many, few)] for _ in range(ROUNDS)]
    for side, (what, unit) in enumerate((("Time", "µs"), ("Memory", "MB"))):
        figure, detail = median_ratio([(a[side], b[side]) for a, b in rounds], unit)
        yield Result(
            f"{what} to open a million agents on {backend} / 1,000", figure, "<=", 2, detail
        )


@benchmark
def idle_agents() -> Iterator[Result]:
    with scratch() as folder:
        yield from compare("SQLite", *(str(folder / f"{n}.db") for n in range(3)))
    with scratch_postgres() as server:
        yield from compare("PostgreSQL", *(new_store(server) for _ in range(3)))
