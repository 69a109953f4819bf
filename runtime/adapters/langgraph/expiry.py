"""Applies a saver's retention to all threads, those that nobody uses any more included."""

import logging
import time
from collections import deque

from perdure.actors.structures.checkpoints import ListThreads
from perdure.actors.structures.checkpoints_removal import ExpireThread, Retention
from perdure.links.link import Link
from perdure.persist.errors import Error

logger = logging.getLogger("perdure")

_ROUND_S_MAX = 3600
_THREADS_PER_PUT = 4


async def _all_threads(link: Link) -> list[str]:
    return [*await link.call(ListThreads()), *await link.call(ListThreads(deleted=True))]


class Expiry:
    """A saver has no task of its own, so its rounds advance a few threads with each put."""

    def __init__(self, retention: Retention) -> None:
        self._retention = retention
        ages = [age for age in (retention.keep_for, retention.delete_after) if age is not None]
        self._round_s = min([_ROUND_S_MAX, *(age / 4 for age in ages)])
        self._next_round = time.monotonic()
        self._waiting: deque[str] = deque()

    async def run(self, link: Link) -> None:
        for agent in await _all_threads(link):
            await link.call(ExpireThread(agent, self._retention))

    async def after_put(self, link: Link, agent: str, *, trim_is_due: bool) -> None:
        if self._retention == Retention():
            return
        try:
            if trim_is_due and self._retention.trims:
                await link.call(ExpireThread(agent, self._retention))
            if not self._waiting and time.monotonic() >= self._next_round:
                self._next_round = time.monotonic() + self._round_s
                self._waiting += await _all_threads(link)
            for _ in range(_THREADS_PER_PUT):
                if (other := self._take()) is not None:
                    await link.call(ExpireThread(other, self._retention))
        except Error as error:
            # The put itself is saved, so its caller must not be told otherwise.
            logger.warning("old checkpoints were not removed this time: %s", error)

    def _take(self) -> str | None:
        # Asking first would race with a put in another thread.
        try:
            return self._waiting.popleft()
        except IndexError:
            return None
