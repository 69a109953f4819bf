"""Runs what takes calls, the actors or a client of a server, in a trio thread of its own."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import Any, Generic, Protocol, TypeVar

import anyio
import trio

from perdure.actors.system import first_of
from perdure.links.link import Target


class Service(Target, Protocol):
    def close(self) -> None: ...


S = TypeVar("S", bound=Service)

# It calls its argument once it takes calls, and returns once it is closed.
Main = Callable[[Callable[[S], object]], Awaitable[None]]


class Thread(Generic[S]):
    """`ready` has the service, or the error that kept it from starting. `ended` comes last."""

    def __init__(self, main: Main[S]) -> None:
        self.ready: Future[S] = Future()
        self.ended: Future[None] = Future()
        threading.Thread(target=self._run, args=[main], name="perdure", daemon=True).start()

    def _run(self, main: Main[S]) -> None:
        try:
            trio.run(main, self.ready.set_result)
        except BaseException as error:
            (self.ended if self.ready.done() else self.ready).set_exception(first_of(error))
        if not self.ended.done():
            self.ended.set_result(None)

    def close(self) -> None:
        """From any thread, and at any moment of the start."""

        def close(ready: Future[S]) -> None:
            if ready.exception() is None:
                with suppress(trio.RunFinishedError):
                    ready.result().token.run_sync_soon(ready.result().close)

        self.ready.add_done_callback(close)


async def _outcome(future: Future[Any]) -> Any:
    if not trio.lowlevel.in_trio_task():
        return await asyncio.shield(asyncio.wrap_future(future))
    return await trio.to_thread.run_sync(future.result, abandon_on_cancel=True)


@asynccontextmanager
async def in_a_thread(main: Main[S]) -> AsyncIterator[S]:
    thread = Thread(main)
    try:
        yield await _outcome(thread.ready)
    finally:
        thread.close()
        with anyio.CancelScope(shield=True):
            await _outcome(thread.ended)
