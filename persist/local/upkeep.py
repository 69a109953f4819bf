"""When to move a store's log into its main file."""

import logging
from collections import deque
from collections.abc import Awaitable, Callable
from statistics import median_low

import trio

IDLE_S = 1.0
# Resting this many times as long as the job usually takes keeps it to about 3% of the time.
REST_FACTOR = 30
# The log grows during a rest, so one stalled sync must not decide its length.
COSTS_KEPT = 9
RETRY_S_MIN = 5.0
RETRY_S_MAX = 300.0

logger = logging.getLogger("perdure")


class Upkeep:
    """Runs a job once writes pause, or sooner if asked to. Without writes it sets no timer.

    The job returns how many seconds of work it took, or 0 if there was nothing to do.
    """

    def __init__(self, description: str, job: Callable[[], Awaitable[float]]) -> None:
        self._description = description
        self._job = job
        self._notes = 0
        self._due = trio.Event()
        self._urgent = trio.Event()

    def note(self, *, urgent: bool = False) -> None:
        """There is something for the job to do."""
        self._notes += 1
        self._due.set()
        if urgent:
            self._urgent.set()

    async def run(self) -> None:
        retry_s = RETRY_S_MIN
        costs_s: deque[float] = deque(maxlen=COSTS_KEPT)
        while True:
            await self._wait_for_a_reason()
            cost_s = await self.attempt()
            if cost_s is None:
                await trio.sleep(retry_s)
                retry_s = min(2 * retry_s, RETRY_S_MAX)
                self.note()
            elif cost_s:
                costs_s.append(cost_s)
                await trio.sleep(median_low(costs_s) * REST_FACTOR)
                retry_s = RETRY_S_MIN

    async def _wait_for_a_reason(self) -> None:
        await self._due.wait()
        seen = None
        while seen != self._notes and not self._urgent.is_set():
            seen = self._notes
            with trio.move_on_after(IDLE_S):
                await self._urgent.wait()
        self._due, self._urgent = trio.Event(), trio.Event()

    async def attempt(self) -> float | None:
        """Run the job now. A failure loses nothing, since the log stays, so it is only logged."""
        try:
            return await self._job()
        except Exception as error:
            logger.warning("could not %s: %s", self._description, error)
            return None
