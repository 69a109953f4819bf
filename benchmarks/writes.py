"""Synced writes of 200 bytes on the file backend."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import trio

import perdure
from benchmarks.measure import SECONDS, VALUE, Result, benchmark, rate, ratio, scratch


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


async def remember(agent_count: int) -> float:
    with scratch() as folder:
        async with perdure.open_runtime(folder / "state.json") as rt:
            agents = [await rt.spawn(f"a{n}") for n in range(agent_count)]
            return await rate(*(partial(agent.remember, "k", VALUE) for agent in agents))


async def send_behind(queued: int) -> float:
    """The cap is raised, so that both runs do the same work and neither evicts."""
    with scratch() as folder:
        store = partial(perdure.open_runtime, folder / "state.json", queue_cap=10**6)
        async with store() as rt:
            await rt.spawn("a")
            async with trio.open_nursery() as nursery:
                for _ in range(queued):
                    nursery.start_soon(rt.send, "a", VALUE)
                    nursery.start_soon(rt.assign, "a", VALUE)
        # Opened again, so that folding the journal of that burst is not what is measured.
        async with store() as rt:
            agent = rt.agent("a")

            async def write() -> None:
                await agent.remember("k", VALUE)
                await rt.send("a", VALUE)
                await rt.assign("a", VALUE)

            await write()
            return 3 * await rate(write)


@benchmark
def writes() -> Iterator[Result]:
    for agents, target in ((256, 3), (1, 0.35)):
        figure, detail = ratio(partial(trio.run, remember, agents), sqlite_loop)
        yield Result(f"Writes by {agents} / a sqlite3 loop", figure, ">=", target, detail)


@benchmark
def backlog() -> Iterator[Result]:
    figure, detail = ratio(
        partial(trio.run, send_behind, 0), partial(trio.run, send_behind, 10_000)
    )
    yield Result("Cost of a write with 10,000 queued / with none", figure, "<=", 1.2, detail)
