"""Tasks that 16 producers assign and 16 workers run and finish, beside huey and persist-queue."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import trio

import perdure
from benchmarks.measure import VALUE, Result, against_the_faster, benchmark, scratch

WORKERS = 16
EACH = 200
TASKS = WORKERS * EACH


async def perdure_tasks() -> float:
    async def work(turn: perdure.Turn) -> int:
        return len(turn.body)

    async def produce() -> None:
        for _ in range(EACH):
            ids.append(await rt.assign("jobs", VALUE))

    ids: list[str] = []
    with scratch() as folder:
        async with perdure.open_runtime(folder / "state.json", behaviors={"worker": work}) as rt:
            for n in range(WORKERS):
                await (await rt.spawn(f"w{n}", kind="worker")).join("jobs")
            start = time.perf_counter()
            async with trio.open_nursery() as nursery:
                for _ in range(WORKERS):
                    nursery.start_soon(produce)
            await rt.idle()
            elapsed = time.perf_counter() - start
            return [await rt.result(task, timeout=0) for task in ids].count(len(VALUE)) / elapsed


def time_threads(assign: Callable[[], object], finished: threading.Semaphore) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(WORKERS) as producers:
        list(producers.map(lambda _: [assign() for _ in range(EACH)], range(WORKERS)))
    for _ in range(TASKS):
        finished.acquire()
    return TASKS / (time.perf_counter() - start)


def huey_tasks() -> float:
    """A task is deleted when it is taken, and its result is stored."""
    from huey import SqliteHuey, signals

    finished = threading.Semaphore(0)
    with scratch() as folder:
        huey = SqliteHuey(filename=str(folder / "db"), fsync=True)
        work = huey.task(name="work")(lambda body: len(body))
        huey.signal(signals.SIGNAL_COMPLETE)(lambda *_: finished.release())
        consumer = huey.create_consumer(workers=WORKERS, periodic=False, initial_delay=0.01)
        consumer.start()
        try:
            return time_threads(partial(work, VALUE), finished)
        finally:
            consumer.stop(graceful=True)


def persist_queue_tasks() -> float:
    """A task is put, taken and acknowledged, and has no result."""
    from persistqueue import SQLiteAckQueue

    def work() -> None:
        while True:
            queue.ack(id=queue.get(raw=True)["pqid"])
            finished.release()

    finished = threading.Semaphore(0)
    with scratch() as folder:
        queue = SQLiteAckQueue(str(folder), multithreading=True)
        for _ in range(WORKERS):
            threading.Thread(target=work, daemon=True).start()
        return time_threads(partial(queue.put, VALUE), finished)


@benchmark
def tasks() -> Iterator[Result]:
    peers = {"huey": huey_tasks, "persist-queue": persist_queue_tasks}
    figure, detail = against_the_faster(partial(trio.run, perdure_tasks), peers)
    yield Result("Tasks, 16 workers / huey or persist-queue", figure, ">=", 3, detail)
