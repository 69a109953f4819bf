"""A chat on LangGraph, two messages of 2,000 characters a turn: its size on disk, and its speed."""

import asyncio
import random
import string
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypedDict

import perdure
from benchmarks.measure import Result, benchmark, ratio, scratch

Opener = Callable[[Path], AbstractAsyncContextManager[Any]]

# Each message is a different slice of this, so no two can share their storage.
_TEXT = "".join(random.Random(0).choices(string.ascii_lowercase + "     ", k=1_000_000))


def _message() -> str:
    start = random.randrange(len(_TEXT) - 2000)
    return _TEXT[start : start + 2000]


@asynccontextmanager
async def on_perdure(path: Path) -> AsyncIterator[Any]:
    from perdure.adapters.langgraph import PerdureSaver

    async with perdure.open_runtime(path) as rt:
        yield PerdureSaver(rt)


@asynccontextmanager
async def on_sqlite(path: Path) -> AsyncIterator[Any]:
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    async with AsyncSqliteSaver.from_conn_string(str(path)) as saver:
        await saver.setup()
        yield saver


def _graph(saver: Any, *, delta: bool) -> Any:
    from langchain_core.messages import AIMessage
    from langgraph.channels.delta import DeltaChannel
    from langgraph.graph import START, StateGraph, add_messages

    def add_all(messages: list[Any], writes: list[Any]) -> Any:
        return add_messages(messages, [message for write in writes for message in write])

    class State(TypedDict):
        messages: Annotated[list, DeltaChannel(add_all) if delta else add_messages]

    async def reply(state: State) -> State:
        return {"messages": [AIMessage(_message())]}

    return StateGraph(State).add_node(reply).add_edge(START, "reply").compile(checkpointer=saver)


async def chat(
    opener: Opener, turns: int, *, threads: int = 1, delta: bool = False
) -> tuple[float, float]:
    """Turns a second, and the megabytes on disk once the store is closed."""
    from langchain_core.messages import HumanMessage

    async def talk(thread: int) -> None:
        config = {"configurable": {"thread_id": str(thread)}}
        for _ in range(turns):
            state = await graph.ainvoke({"messages": [HumanMessage(_message())]}, config)
        if len(state["messages"]) != 2 * turns:
            raise RuntimeError("messages were lost")

    with scratch() as folder:
        async with opener(folder / "chat.db") as saver:
            graph, start = _graph(saver, delta=delta), time.perf_counter()
            await asyncio.gather(*map(talk, range(threads)))
            elapsed = time.perf_counter() - start
        return threads * turns / elapsed, sum(f.stat().st_size for f in folder.iterdir()) / 1e6


def _speed(opener: Opener, turns: int, threads: int) -> float:
    return asyncio.run(chat(opener, turns, threads=threads))[0]


@benchmark
def langgraph_saver() -> Iterator[Result]:
    speed, size = asyncio.run(chat(on_perdure, 200))
    their_speed, their_size = asyncio.run(chat(on_sqlite, 200))
    _, delta_size = asyncio.run(chat(on_sqlite, 200, delta=True))
    detail = f"SqliteSaver {their_size:.1f}, with DeltaChannel {delta_size:.1f}"
    yield Result("MB after 200 turns of a chat", size, "<=", 4, detail)

    _, long_size = asyncio.run(chat(on_perdure, 800))
    yield Result("Size after 800 turns / 200", long_size / size, "<=", 4.5, f"{long_size:.1f} MB")

    detail = f"{speed:,.0f} and {their_speed:,.0f} turns a second"
    yield Result("1 chat of 200 turns / AsyncSqliteSaver", speed / their_speed, ">=", 1, detail)
    for threads, turns in ((1, 50), (64, 3)):
        ours, theirs = (partial(_speed, on, turns, threads) for on in (on_perdure, on_sqlite))
        figure, detail = ratio(ours, theirs, "turns a second")
        chats = "1 chat" if threads == 1 else f"{threads} chats"
        yield Result(f"{chats} of {turns} turns / AsyncSqliteSaver", figure, ">=", 1, detail)
