"""The waits of a turn whose steps run side by side, as a model's tool calls do.

No wait is taken while another step is at work, since that step may yet come to a wait that goes
first, and could not be saved once the turn is parked. The order is then that in which the steps
began, whichever came to its wait first. On a replay it is the order of the finished parts.
"""

from __future__ import annotations

import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from perdure.api.turns.steps import Run
from perdure.links.futures import sleep

if TYPE_CHECKING:
    from perdure.api.turns.attempt import Attempt

_POLL_S = 0.005
# Rounds of the loop in which the calls that were made together all begin.
_SETTLING_ROUNDS = 16
# A failure that is committed with a wait is there on every replay. So one that is to end the
# attempt is first given this many of those pauses in which to cancel the waiters.
_PAUSES_AFTER_A_FAILURE = 20
# How often a replay looks for the wait that came next, before it is taken to have diverged.
_LOOKS_MAX = 200


@dataclass(eq=False)
class _Waiter:
    # The steps that it is inside, the innermost first.
    within: tuple[Run, ...]


class Line:
    def __init__(self) -> None:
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
        with _listed(waiter, self._idle):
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
        with _listed(_Waiter(tuple(run.lineage()) if run else ()), self._idle):
            while self._is_busy(attempt) and not is_enough():
                await sleep(_POLL_S, attempt.link)
                attempt.require_open()

    def _is_busy(self, attempt: Attempt) -> bool:
        return bool(attempt.steps.running.difference(*(each.within for each in [*self._idle])))

    async def settle(self, attempt: Attempt) -> None:
        """For a caller that has a place. Returns once nothing else of the turn is happening."""
        failures = pauses = 0
        while True:
            for _ in range(_SETTLING_ROUNDS):
                await sleep(0, attempt.link)
            if len(attempt.failures) > failures:
                failures, pauses = len(attempt.failures), _PAUSES_AFTER_A_FAILURE
            if self._is_busy(attempt):
                await self.let_others_work(attempt)
            elif pauses or self.is_closed:
                pauses = max(0, pauses - 1)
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
