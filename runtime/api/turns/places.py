"""The places in which turns run. One that only waits for the runtime gives its place up."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

from perdure.actors.scheduling.leases import Rule
from perdure.actors.turns.claimed import Claimed
from perdure.actors.turns.working import Pause
from perdure.api.turns.cancel_scope import TurnScope
from perdure.links.futures import outcome_of
from perdure.links.link import Link, shielded
from perdure.persist.errors import Error, Invalid

if TYPE_CHECKING:
    from perdure.api.turns.turn import Turn


class Places:
    """A semaphore for callers on any loop, or on none."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._line: deque[Future[None]] = deque()
        self._lock = threading.Lock()

    async def take(self, link: Link) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            granted: Future[None] = Future()
            self._line.append(granted)
        try:
            await outcome_of(granted, link)
        except BaseException:
            if not granted.cancel():
                self.give()
            raise

    def give(self) -> None:
        with self._lock:
            while self._line:
                if (granted := self._line.popleft()).set_running_or_notify_cancel():
                    granted.set_result(None)
                    return
            self._free += 1


class Pool(Protocol):
    """The workers, as a running turn sees them."""

    rules: Sequence[Rule]
    clock: Callable[[], float]

    def note_vacancy(self, seat: Seat, vacant: bool) -> None: ...

    def may_linger(self) -> bool: ...

    def unwatch(self, lease: str) -> None: ...

    def watch(self, claimed: Claimed, scope: TurnScope) -> bool: ...


class Seat:
    """A running turn's hold on its places: one of its kind's, if that has a limit, and of all."""

    def __init__(self, turn: Turn, places: Sequence[Places], pool: Pool, scope: TurnScope) -> None:
        self.turn = turn
        self.pool = pool
        self.scope = scope
        self._places = places
        self._held: list[Places] = []
        self._waits = 0
        self._over = False

    async def take(self, link: Link) -> None:
        for places in self._places:
            await places.take(link)
            self._held.append(places)
        # The turn may have ended meanwhile, or another of its tasks begun to wait or gone on.
        if self._over or self._waits:
            self._give()
        elif len(self._held) > len(self._places):
            for places in self._places:
                self._held.remove(places)
                places.give()

    def _give(self) -> None:
        while self._held:
            self._held.pop().give()

    def leave(self) -> None:
        self._over = True
        self._give()
        if self._waits:
            self.pool.note_vacancy(self, False)

    @asynccontextmanager
    async def vacated(self, link: Link) -> AsyncIterator[None]:
        self._waits += 1
        try:
            if self._waits == 1 and not self._over:
                self._give()
                await self._announce(link, vacant=True)
            yield
        finally:
            self._waits -= 1
            if not (self._waits or self._over):
                # A turn may go on after a timeout of its own has ended the wait.
                with shielded(link):
                    await self._announce(link, vacant=False)
                    await self.take(link)

    async def _announce(self, link: Link, *, vacant: bool) -> None:
        self.pool.note_vacancy(self, vacant)
        if len(self._places) > 1 and self.turn._attempt.suspension is None:
            claimed = self.turn._attempt.claimed
            with suppress(Error):
                await link.call(Pause(claimed.agent, claimed.lease, vacant))


current_seat: ContextVar[Seat | None] = ContextVar("perdure seat", default=None)
# The turn that a framework's agent runs in, which may be one that no worker has taken.
lent_turn: ContextVar[Turn | None] = ContextVar("perdure turn", default=None)


@asynccontextmanager
async def waiting_for_the_runtime(link: Link) -> AsyncIterator[None]:
    """The work that it waits for may need the place of the turn that waits."""
    if (seat := current_seat.get()) is None:
        yield
    else:
        async with seat.vacated(link):
            yield


def current_turn() -> Turn:
    """The turn that the caller is a part of, for a tool that is given none."""
    if (turn := lent_turn.get()) is not None:
        return turn
    if (seat := current_seat.get()) is None:
        raise Invalid("current_turn is for code that a behavior calls, and no turn is running here")
    return seat.turn
