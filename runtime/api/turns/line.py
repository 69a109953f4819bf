"""The waits of a turn whose steps run side by side, as a model's tool calls do.

No wait is taken while another step is at work, since that step may yet come to a wait that goes
first, and could not be saved once the turn is parked. The order is then that in which the steps
began, whichever came to its wait first. On a replay it is the order of the finished parts.

Nor is one taken while a step's failure may yet end the attempt. It would be committed with the
wait, and be met again on every replay.
"""

from __future__ import annotations

import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from perdure.api.turns.steps import Run
from perdure.links.futures import sleep
from perdure.links.link import blocks

if TYPE_CHECKING:
    from perdure.api.turns.attempt import Attempt

_POLL_S = 0.005
# Rounds of the loop in which the calls that were made together all begin.
_SETTLING_ROUNDS = 16
# How long a doubt lasts if nothing settles it, so that no turn hangs on one.
_DOUBT_S = 10
# How often a replay looks for the wait that came next, before it is taken to have diverged.
_LOOKS_MAX = 200


@dataclass(eq=False)
class _Waiter:
    # The steps that it is inside, the innermost first.
    within: tuple[Run, ...]


@dataclass(eq=False)
class Doubt:
    """A step's failure, until it is known to have been dealt with."""

    error: Exception
    place: tuple[Any, ...]
    until: float = field(default_factory=lambda: time.monotonic() + _DOUBT_S)


# The failure that the caller has been given. To go on to a step or a wait is to have caught it.
given_failure: ContextVar[Doubt | None] = ContextVar("perdure failure", default=None)


class Line:
    def __init__(self) -> None:
        self.doubts: set[Doubt] = set()
        # Entered by a thread for as long as it is not at work.
        self.idle_thread: Callable[[], AbstractContextManager[object]] = nullcontext
        # Those that wait for their turn, and all that are not at work.
        self._queued: list[_Waiter] = []
        self._idle: list[_Waiter] = []
        self._is_taken = False
        # While the attempt is being stopped.
        self.is_closed = False
        self._lock = threading.Lock()

    @asynccontextmanager
    async def place(self, attempt: Attempt, within: tuple[Run, ...]) -> AsyncIterator[None]:
        waiter, looks = _Waiter(within), 0
        self.doubts -= {given_failure.get()}
        with self._idling(waiter, attempt):
            with _listed(waiter, self._queued):
                while True:
                    await attempt.ready()
                    await self.settle(attempt)
                    if self._take(attempt, waiter, is_patient=looks < _LOOKS_MAX):
                        break
                    looks = 0 if self._is_taken else looks + 1
                    await sleep(_POLL_S, attempt.link)
            try:
                yield
            finally:
                self._is_taken = False

    async def let_others_work(
        self, attempt: Attempt, is_enough: Callable[[], bool] = lambda: False
    ) -> None:
        run = attempt.steps.current
        with self._idling(_Waiter(tuple(run.lineage()) if run else ()), attempt):
            while self._is_busy(attempt) and not is_enough():
                await sleep(_POLL_S, attempt.link)
                attempt.require_open()

    @contextmanager
    def _idling(self, waiter: _Waiter, attempt: Attempt) -> Iterator[None]:
        with (
            _listed(waiter, self._idle),
            self.idle_thread() if blocks(attempt.link) else nullcontext(),
        ):
            yield

    def _is_busy(self, attempt: Attempt) -> bool:
        return bool(attempt.steps.running.difference(*(each.within for each in [*self._idle])))

    async def settle(self, attempt: Attempt) -> None:
        """For a caller that has a place. Returns once nothing else of the turn is happening."""
        while True:
            for _ in range(_SETTLING_ROUNDS):
                await sleep(0, attempt.link)
            if self._is_busy(attempt):
                await self.let_others_work(attempt)
            elif self.is_closed or any(time.monotonic() < each.until for each in [*self.doubts]):
                await sleep(_POLL_S, attempt.link)
                attempt.require_open()
            else:
                return

    def _take(self, attempt: Attempt, waiter: _Waiter, *, is_patient: bool) -> bool:
        with self._lock:
            queued, past = [*self._queued], attempt.past
            if past is not None and past.is_replaying and is_patient:
                then = past.next_wait
                queued = [each for each in queued if then and _is_within(each, then.within)]
            first = min(queued, key=_order, default=None)
            if self._is_taken or first is not waiter:
                return False
            self._is_taken = True
            return True


def _is_within(waiter: _Waiter, identities: list[str]) -> bool:
    return [run.identity for run in waiter.within] == identities


def _order(waiter: _Waiter) -> list[int]:
    return [run.number for run in reversed(waiter.within)]


@contextmanager
def _listed(waiter: _Waiter, among: list[_Waiter]) -> Iterator[None]:
    among.append(waiter)
    try:
        yield
    finally:
        among.remove(waiter)
