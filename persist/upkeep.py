"""When to move a store's log into its main file."""

import logging
from collections.abc import Awaitable, Callable

import trio

IDLE_S = 1.0
# Resting this many times as long as the job took keeps it to about 3% of the time.
REST_FACTOR = 30
RETRY_S_MIN = 5.0
RETRY_S_MAX = 300.0

logger = logging.getLogger("perdure")


class Upkeep:
    """Runs a job once writes pause, or sooner if asked to. Without writes it sets no timer.

    The job returns how many seconds of work it took.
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
        while True:
            await self._wait_for_a_reason()
            cost_s = await self.attempt()
            if cost_s is not None:
                await trio.sleep(cost_s * REST_FACTOR)
                retry_s = RETRY_S_MIN
            else:
                await trio.sleep(retry_s)
                retry_s = min(2 * retry_s, RETRY_S_MAX)
                self.note()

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
