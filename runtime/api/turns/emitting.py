"""Sends a turn's events soon. Those that come during one sync share the next."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import trio

from perdure.actors.core.checks import ITEMS_MAX
from perdure.actors.turns.streaming import Emit
from perdure.links.link import BlockingLink, Link, finish, for_any_thread
from perdure.persist.errors import Error, TooLarge
from perdure.persist.store import PAGE_BYTES
from perdure.persist.values.records import Encoded

# asyncio keeps no reference to a task.
_flushing: set[asyncio.Task[Any]] = set()


def _in_the_background(job: Callable[[Link], Awaitable[None]], link: Link) -> None:
    if not isinstance(link, BlockingLink):
        if trio.lowlevel.in_trio_task():
            trio.lowlevel.spawn_system_task(job, link)
            return
        with suppress(RuntimeError):
            _flushing.add(task := asyncio.get_running_loop().create_task(job(link)))  # type: ignore[arg-type,var-annotated]
            task.add_done_callback(_flushing.discard)
            return
    blocking = BlockingLink(for_any_thread(link))
    trio.lowlevel.start_thread_soon(lambda: finish(job(blocking)), lambda _: None, "perdure emit")


class Emitter:
    """Of one part. With no lease yet, it keeps its events for `attach` or for the commit."""

    def __init__(self, agent: str, lease: str | None) -> None:
        self._agent = agent
        self._lease = lease
        self._unsent: list[Encoded] = []
        self._sent = 0
        self._is_flushing = False
        self._lock = threading.Lock()

    def add(self, value: Encoded, link: Link) -> None:
        with self._lock:
            if len(self._unsent) >= ITEMS_MAX:
                raise TooLarge(f"{ITEMS_MAX:,} events wait to be stored; await between some")
            self._unsent.append(value)
        self.attach(self._lease, link)

    def attach(self, lease: str | None, link: Link) -> None:
        with self._lock:
            self._lease = lease
            if self._is_flushing or lease is None or not self._unsent:
                return
            self._is_flushing = True
        _in_the_background(self._flush, link)

    async def _flush(self, link: Link) -> None:
        """After an error the events stay, and go with the commit."""
        with suppress(Error):
            while emit := self._next():
                await link.call(emit)
                with self._lock:
                    del self._unsent[: len(emit.values)]
                    self._sent += len(emit.values)

    def _next(self) -> Emit | None:
        with self._lock:
            self._is_flushing = bool(self._unsent) and self._lease is not None
            if self._lease is None or not self._unsent:
                return None
            values, size = [], 0
            for value in self._unsent:
                values.append(value)
                if (size := size + len(value)) >= PAGE_BYTES:
                    break
            return Emit(self._agent, self._lease, self._sent, values)

    def close(self) -> dict[str, Any]:
        """The arguments with which a commit carries the rest."""
        with self._lock:
            self._lease = None
            return {"emit": list(self._unsent), "emitted": self._sent}
