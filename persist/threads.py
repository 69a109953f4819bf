"""Blocking work, kept off the trio thread."""

import os
import select
import signal
import threading
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar, TypeVarTuple, cast

import trio
from trio.lowlevel import Abort, RunVar

T = TypeVar("T")
Args = TypeVarTuple("Args")

_SELECT_MAX = 1024
# A job that was over sooner is waited for like this, until one takes longer.
_QUICK_S = 0.0005

# A simulation runs the jobs itself, since a mock clock would jump while a thread works.
stand_in: RunVar[Callable[[Callable[[], Any]], Awaitable[Any]] | None] = RunVar("stand_in", None)


@trio.lowlevel.enable_ki_protection
async def in_thread(job: Callable[[*Args], T], *args: *Args) -> T:
    """Run `job` in a thread, to its end.

    Unlike `trio.to_thread.run_sync`, this never raises `Cancelled`, so the caller always learns
    what happened on disk. It waits for no limiter either, so a host program that keeps all of
    trio's threads busy cannot hold up a commit.
    """
    if run := stand_in.get():
        return cast(T, await run(partial(job, *args)))
    wake = partial(
        trio.lowlevel.current_trio_token().run_sync_soon,
        trio.lowlevel.reschedule,
        trio.lowlevel.current_task(),
    )
    trio.lowlevel.start_thread_soon(partial(job, *args), wake)
    result: T = await trio.lowlevel.wait_task_rescheduled(lambda _: Abort.FAILED)
    return result


def is_soon_readable(descriptor: int, patience_s: float) -> bool:
    """If trio has nothing else to do, block it so long at most. That spares it a whole round."""
    if descriptor >= _SELECT_MAX or trio.lowlevel.current_statistics().tasks_runnable:
        return False
    return bool(select.select([descriptor], [], [], patience_s)[0])


class Committer:
    """A thread for the one job whose latency matters. It takes one job at a time.

    Each side wakes the other through a pipe. Writing to one releases the GIL first, so the woken
    thread can run at once, which makes the round trip about half that of `in_thread`.
    """

    _WORK, _STOP = b"w", b"s"

    def __init__(self) -> None:
        self._orders, self._order = os.pipe()
        self._reports, self._report = os.pipe()
        self._job: Callable[[], object] | None = None
        self._failure: BaseException | None = None
        self._is_quick = False
        self._thread = threading.Thread(target=self._serve, name="perdure-commit", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        while os.read(self._orders, 1) == self._WORK and self._job:
            try:
                self._job()
            except BaseException as error:
                self._failure = error
            self._job = None
            os.write(self._report, self._WORK)

    @trio.lowlevel.enable_ki_protection
    async def run(self, job: Callable[[*Args], object], *args: *Args) -> None:
        """Run `job` to its end. Like `in_thread`, this never raises `Cancelled`."""
        if run := stand_in.get():
            await run(partial(job, *args))
            return
        self._job, began = partial(job, *args), time.monotonic()
        os.write(self._order, self._WORK)
        try:
            if not (self._is_quick and is_soon_readable(self._reports, _QUICK_S)):
                with trio.CancelScope(shield=True):
                    await trio.lowlevel.wait_readable(self._reports)
        except KeyboardInterrupt:
            # No shield stops Ctrl-C. Raised anew here, trio keeps it for the next checkpoint.
            signal.raise_signal(signal.SIGINT)
        os.read(self._reports, 1)
        self._is_quick = time.monotonic() - began < _QUICK_S
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def close(self) -> None:
        os.write(self._order, self._STOP)
        self._thread.join()
        for descriptor in (self._orders, self._order, self._reports, self._report):
            os.close(descriptor)


@trio.lowlevel.enable_ki_protection
async def acquire_quickly(lock: trio.Lock) -> None:
    """Take a lock, with no trip through the scheduler if it is free."""
    try:
        lock.acquire_nowait()
    except trio.WouldBlock:
        await lock.acquire()
