"""What it costs a caller to be on asyncio, and so in another thread than the actors."""

import time
from collections.abc import Iterator
from functools import partial

import anyio

import perdure
from benchmarks.measure import SECONDS, VALUE, Result, benchmark, ratio, scratch

AGENTS = 256


async def remember() -> float:
    count = 0

    async def repeat(agent: perdure.Agent) -> None:
        nonlocal count
        while time.perf_counter() < start + SECONDS:
            await agent.remember("k", VALUE)
            count += 1

    with scratch() as folder:
        async with perdure.open_runtime(folder / "state.json") as rt:
            agents = [await rt.spawn(f"a{n}") for n in range(AGENTS)]
            start = time.perf_counter()
            async with anyio.create_task_group() as group:
                for agent in agents:
                    group.start_soon(repeat, agent)
            return count / (time.perf_counter() - start)


@benchmark
def links() -> Iterator[Result]:
    figure, detail = ratio(
        partial(anyio.run, remember, backend="asyncio"),
        partial(anyio.run, remember, backend="trio"),
    )
    yield Result(f"Writes by {AGENTS} from asyncio / from trio", figure, ">=", 0.5, detail)
