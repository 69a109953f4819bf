"""The places for Prolog processes, and the queue of knowledge bases that wait for one.

An operation holds one process, and waits for no other meanwhile. So each place comes free within
a goal's time limit, and the queue is served in order. A start costs hundreds of queries, so a
process that is in steady use keeps its place for a slice of time, and not for just one operation.
"""

import math
import random
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property

import trio

from perdure.actors.core.alarms import Alarms
from perdure.actors.core.limits import Limits
from perdure.actors.core.mail import CLOSED
from perdure.actors.core.wakeup import Wakeup
from perdure.actors.kb.capacity import default_processes
from perdure.actors.kb.process import Process
from perdure.persist.errors import StoreUnavailable

IDLE_S = 600

_SLICE_S = 1
# The time that a caller gets to come back with its next query, or for a cursor's next page.
_QUERY_GAP_S = 0.05
_PAGE_GAP_S = 5


@dataclass(eq=False)
class _Place:
    name: str
    process: Process
    held: bool = False
    # Whether a close may cut its operation short.
    reading: bool = False
    used_at: float = field(default_factory=trio.current_time)
    slice_ends_at: float = 0


@dataclass(eq=False)
class _Waiter:
    wakeup: Wakeup = field(default_factory=Wakeup)
    # When it reached the head of the queue.
    first_since: float = math.inf


class Processes:
    def __init__(self, limits: Limits, alarms: Alarms) -> None:
        self.closing = False
        self._limits = limits
        self._alarms = alarms
        self._places: dict[str, _Place] = {}
        self._queue: deque[_Waiter] = deque()
        self._random = random.Random(0)

    @cached_property
    def _places_max(self) -> int:
        return self._limits.prolog_processes or default_processes()

    def find(self, name: str, version: int) -> Process | None:
        """The one that has that version of the knowledge base, if it is running."""
        place = self._places.get(name)
        if place and place.process.version == version and place.process.alive:
            return place.process
        return None

    @asynccontextmanager
    async def hold(
        self, name: str, version: int, refill: Callable[[Process], Awaitable[None]], *, reads: bool
    ) -> AsyncIterator[Process]:
        """A process with that version. Only the knowledge base's own actor may ask."""
        self._refuse_if_closing(reads)
        if self.find(name, version) is None:
            self._discard(name)
            await self._wait_for_room(reads)
            self._places[name] = _Place(name, Process.start(self._limits))
            self._sweep_later()
        place = self._places[name]
        place.held, place.reading = True, reads
        try:
            if place.process.version is None:
                began = trio.current_time()
                await refill(place.process)
                place.process.version, now = version, trio.current_time()
                # So refilling takes at most half of the time, however large it is.
                place.slice_ends_at = now + max(_SLICE_S, now - began)
            yield place.process
        finally:
            self._release(place)

    def _refuse_if_closing(self, reads: bool) -> None:
        if reads and self.closing:
            raise StoreUnavailable(CLOSED)

    def _release(self, place: _Place) -> None:
        place.held, place.used_at = False, trio.current_time()
        if place.process.stopped or place.process.version is None:
            self._discard(place.name)
        elif self._queue:
            # Here and now, since an actor with more mail holds it again before any other runs.
            self._make_room()
            self._queue[0].wakeup.notify()

    async def _wait_for_room(self, reads: bool) -> None:
        self._queue.append(waiter := _Waiter())
        try:
            while True:
                self._refuse_if_closing(reads)
                deadline = math.inf
                if self._queue[0] is waiter:
                    waiter.first_since = min(waiter.first_since, trio.current_time())
                    if self._make_room():
                        return
                    deadline = min(self._when_each_gives_way().values(), default=math.inf)
                with trio.move_on_at(deadline):
                    await waiter.wakeup.wait()
        finally:
            self._queue.remove(waiter)
            self._wake_first()

    def _wake_first(self) -> None:
        if self._queue:
            self._queue[0].wakeup.notify()

    def _make_room(self) -> bool:
        """Returns whether a place is free."""
        if len(self._places) >= self._places_max:
            now = trio.current_time()
            if due := [place for place, at in self._when_each_gives_way().items() if at <= now]:
                # Were it always the oldest, one too many that are used in turn would never hit.
                drawn = self._random.sample(due, min(2, len(due)))
                self._discard(min(drawn, key=lambda place: place.used_at).name)
        return len(self._places) < self._places_max

    def _when_each_gives_way(self) -> dict[_Place, float]:
        """Cursors go with their process, and so only when nothing else could free a place."""
        idle = [place for place in self._places.values() if not place.held]
        if not all(place.process.cursors for place in self._places.values()):
            return {
                place: min(place.used_at + _QUERY_GAP_S, place.slice_ends_at)
                for place in idle
                if not place.process.cursors
            }
        # A cursor may be forgotten, or its reader may be the very one who waits.
        latest = self._queue[0].first_since + self._limits.prolog_timeout
        return {
            p: -math.inf if self.closing else min(p.used_at + _PAGE_GAP_S, latest) for p in idle
        }

    def _discard(self, name: str) -> None:
        if place := self._places.pop(name, None):
            place.process.stop()
            self._wake_first()

    def _sweep_later(self) -> None:
        if self._places:
            oldest = min(place.used_at for place in self._places.values())
            self._alarms.set(self, oldest + IDLE_S, self._sweep)

    def _sweep(self) -> None:
        now = trio.current_time()
        for place in list(self._places.values()):
            if place.held:
                place.used_at = now
            elif place.used_at + IDLE_S <= now:
                self._discard(place.name)
        self._sweep_later()

    def interrupt_reads(self) -> None:
        """A close waits for changes, but not for a runaway goal or for a goal that is queued."""
        self.closing = True
        for place in list(self._places.values()):
            if place.held and place.reading:
                self._discard(place.name)
        for waiter in self._queue:
            waiter.wakeup.notify()

    def close(self) -> None:
        for name in list(self._places):
            self._discard(name)
