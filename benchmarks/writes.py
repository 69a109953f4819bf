"""Synced writes of 200 bytes."""

import itertools
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import trio

import perdure
from benchmarks.measure import SECONDS, Result, apart, benchmark, rate, ratio, scratch


def sqlite_loop() -> float:
    with scratch() as folder, closing(sqlite3.connect(folder / "db", isolation_level=None)) as db:
        db.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON;"
            "CREATE TABLE kv (key INTEGER PRIMARY KEY, value TEXT)"
        )
        count, start = 0, time.perf_counter()
        while time.perf_counter() < start + SECONDS:
            # The value must differ, or SQLite finds nothing to write.
            db.execute("REPLACE INTO kv VALUES (?, ?)", (count % 256, f"{count:0200}"))
            count += 1
        return count / (time.perf_counter() - start)


async def remember(agent_count: int, store: str = "state.json") -> float:
    """The value differs each time, or SQLite would find nothing to write here either."""
    counts = itertools.count()

    async def write(agent: perdure.Agent) -> None:
        await agent.remember("k", f"{next(counts):0200}")

    with scratch() as folder:
        async with perdure.open_runtime(folder / store) as rt:
            agents = [await rt.spawn(f"a{n}") for n in range(agent_count)]
            return await rate(*(partial(write, agent) for agent in agents))


@benchmark
def writes() -> Iterator[Result]:
    for work, agents, store, target in (
        ("Writes, 256 agents", 256, "state.json", 12),
        ("Writes, 256 agents, on SQLite", 256, "state.db", 3),
        ("Writes, one agent", 1, "state.json", 0.6),
    ):
        figure, detail = ratio(partial(apart, trio.run, remember, agents, store), sqlite_loop)
        yield Result(f"{work} / a sqlite3 loop", figure, ">=", target, detail)
