"""The recent committed changes, for those who watch. It is a view, and is not stored."""

import itertools
import weakref
from collections import deque

import trio

EVENTS_KEPT = 10_000

# What kind of thing changed, and the names that tell which.
Change = tuple[str, dict[str, str | None]]


class Feed:
    def __init__(self) -> None:
        # Nothing is recorded until someone has asked.
        self.wanted = False
        self.count = 0
        self._recent: deque[Change] = deque(maxlen=EVENTS_KEPT)
        self._grown = trio.lowlevel.ParkingLot()
        self._node: weakref.ref[object] | None = None

    def follow(self, node: object) -> None:
        """A new node comes of a restore or a failed commit, whose changes nobody was told of."""
        if self._node is not None and self._node() is not node:
            self.miss()
        self._node = weakref.ref(node)

    def miss(self) -> None:
        """Tell every reader that there may be changes which it has not seen."""
        self._recent.clear()
        self.count += 1
        self._grown.unpark_all()

    def add(self, changes: list[Change]) -> None:
        self._recent.extend(changes)
        self.count += len(changes)
        self._grown.unpark_all()

    async def wait_past(self, number: int) -> None:
        while self.count <= number:
            await self._grown.park()

    def after(self, number: int) -> list[tuple[int, Change]] | None:
        """None if some of them are no longer kept."""
        missed = self.count - number
        if not 0 <= missed <= len(self._recent):
            return None
        newest_first = list(itertools.islice(reversed(self._recent), missed))
        return list(enumerate(reversed(newest_first), number + 1))
