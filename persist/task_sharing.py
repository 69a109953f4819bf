"""Lets many short coroutines run in one task, since waking a task costs as much as one of them.

One that is about to wait steps aside first, and goes on in a task of its own. It must not be inside
a cancel scope by then, which belongs to its task.
"""

import types
from collections.abc import Coroutine, Generator
from typing import Any

import trio

_ASIDE = object()


@types.coroutine
def step_aside(shared: trio.lowlevel.Task | None) -> Generator[Any, Any, None]:
    if shared is not None and shared is trio.lowlevel.current_task():
        yield _ASIDE


@types.coroutine
def steps_aside(job: Coroutine[Any, Any, None]) -> Generator[Any, Any, bool]:
    """Run the job to its end, or else until it steps aside. Then another task is to `resume` it."""
    try:
        asked = job.send(None)
        while asked is not _ASIDE:
            asked = job.send((yield asked))
    except StopIteration:
        return False
    return True


@types.coroutine
def resume(job: Any) -> Generator[Any, Any, None]:
    yield from job
