"""Turns that read a key, write it and send onward, beside LangGraph's and DBOS's steps."""

import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

import trio

import perdure
from benchmarks.measure import (
    SECONDS,
    VALUE,
    Result,
    against_the_faster,
    apart,
    benchmark,
    megabytes,
    scratch,
)

THREAD_COUNTS = (1, 4, 16)


class State(TypedDict):
    count: int
    value: str


def following(state: State) -> State:
    return {"count": state["count"] + 1, "value": VALUE}


def steps_a_second(run_until: Callable[[float], int], threads: int) -> float:
    run_until(0)
    with ThreadPoolExecutor(threads) as pool:
        start = time.perf_counter()
        steps = sum(pool.map(run_until, [start + SECONDS] * threads))
        return steps / (time.perf_counter() - start)


def langgraph_steps() -> float:
    """One node that reads the state, writes it and goes on to itself."""
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph

    def run_until(end: float) -> int:
        graph = StateGraph(State).add_node("step", following).add_edge(START, "step")
        graph.add_conditional_edges("step", lambda _: "step" if time.perf_counter() < end else END)
        config = {"configurable": {"thread_id": str(time.perf_counter_ns())}}
        compiled = graph.compile(checkpointer=saver).with_config(recursion_limit=10**6)
        return compiled.invoke({"count": 0, "value": ""}, config, durability="sync")["count"]

    with (
        scratch() as folder,
        closing(sqlite3.connect(folder / "db", check_same_thread=False)) as db,
    ):
        saver = SqliteSaver(db)
        return max(steps_a_second(run_until, threads) for threads in THREAD_COUNTS)


def dbos_steps(url: str | None = None) -> float:
    """A workflow that passes its state through one step after another."""
    from dbos import DBOS

    step = DBOS.step()(following)

    @DBOS.workflow()
    def run_until(end: float) -> int:
        state = step({"count": 0, "value": ""})
        while time.perf_counter() < end:
            state = step(state)
        return state["count"]

    with dbos_launched(url):
        return max(steps_a_second(run_until, threads) for threads in THREAD_COUNTS)


@contextmanager
def dbos_launched(url: str | None = None, **config: Any) -> Iterator[None]:
    from dbos import DBOS

    with scratch() as folder:
        with closing(sqlite3.connect(folder / "db")) as db:
            db.execute("PRAGMA journal_mode=WAL")
        url = url or f"sqlite:///{folder / 'db'}"
        DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR", **config})
        DBOS.launch()
        try:
            yield
        finally:
            DBOS.destroy()


@asynccontextmanager
async def ring(
    store: Path | str, size: int, seconds: float, **settings: Any
) -> AsyncIterator[perdure.Runtime]:
    """Agents that each pass a message to the next, for so long."""
    names = [f"a{n}" for n in range(size)]
    neighbor = dict(zip(names, names[1:] + names[:1], strict=True))

    async def relay(turn: perdure.Turn) -> None:
        state = await turn.recall("state", {"count": 0})
        turn.remember("state", following(state))
        if time.perf_counter() < end:
            turn.send(neighbor[turn.agent_name], state["count"])

    async with perdure.open_runtime(store, behaviors={"relay": relay}, **settings) as rt:
        for name in names:
            await rt.spawn(name, kind="relay")
        end = time.perf_counter() + seconds
        yield rt


async def set_going(rt: perdure.Runtime, size: int) -> None:
    async with trio.open_nursery() as nursery:
        for n in range(size):
            nursery.start_soon(rt.send, f"a{n}", 0)


async def turns_a_second(
    size: int, url: str | None = None, seconds: float = SECONDS, **settings: Any
) -> float:
    """The turns are counted from what was stored. As with the peers, a first one is not timed."""
    with scratch() as folder:
        async with ring(folder / "first.json", 1, 0, **settings) as rt:
            await set_going(rt, 1)
            await rt.idle()
        async with ring(url or folder / "state.json", size, seconds, **settings) as rt:
            start = time.perf_counter()
            await set_going(rt, size)
            await rt.idle()
            elapsed = time.perf_counter() - start
            states = [await rt.agent(f"a{n}").recall("state") for n in range(size)]
            return sum(state["count"] for state in states) / elapsed


@benchmark
def turns() -> Iterator[Result]:
    peers = {"LangGraph": langgraph_steps, "DBOS": dbos_steps}
    for work, agents, history, target in (
        ("Turns, 256 agents", 256, 1000, 16),
        ("Turns, 256 agents, no history", 256, 0, 20),
        ("Turns, one agent", 1, 1000, 3),
    ):
        ours = partial(trio.run, partial(turns_a_second, agents, history=history))
        figure, detail = against_the_faster(ours, peers)
        yield Result(f"{work} / LangGraph or DBOS", figure, ">=", target, detail)


async def peaks_by_minute(minutes: int) -> list[tuple[float, float]]:
    """The highest memory and store size in each, since a journal grows and is folded in turns."""

    def store_megabytes() -> float:
        with suppress(FileNotFoundError):
            return sum(file.stat().st_size for file in folder.iterdir()) / 1e6
        return 0

    peaks = []
    with scratch() as folder:
        async with ring(folder / "state.json", 256, 60 * minutes) as rt:
            await set_going(rt, 256)
            for _ in range(minutes):
                memory = store = 0.0
                with trio.move_on_after(60):
                    while True:
                        memory = max(memory, megabytes("VmRSS"))
                        store = max(store, store_megabytes())
                        await trio.sleep(0.05)
                peaks.append((memory, store))
    return peaks


@benchmark
def steady() -> Iterator[Result]:
    peaks = apart(trio.run, peaks_by_minute, 10)
    for what, late, early in zip(("Memory", "Store size"), peaks[9], peaks[1], strict=True):
        work = f"{what} after 10 minutes of turns / after 2"
        yield Result(work, late / early, "<=", 1.2, f"{late:.1f} and {early:.1f} MB")
