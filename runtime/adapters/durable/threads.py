"""Keeps blocking tools that wait from using up the threads that the other calls need.

A wait is taken only once the calls beside it have come to theirs. If those are queued for a thread
that a waiter holds, they never will. So the pools grow by one for each waiter.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from anyio.to_thread import current_default_thread_limiter


class Pools:
    """Of the running loop: anyio's, which pydantic-ai uses, and asyncio's, which the others do."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    @contextmanager
    def widened(self) -> Iterator[None]:
        """For a thread that is about to wait."""
        self._soon(1)
        try:
            yield
        finally:
            self._soon(-1)

    def _soon(self, more: int) -> None:
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._widen(more), self._loop)

    async def _widen(self, more: int) -> None:
        current_default_thread_limiter().total_tokens += more
        # The pool is made at its first use, which must not fall between two of these calls.
        with suppress(RuntimeError):
            self._loop.run_in_executor(None, int)
        # asyncio has no public way to do this, and another kind of loop may have none at all.
        with suppress(AttributeError):
            pool: Any = self._loop._default_executor  # type: ignore[attr-defined]
            pool._max_workers += more
            while more > 0 and len(pool._threads) < pool._max_workers:
                pool._adjust_thread_count()
