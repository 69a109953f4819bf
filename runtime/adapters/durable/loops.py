"""Runs a framework, which needs asyncio, for a turn on either event loop."""

import asyncio
import contextvars
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import anyio
import sniffio
import trio

from perdure.actors.core.mail import CLOSED, Call
from perdure.api.turns.attempt import Attempt
from perdure.links.link import Link, ThreadLink, for_any_thread
from perdure.persist.errors import StoreUnavailable
from perdure.task_group import open_task_group

T = TypeVar("T")
Job = Callable[[], Coroutine[Any, Any, T]]


def shared_loop() -> asyncio.AbstractEventLoop:
    """One for the process, since a model's client keeps connections that belong to a loop."""
    with _starting:
        return _loop_of(os.getpid())


_starting = threading.Lock()


@cache
def _loop_of(_process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="perdure asyncio", daemon=True).start()
    return loop


async def on_asyncio(attempt: Attempt, job: Job[T]) -> T:
    """The job may use the attempt. Cancelling the caller cancels the job."""
    if not trio.lowlevel.in_trio_task():
        return await job()
    link = attempt.link
    if isinstance(link, ThreadLink) or hasattr(link, "submit"):
        attempt.link = for_any_thread(link)
        return await _on_the_shared_loop(job)
    async with open_task_group() as group:
        attempt.link = ThreadLink(_Relay(link, group.start_soon))
        try:
            return await _on_the_shared_loop(job)
        finally:
            attempt.link = link
            group.cancel_scope.cancel()


async def _on_the_shared_loop(job: Job[T]) -> T:
    loop, context, outcome = shared_loop(), contextvars.copy_context(), Future[T]()
    context.run(sniffio.current_async_library_cvar.set, "asyncio")
    tasks: list[asyncio.Task[None]] = []

    async def run() -> None:
        try:
            outcome.set_result(await job())
        except BaseException as error:
            outcome.set_exception(error)

    def start() -> None:
        tasks.append(task := loop.create_task(run(), context=context))
        task.add_done_callback(lambda _: outcome.cancel())

    loop.call_soon_threadsafe(start)
    try:
        # A mock clock stands still for a thread. Slow runs must not use up the program's own.
        limiter = trio.CapacityLimiter(1)
        await trio.to_thread.run_sync(outcome.exception, abandon_on_cancel=True, limiter=limiter)
    except BaseException:
        loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        raise
    return outcome.result()


class _Relay:
    """Takes other threads' calls to a link that works only inside this trio run."""

    def __init__(self, link: Link, start_soon: Callable[..., object]) -> None:
        self.token = trio.lowlevel.current_trio_token()
        self._link = link
        self._start_soon = start_soon

    def submit(self, call: Call) -> None:
        with suppress(RuntimeError):
            self._start_soon(self._make, call)
            return
        call.fail(StoreUnavailable(CLOSED))

    async def _make(self, call: Call) -> None:
        try:
            with anyio.CancelScope() as scope:
                call.on_abandon = scope.cancel
                call.value = await self._link.call(call.op)
                call.release()
        except Exception as error:
            call.fail(error)
        finally:
            call.fail(StoreUnavailable(CLOSED))
