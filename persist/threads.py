"""Blocking work, kept off the trio thread."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar, TypeVarTuple

import trio
from trio.lowlevel import Abort

T = TypeVar("T")
Args = TypeVarTuple("Args")


@trio.lowlevel.enable_ki_protection
async def in_thread(job: Callable[[*Args], T], *args: *Args) -> T:
    """Run `job` in a thread, to its end.

    Unlike `trio.to_thread.run_sync`, this never raises `Cancelled`, so the caller always learns
    what happened on disk. It waits for no limiter either, so a host program that keeps all of
    trio's threads busy cannot hold up a commit.
    """
    wake = partial(
        trio.lowlevel.current_trio_token().run_sync_soon,
        trio.lowlevel.reschedule,
        trio.lowlevel.current_task(),
    )
    trio.lowlevel.start_thread_soon(partial(job, *args), wake)
    result: T = await trio.lowlevel.wait_task_rescheduled(lambda _: Abort.FAILED)
    return result
