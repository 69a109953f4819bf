"""Calls a model off the loop, and the user's `embed` function wherever it has to run."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from functools import cache
from typing import Any, TypeVar

import sniffio
import trio

from perdure.persist import threads

T = TypeVar("T")

# None stands for a program that has no loop.
Loop = asyncio.AbstractEventLoop | trio.lowlevel.TrioToken | None


def current_loop() -> Loop:
    if sniffio.current_async_library() == "trio":
        return trio.lowlevel.current_trio_token()
    return asyncio.get_running_loop()


async def off_the_loop(job: Callable[[], T], limiter: trio.CapacityLimiter) -> T:
    """A download or a call that hangs is left behind, so that it cannot keep the store open."""
    if threads.stand_in.get():
        return await threads.in_thread(job)
    return await trio.to_thread.run_sync(job, abandon_on_cancel=True, limiter=limiter)


class Function:
    """A plain function runs in a thread, and an async one on the loop that has its clients."""

    def __init__(self, function: Callable[[list[str]], Any], loop: Loop) -> None:
        self._function = function
        self._loop = loop
        # It need not be safe for threads.
        self._limiter = trio.CapacityLimiter(1)

    async def __call__(self, texts: list[str]) -> Any:
        # In a list, since trio takes a thread that returns a coroutine for a mistake.
        [vectors] = await off_the_loop(lambda: [self._call(texts)], self._limiter)
        if not inspect.isawaitable(vectors):
            return vectors
        if isinstance(self._loop, trio.lowlevel.TrioToken):
            return await vectors
        running = asyncio.run_coroutine_threadsafe(_awaited(vectors), self._loop or _spare_loop())
        try:
            return await off_the_loop(running.result, trio.CapacityLimiter(1))
        finally:
            running.cancel()

    def _call(self, texts: list[str]) -> Any:
        vectors = self._function(texts)
        return list(vectors) if isinstance(vectors, Iterator) else vectors


async def _awaited(result: Awaitable[T]) -> T:
    return await result


@cache
def _spare_loop() -> asyncio.AbstractEventLoop:
    """One for all calls, since a client's connections belong to the loop that made them."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="perdure embed", daemon=True).start()
    return loop
