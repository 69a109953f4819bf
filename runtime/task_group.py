"""Tasks that a caller need not know about."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

import anyio
import sniffio
from anyio.abc import TaskGroup


@asynccontextmanager
async def open_task_group() -> AsyncIterator[TaskGroup]:
    """Like anyio's, but a lone error comes out as itself, so that `except NotFound` works."""
    try:
        async with anyio.create_task_group() as group:
            yield group
        return
    except BaseExceptionGroup as errors:
        if len(errors.exceptions) > 1:
            raise
        error = errors.exceptions[0]
    # Outside the handler, so that the group does not become the error's context.
    raise error


@asynccontextmanager
async def in_background(job: Callable[[], Coroutine[Any, Any, None]]) -> AsyncIterator[None]:
    """Run `job` during the block. On exit it is cancelled, and waited for."""
    if sniffio.current_async_library() == "trio":
        async with open_task_group() as group:
            group.start_soon(job)
            try:
                yield
            finally:
                group.cancel_scope.cancel()
        return
    # An asyncio program may leave the block in another task, which a task group forbids.
    scope = anyio.CancelScope()

    async def run() -> None:
        with scope:
            await job()

    task = asyncio.create_task(run())
    try:
        yield
    finally:
        scope.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([task])
        if not task.cancelled():
            task.result()
