"""The agents and queues of one kind that have work, in the order in which they get a worker."""

import itertools
from collections import OrderedDict

from perdure.actors.core.records import TaskPriority
from perdure.actors.scheduling.backlog import Backlog

# An agent's name, or a queue.
Offer = str | Backlog

# How many earlier offers one of each priority goes ahead of. So even low ones get their turn.
_HEAD_STARTS: dict[TaskPriority, int] = {
    "critical": 10**15,
    "high": 100_000,
    "medium": 0,
    "low": -10_000,
}
_places = itertools.count()


class Offers(dict[Offer, TaskPriority]):
    def __init__(self) -> None:
        # Only those that are not empty, each with its offers' places in line.
        self._lanes: dict[TaskPriority, OrderedDict[Offer, int]] = {}

    def add(self, offer: Offer, priority: TaskPriority) -> None:
        if self.get(offer) != priority:
            self.discard(offer)
            self[offer] = priority
            if priority not in self._lanes:
                self._lanes[priority] = OrderedDict()
            self._lanes[priority][offer] = next(_places) - _HEAD_STARTS[priority]

    def discard(self, offer: Offer) -> None:
        if offer in self:
            lane = self._lanes[priority := self.pop(offer)]
            del lane[offer]
            if not lane:
                del self._lanes[priority]

    def first(self) -> tuple[Offer, int]:
        """With its place in line among all kinds."""
        firsts = [next(iter(lane.items())) for lane in self._lanes.values()]
        return firsts[0] if len(firsts) == 1 else min(firsts, key=lambda first: first[1])
