"""The threads behind a blocking runtime: one answers calls, and one has the workers' loop."""

import asyncio
import atexit
import contextvars
import logging
import os
import threading
from collections.abc import Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any, Generic

import sniffio

from perdure.api.turns.behaviors import Behavior
from perdure.api.turns.workers import Workers, declare
from perdure.links.link import BlockingLink, ThreadLink, finish
from perdure.links.service_thread import Main, S, Thread
from perdure.sync.behaviors import awaitable
from perdure.task_group import in_background

logger = logging.getLogger("perdure")

# An async behavior that blocks the workers' loop must not keep the store open.
_WORKERS_PATIENCE_S = 5


class Host(Generic[S]):
    def __init__(
        self,
        main: Main[S],
        behaviors: Mapping[str, Behavior],
        concurrency: int,
        deps: Any,
        start: bool,
        grace_s: float | None = None,
    ) -> None:
        self._grace_s = grace_s
        self._pid = os.getpid()
        self._closing: Future[None] = Future()
        self._workers: threading.Thread | None = None
        self._thread = Thread(main)
        # It runs after the program's own threads have ended, so they can write to the last.
        atexit.register(self.close)
        try:
            self.service = self._thread.ready.result()
            self.link = ThreadLink(self.service)
            blocking = BlockingLink(self.link)
            finish(declare(blocking, behaviors))
            handlers = {kind: awaitable(each, blocking) for kind, each in behaviors.items()}
            self.workers = Workers(self.link, handlers, concurrency, deps=deps, start=start)
            if behaviors:
                self._start_workers()
        except BaseException:
            self.close()
            raise

    def _start_workers(self) -> None:
        async def work() -> None:
            async with in_background(self.workers.run):
                await asyncio.shield(asyncio.wrap_future(self._closing))

        # Behaviors see the opener's context variables, but are not on the opener's loop.
        context = contextvars.copy_context()
        context.run(sniffio.current_async_library_cvar.set, None)
        workers = threading.Thread(
            target=context.run, args=[asyncio.run, work()], name="perdure workers", daemon=True
        )
        workers.start()
        self._workers = workers

    def close(self) -> None:
        # A forked child has none of these threads, and the store is still its parent's.
        if os.getpid() != self._pid:
            return
        try:
            self._stop_workers()
        finally:
            self._thread.close()
        error = self._thread.ended.exception()
        # Only now: if Ctrl-C has cut the wait short, the interpreter's exit takes it up again.
        atexit.unregister(self.close)
        if error is not None:
            raise error

    def _stop_workers(self) -> None:
        grace_s, self._grace_s = self._grace_s, None
        try:
            if grace_s and self._workers is not None:
                finish(self.workers.drain(BlockingLink(self.link), grace_s))
        finally:
            with suppress(InvalidStateError):
                self._closing.set_result(None)
        if self._workers is not None and self._workers is not threading.current_thread():
            self._workers.join(_WORKERS_PATIENCE_S)
            if self._workers.is_alive():
                logger.warning("an async behavior does not stop, so its turn is left unfinished")
