"""Turns that read a key, write it and send onward, beside LangGraph's steps."""

import sqlite3
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import TypedDict

import trio

import perdure
from benchmarks.measure import SECONDS, VALUE, Result, benchmark, rate, ratio, scratch


class State(TypedDict):
    count: int
    value: str


def langgraph_steps(thread_count: int) -> float:
    """One node that reads the state, writes it and goes on to itself, on SqliteSaver."""
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph

    graph = StateGraph(State)
    graph.add_node("step", lambda state: {"count": state["count"] + 1, "value": VALUE})
    graph.add_edge(START, "step")
    graph.add_conditional_edges(
        "step", lambda _: "step" if time.perf_counter() < start + SECONDS else END
    )

    def run(thread: int) -> int:
        config = {"configurable": {"thread_id": str(thread)}, "recursion_limit": 10**6}
        return compiled.invoke({"count": 0, "value": ""}, config, durability="sync")["count"]

    with (
        scratch() as folder,
        closing(sqlite3.connect(folder / "db", check_same_thread=False)) as db,
        ThreadPoolExecutor(thread_count) as pool,
    ):
        (saver := SqliteSaver(db)).setup()
        compiled, start = graph.compile(checkpointer=saver), time.perf_counter()
        return sum(pool.map(run, range(thread_count))) / (time.perf_counter() - start)


def langgraph_at_its_best() -> float:
    return max(map(langgraph_steps, (1, 4, 16)))


async def ring(agent_count: int) -> float:
    """Each agent passes a message to the next. The turns are counted from what was stored."""
    names = [f"a{n}" for n in range(agent_count)]
    following = dict(zip(names, names[1:] + names[:1], strict=True))

    async def relay(turn: perdure.Turn) -> None:
        state = await turn.recall("state", {"count": 0})
        turn.remember("state", {"count": state["count"] + 1, "value": VALUE})
        if time.perf_counter() < start + SECONDS:
            turn.send(following[turn.agent_name], state["count"])

    with scratch() as folder:
        async with perdure.open_runtime(folder / "state.json", behaviors={"relay": relay}) as rt:
            agents = [await rt.spawn(name, kind="relay") for name in names]
            start = time.perf_counter()
            async with trio.open_nursery() as nursery:
                for name in names:
                    nursery.start_soon(rt.send, name, 0)
            await rt.idle()
            elapsed = time.perf_counter() - start
            return sum([(await agent.recall("state"))["count"] for agent in agents]) / elapsed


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
def turns() -> Iterator[Result]:
    for agents, rival, target in (
        (256, langgraph_at_its_best, 12),
        (1, partial(langgraph_steps, 1), 2),
    ):
        figure, detail = ratio(partial(trio.run, ring, agents), rival)
        yield Result(f"Turns by {agents} / LangGraph's steps", figure, ">=", target, detail)


@benchmark
def long_log() -> Iterator[Result]:
    figure, detail = ratio(
        partial(trio.run, append_after, 0), partial(trio.run, append_after, 10_000)
    )
    yield Result("Cost of an append after 10,000 / after none", figure, "<=", 1.1, detail)
