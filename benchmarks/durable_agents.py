"""A pydantic-ai agent that makes ten tool calls on a fake model: bare, durable, and under DBOS."""

import asyncio
import os
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator
from itertools import count
from typing import Any

import perdure
from benchmarks.measure import ROUNDS, Result, apart, benchmark, median_ratio, scratch

os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")

CALLS = 10
RUNS = 20
TOGETHER = 64

Go = Callable[[], Awaitable[Any]]


def _agent(calls: int = CALLS, wrap: Callable[[Any], Any] = lambda tool: tool, **more: Any) -> Any:
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage

    async def reply(messages: list[Any], info: Any) -> ModelResponse:
        last = messages[-1].parts[-1]
        n = last.content + 1 if last.part_kind == "tool-return" else 0
        part = TextPart("done") if n == calls else ToolCallPart("work", {"n": n})
        return ModelResponse([part], usage=RequestUsage(input_tokens=100, output_tokens=10))

    async def work(n: int) -> int:
        return n

    return Agent(FunctionModel(reply), name="bench", tools=[wrap(work)], **more)


def _runtime(path: Any, agent: Any, **options: Any) -> Any:
    from perdure.adapters.pydantic_ai import durable

    return perdure.open_runtime(path, behaviors={"ai": durable(agent, **options)})


async def _seconds(go: Go, together: int = 1) -> float:
    start = time.perf_counter()
    await asyncio.gather(*(go() for _ in range(together)))
    return time.perf_counter() - start


async def _added_us(wrapped: Go) -> float:
    bare = _agent()
    added = [await _seconds(wrapped) - await _seconds(lambda: bare.run("Go")) for _ in range(RUNS)]
    return statistics.median(added) * 1e6


async def _ours() -> float:
    with scratch() as folder:
        async with _runtime(folder / "state.db", _agent()) as rt:
            names = map(str, count())
            return await _added_us(lambda: rt.ask(next(names), "Go", kind="ai"))


async def _dbos() -> float:
    from dbos import DBOS
    from pydantic_ai.durable_exec.dbos import DBOSDurability

    with scratch() as folder:
        url = f"sqlite:///{folder}/dbos.db"
        DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})
        agent = _agent(wrap=DBOS.step(), capabilities=[DBOSDurability()])

        @DBOS.workflow()
        async def run() -> str:
            return str((await agent.run("Go")).output)

        DBOS.launch()
        try:
            return await _added_us(run)
        finally:
            DBOS.destroy()


async def _rates() -> list[tuple[float, float]]:
    agent, names = _agent(), map(str, count())
    with scratch() as folder:
        async with _runtime(folder / "state.db", agent) as rt:
            sides: list[Go] = [
                lambda: rt.ask(next(names), "Go", kind="ai"),
                lambda: agent.run("Go"),
            ]
            await sides[0]()
            rates = [TOGETHER / await _seconds(go, TOGETHER) for _ in range(ROUNDS) for go in sides]
    return list(zip(rates[::2], rates[1::2], strict=True))


async def _megabytes(exchanges: int) -> float:
    """The model is shown the last few, since it would spend minutes on reading them all."""
    with scratch() as folder:
        async with _runtime(folder / "state.db", _agent(calls=1), max_exchanges=5) as rt:
            for n in range(exchanges):
                await rt.ask("c1", f"{n} " * 100, kind="ai")
        return sum(file.stat().st_size for file in folder.iterdir()) / 1e6


def _run(main: Callable[..., Any], *arguments: Any) -> Any:
    return asyncio.run(main(*arguments))


@benchmark
def durable_agents() -> Iterator[Result]:
    pairs = [(apart(_run, _ours), apart(_run, _dbos)) for _ in range(ROUNDS)]
    figure, detail = median_ratio(pairs, "microseconds")
    yield Result("Added to a run of ten tool calls / by DBOS", figure, "<=", 0.33, detail)

    figure, detail = median_ratio(apart(_run, _rates), "runs a second")
    yield Result(f"{TOGETHER} such runs at once / with no durability", figure, ">=", 0.7, detail)

    short, long = (apart(_run, _megabytes, exchanges) for exchanges in (200, 800))
    detail = f"{long:.1f} and {short:.1f} MB"
    yield Result("The store after 800 exchanges / 200", long / short, "<=", 4.5, detail)
