"""Runs pydantic-ai, which needs asyncio, for a caller on either event loop."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

import sniffio
import trio

T = TypeVar("T")


async def on_asyncio(job: Callable[[], Awaitable[T]]) -> T:
    """Cancelling the caller cancels the job.

    Under trio each job gets a loop and a thread of its own. That costs little beside a model
    request, and a behavior has no moment at which it could close a shared loop.
    """
    if sniffio.current_async_library() == "asyncio":
        return await job()
    wanted: Future[None] = Future()

    async def run() -> T:
        task = asyncio.ensure_future(job())

        def cancel(_: object) -> None:
            # The loop is closed if the job has ended.
            with suppress(RuntimeError):
                task.get_loop().call_soon_threadsafe(task.cancel)

        wanted.add_done_callback(cancel)
        return await task

    try:
        return await trio.to_thread.run_sync(
            lambda: asyncio.run(run()),
            abandon_on_cancel=True,
            # Slow requests must not use up the host program's threads.
            limiter=trio.CapacityLimiter(1),
        )
    finally:
        wanted.cancel()
