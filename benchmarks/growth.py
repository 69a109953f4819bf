"""What a call costs once there is ten times as much of something."""

import itertools
import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import trio

import perdure
from benchmarks import idle_agents, large, tenfold
from benchmarks.measure import VALUE, Result, apart, benchmark, rate, ratio, scratch

CALLERS = 16


async def among_agents(store: Path, count: int) -> float:
    async def write() -> None:
        await next(agents).remember("k", VALUE)

    async with perdure.open_runtime(store) as rt:
        agents = itertools.cycle([rt.agent(idle_agents.name_of(n)) for n in range(count)])
        for _ in range(count):
            await next(agents).recall("k")
        return await rate(*[write] * CALLERS)


async def among_keys(store: Path, count: int) -> float:
    async def read_and_write() -> None:
        key = f"k{random.randrange(count)}"
        await agent.remember(key, await agent.recall(key))

    async with perdure.open_runtime(store) as rt:
        agent = rt.agent("a")
        return 2 * await rate(*[read_and_write] * CALLERS)


async def fill_queues(store: Path, count: int) -> None:
    async with perdure.open_runtime(store) as rt, trio.open_nursery() as nursery:
        await rt.spawn("a")
        for _ in range(count):
            nursery.start_soon(rt.send, "a", VALUE)
            nursery.start_soon(rt.assign, "a", VALUE)


async def behind_queues(store: Path, count: int) -> float:
    """As many are taken as are added, so the queues keep their length."""

    async def add_and_take() -> None:
        await rt.send("a", VALUE)
        await rt.assign("a", VALUE)
        for _ in range(2):
            async with agent.turn():
                pass

    async with perdure.open_runtime(store, queue_cap=2 * count) as rt:
        agent = rt.agent("a")
        await add_and_take()
        return 6 * await rate(add_and_take)


@benchmark
def growth() -> Iterator[Result]:
    for what, populate, measure, count in (
        ("agents", idle_agents.populate, among_agents, 1000),
        ("keys", large.populate, among_keys, 100_000),
        ("queued items", fill_queues, behind_queues, 1000),
    ):
        with scratch() as folder:
            sides = []
            for size in (count, 10 * count):
                apart(trio.run, populate, store := folder / f"{size}.json", size)
                sides.append(partial(apart, trio.run, measure, store, size))
            figure, detail = ratio(*sides)
        work = f"Cost of a call with {10 * count:,} {what} / {count:,}"
        yield Result(work, figure, "<=", 1.3, detail)
    yield from tenfold.jobs()
    yield from tenfold.bulk_work()


async def append_after(entries: int) -> float:
    with scratch() as folder:
        async with perdure.open_runtime(folder / "state.json") as rt:
            agent = await rt.spawn("a")
            await rt.send("a", None)
            async with agent.turn() as turn:
                for _ in range(entries):
                    turn.append("log", VALUE)
            return await rate(partial(agent.append, "log", VALUE))


@benchmark
def long_log() -> Iterator[Result]:
    figure, detail = ratio(
        partial(trio.run, append_after, 0), partial(trio.run, append_after, 10_000)
    )
    yield Result("Cost of an append after 10,000 / after none", figure, "<=", 1.1, detail)
