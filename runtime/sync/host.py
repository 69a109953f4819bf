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
from typing import Generic

import sniffio

from perdure.api.turns.behaviors import Behavior
from perdure.api.turns.workers import declare, local_claim, run_behaviors
from perdure.links.link import BlockingLink, ThreadLink, finish
from perdure.links.service_thread import Main, S, Thread
from perdure.sync.behaviors import awaitable

logger = logging.getLogger("perdure")

# An async behavior that blocks the workers' loop must not keep the store open.
_WORKERS_PATIENCE_S = 5


class Host(Generic[S]):
    def __init__(self, main: Main[S], behaviors: Mapping[str, Behavior], concurrency: int) -> None:
        self.kinds = tuple(behaviors)
        self._pid = os.getpid()
        self._closing: Future[None] = Future()
        self._workers: threading.Thread | None = None
        self._thread = Thread(main)
        # It runs after the program's own threads have ended, so they can write to the last.
        atexit.register(self.close)
        try:
            self.service = self._thread.ready.result()
            self.link = ThreadLink(self.service)
            if behaviors:
                self._start_workers(behaviors, concurrency)
        except BaseException:
            self.close()
            raise

    def _start_workers(self, behaviors: Mapping[str, Behavior], concurrency: int) -> None:
        blocking = BlockingLink(self.link)
        finish(declare(blocking, behaviors))
        handlers = {kind: awaitable(behavior, blocking) for kind, behavior in behaviors.items()}

        async def work() -> None:
            claim = local_claim(kinds=self.kinds)
            async with run_behaviors(self.link, handlers, concurrency, claim):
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
        with suppress(InvalidStateError):
            self._closing.set_result(None)
        try:
            self._wait_for_workers()
        finally:
            self._thread.close()
        error = self._thread.ended.exception()
        # Only now: if Ctrl-C has cut the wait short, the interpreter's exit takes it up again.
        atexit.unregister(self.close)
        if error is not None:
            raise error

    def _wait_for_workers(self) -> None:
        if self._workers is not None and self._workers is not threading.current_thread():
            self._workers.join(_WORKERS_PATIENCE_S)
            if self._workers.is_alive():
                logger.warning("an async behavior does not stop, so its turn is left unfinished")
