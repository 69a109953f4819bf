"""What the history costs a turn, and what reading it costs as it grows."""

import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

import trio

import perdure
from benchmarks.measure import (
    ROUNDS,
    VALUE,
    Result,
    apart,
    benchmark,
    median_ratio,
    ratio,
    scratch,
)
from benchmarks.turns import turns_a_second

CHAIN = 10


async def relay(turn: perdure.Turn) -> None:
    turn.remember("last", VALUE)
    if turn.body:
        turn.send(f"a{turn.body}", turn.body - 1, kind="relay")


async def fill(rt: perdure.Runtime, entries: int, agents: int) -> str:
    """Returns the id of a message that has gone along a chain, in the midst of the entries."""
    for half in range(2):
        async with trio.open_nursery() as nursery:
            for n in [*range(CHAIN + 1)] * (entries // 2) + [*range(agents)]:
                nursery.start_soon(partial(rt.send, f"a{n}", 0, kind="relay"))
        await rt.idle()
        if not half:
            traced = await rt.send("a0", CHAIN)
    return traced


async def microseconds(read: Callable[[], Awaitable[list[perdure.HistoryEntry]]]) -> float:
    assert len(await read()) > CHAIN
    start = time.perf_counter()
    for _ in range(20):
        await read()
    return (time.perf_counter() - start) / 20 * 1e6


async def reads(entries: int, agents: int) -> tuple[float, float]:
    with scratch() as folder:
        async with perdure.open_runtime(folder / "state.db", behaviors={"relay": relay}) as rt:
            traced = await fill(rt, entries, agents)
            page = await microseconds(partial(rt.agent("a0").history, last=50))
            return page, await microseconds(partial(rt.trace, "a0", traced))


@benchmark
def history() -> Iterator[Result]:
    on, off = (partial(turns_a_second, 256, history=entries) for entries in (1000, 0))
    figure, detail = ratio(partial(apart, trio.run, on), partial(apart, trio.run, off))
    yield Result("Turns with the history / without", figure, ">=", 0.8, detail)
    for what, sizes in (("entries", (960, 100)), ("agents", (96, 1000))):
        rounds = [(trio.run(reads, *sizes), trio.run(reads, 96, 100)) for _ in range(ROUNDS)]
        for side, read in enumerate(("A timeline's page", "A trace")):
            figure, detail = median_ratio([(more[side], few[side]) for more, few in rounds], "µs")
            yield Result(f"{read}, with ten times the {what}", figure, "<=", 1.5, detail)
