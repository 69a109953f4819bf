"""What a search costs in a long log, and what it costs those who never search."""

import random
import time
import tracemalloc
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import trio

import perdure
from benchmarks.measure import VALUE, Result, benchmark, median_ratio, rate, ratio, scratch
from benchmarks.recall import bare_index, bare_search, conversations
from perdure.actors.agents.agent import Agent
from perdure.recall.choosing import MODEL

ENTRIES = 100_000
AGENTS = 100_000

_QUESTIONS = [question for each in conversations() for question in each.questions][::6]


def entries() -> list[str]:
    """Words as often as the conversations have them, and a long tail of rare ones."""
    rng = random.Random(0)
    words = [word for each in conversations() for line in each.messages for word in line.split()]
    return [
        " ".join([*rng.choices(words, k=rng.randrange(5, 30)), f"w{rng.randrange(50_000)}"])
        for _ in range(ENTRIES)
    ]


async def microseconds(search: Callable[[str], Awaitable[object]]) -> float:
    began = time.perf_counter()
    for question in _QUESTIONS:
        await search(question)
    return (time.perf_counter() - began) / len(_QUESTIONS) * 1e6


async def compare(
    texts: list[str], bare: Callable[[str], object], **settings: Any
) -> tuple[float, str]:
    async def fill(turn: perdure.Turn) -> None:
        for text in texts[turn.body : turn.body + 10_000]:
            turn.append("chat", text)

    async def search_bare(question: str) -> None:
        bare(question)

    with scratch() as folder:
        opening = perdure.open_runtime(folder / "s.db", behaviors={"k": fill}, **settings)
        async with opening as rt:
            for start in range(0, ENTRIES, 10_000):
                await rt.ask("ada", start, kind="k")
            search, began = rt.agent("ada").search, time.perf_counter()
            await search("first")
            first_s = time.perf_counter() - began
            pairs = [
                (await microseconds(search), await microseconds(search_bare)) for _ in range(3)
            ]
    figure, detail = median_ratio(pairs, "µs")
    return figure, f"{detail}; the first took {first_s:.0f} s"


def by_meaning(texts: list[str]) -> tuple[float, str]:
    """Queries go through the model. The entries get random vectors, which cost the same to rank."""
    import numpy as np

    from perdure.recall.encoders import load_encoder

    encoder, rng = load_encoder(MODEL), np.random.default_rng(0)
    matrix = rng.standard_normal((ENTRIES, 384), np.float32)

    def embed(some: list[str]) -> Any:
        return encoder.embed(some) if len(some) == 1 else rng.standard_normal((len(some), 384))

    def bare(question: str) -> object:
        return np.argpartition(matrix @ encoder.embed([question])[0], -10)[-10:]

    return trio.run(partial(compare, texts, bare, embed=embed))


def _write_with_no_search(self: Agent, key: str, text: bytes | None, **_: bool) -> None:
    self.rows.writes[key] = text
    if self.state.history is not None or self.state.held is not None:
        self._touched[key], self.has_unrecorded = None, True


async def writes(write: Any) -> float:
    """In memory, where no disk hides the cost."""
    ours, Agent.write = Agent.write, write
    try:
        async with perdure.open_runtime("memory:") as rt:
            agents = [await rt.spawn(f"agent-{number}") for number in range(32)]
            return await rate(*(partial(agent.remember, "k", VALUE) for agent in agents))
    finally:
        Agent.write = ours


async def bytes_held() -> float:
    """All that the code of the indexes has allocated, once each agent has written."""
    async with perdure.open_runtime("memory:") as rt:
        names = (f"agent-{number}" for number in range(AGENTS))

        async def work() -> None:
            for name in names:
                await (await rt.spawn(name)).remember("k", 1)

        tracemalloc.start()
        async with trio.open_nursery() as nursery:
            for _ in range(100):
                nursery.start_soon(work)
        snapshot = tracemalloc.take_snapshot()
        tracemalloc.stop()
    ours = ("indexes", "search", "recall")
    by_file = snapshot.statistics("filename")
    return sum(
        each.size for each in by_file if Path(each.traceback[0].filename).parent.name in ours
    )


@benchmark
def search() -> Iterator[Result]:
    db = bare_index(texts := entries())
    bare = partial(bare_search, db, limit=10)
    figure, detail = trio.run(partial(compare, texts, bare, recall_model="off"))
    yield Result("Search of 100,000 by words / bare FTS5", figure, "<=", 3, detail)
    figure, detail = by_meaning(texts)
    yield Result("By words and meaning / bare embedding and product", figure, "<=", 2, detail)


@benchmark
def never_searching() -> Iterator[Result]:
    sides = (partial(trio.run, writes, write) for write in (Agent.write, _write_with_no_search))
    figure, detail = ratio(*sides)
    yield Result("Writes / with no code for searches", figure, ">=", 0.95, detail)
    held = trio.run(bytes_held)
    yield Result("Bytes of indexes for 100,000 that never search", held, "<=", 0, "traced")
