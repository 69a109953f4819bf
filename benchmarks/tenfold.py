"""What a whole job costs once it is ten times as large."""

import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import trio

import perdure
from benchmarks.measure import VALUE, Result, apart, median_ratio, megabytes, scratch

STORES = {"file": "state.json", "SQLite": "state.db"}
ROUNDS = 3
CALLERS = 100
MEMBERS = 20
LARGE = "x" * 50_000
TIMES_MAX = 15


class Watch(dict[str, float]):
    """Milliseconds, by what took them."""

    @contextmanager
    def __call__(self, what: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self[what] = 1000 * (time.perf_counter() - start)


Job = Callable[[perdure.Runtime, int, Watch], Awaitable[None]]


async def each(
    call: Callable[[Any], Awaitable[Any]], items: Iterable[Any], callers: int = CALLERS
) -> list[Any]:
    async def work() -> None:
        for item in left:
            results.append(await call(item))

    left, results = iter(items), list[Any]()
    async with trio.open_nursery() as nursery:
        for _ in range(callers):
            nursery.start_soon(work)
    return results


async def echo(value: Any) -> Any:
    return value


async def answer(turn: perdure.Turn) -> Any:
    return turn.body


async def steps(rt: perdure.Runtime, count: int, watch: Watch) -> None:
    agent = await rt.spawn("a")
    await rt.send("a", None)
    with watch("steps in a turn"):
        async with agent.turn() as turn:
            for number in range(count):
                await turn.once("step", echo, number)


async def waiters(rt: perdure.Runtime, count: int, watch: Watch) -> None:
    async def take_turn(_: int) -> None:
        async with agent.turn():
            pass

    agent = await rt.spawn("a")
    with watch("waiters for a turn"):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(each, take_turn, range(count), count)
            await each(partial(rt.send, "a"), range(count))


async def askers(rt: perdure.Runtime, count: int, watch: Watch) -> None:
    await rt.spawn("a", kind="echo")
    await rt.start()
    with watch("askers of an agent"):
        await each(partial(rt.ask, "a"), range(count), count)


async def tasks(queue: str, members: int, rt: perdure.Runtime, count: int, watch: Watch) -> None:
    await rt.spawn("own", kind="echo")
    for number in range(members):
        await (await rt.spawn(f"a{number}", kind="echo")).join(queue)
    with watch(f"{queue} tasks assigned"):
        refs = await each(partial(rt.assign, queue), range(2 * count))
    with watch(f"{queue} tasks listed"):
        await rt.agent(queue).tasks()
    with watch(f"{queue} tasks cancelled"):
        await each(rt.cancel, refs[::2])
    with watch(f"{queue} tasks worked and awaited"):
        await rt.start()
        await each(rt.result, refs[1::2], count)


async def timed(job: Job, store: str, count: int) -> Watch:
    with scratch() as folder:
        async with perdure.open_runtime(
            folder / store, behaviors={"echo": answer}, start=False, queue_cap=10**6
        ) as rt:
            await job(rt, count, watch := Watch())
    return watch


def jobs(count: int = 100) -> Iterator[Result]:
    for job in (
        steps,
        waiters,
        askers,
        partial(tasks, "own", 0),
        partial(tasks, "shared", MEMBERS),
    ):
        for backend, store in STORES.items():
            run = partial(trio.run, timed, job, store)
            rounds = [(run(10 * count), run(count)) for _ in range(ROUNDS)]
            for what in rounds[0][0]:
                figure, detail = median_ratio([(a[what], b[what]) for a, b in rounds], "ms")
                yield Result(f"Time, 10 x the {what}, {backend}", figure, "<=", TIMES_MAX, detail)


async def subscribers(rt: perdure.Runtime, count: int) -> None:
    async def subscribe(number: int) -> None:
        await (await rt.spawn(f"a{number}")).subscribe("news")

    await each(subscribe, range(count))


async def publish(rt: perdure.Runtime) -> None:
    await rt.publish("news", LARGE)


async def large_inbox(rt: perdure.Runtime, count: int) -> None:
    await rt.spawn("a")
    await each(partial(rt.send, "a"), [LARGE] * count)


async def delete(rt: perdure.Runtime) -> None:
    await rt.agent("a").delete()


async def dead_letters(rt: perdure.Runtime, count: int) -> None:
    await rt.spawn("a")
    await each(partial(rt.send, "a"), [VALUE * 10] * count)
    await delete(rt)
    await rt.spawn("a")


async def retry(rt: perdure.Runtime) -> None:
    await rt.retry_dead_letters()


async def prepare(store: Path, fill: Callable[..., Awaitable[None]], count: int) -> None:
    async with perdure.open_runtime(store, queue_cap=10**6) as rt:
        await rt.spawn("bystander")
        await fill(rt, count)


async def beside_a_writer(
    store: Path, work: Callable[[perdure.Runtime], Awaitable[None]]
) -> tuple[float, float, float]:
    """Its milliseconds, the peak megabytes, and the seconds of the writer's slowest write."""

    async def write() -> None:
        while "work" not in watch:
            with watch("write"):
                await rt.agent("bystander").remember("k", VALUE)
            writes.append(watch["write"] / 1000)

    watch, writes = Watch(), list[float]()
    async with perdure.open_runtime(store, queue_cap=10**6) as rt:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(write)
            with watch("work"):
                await work(rt)
        return watch["work"], megabytes(), max(writes)


def bulk_work(count: int = 200) -> Iterator[Result]:
    for what, fill, work, size in (
        ("a publication", subscribers, publish, count),
        ("a deletion", large_inbox, delete, count),
        ("a retry of dead letters", dead_letters, retry, 10 * count),
    ):
        for backend, name in STORES.items():
            sides = []
            for items in (10 * size, size):
                with scratch() as folder:
                    trio.run(prepare, folder / name, fill, items)
                    sides.append(apart(trio.run, beside_a_writer, folder / name, work))
            times, peaks, stalls = zip(*sides, strict=True)
            figure, detail = median_ratio([times], "ms")
            yield Result(f"Time, 10 x {what}, {backend}", figure, "<=", TIMES_MAX, detail)
            # The file backend holds all rows in memory.
            if backend == "SQLite":
                figure, detail = median_ratio([peaks], "MB")
                yield Result(f"Peak memory, 10 x {what}, {backend}", figure, "<=", 2, detail)
            stall = f"Seconds that {what} stalls a write, {backend}"
            yield Result(stall, max(stalls), "<=", 0.25, f"of {10 * size:,} items")
