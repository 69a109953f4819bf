"""The scheduler of one node among several, which notices what the others should hear of."""

from collections.abc import Callable, Container
from itertools import islice
from typing import Any, cast

from perdure.actors.core.mail import Call
from perdure.actors.scheduling.backlog import Stock
from perdure.actors.scheduling.leases import Lease
from perdure.actors.scheduling.scheduler import Scheduler


class ClusterScheduler(Scheduler):
    def __init__(
        self, *parts: Any, staffed: Callable[[], Container[str]], changed: Callable[[], object]
    ) -> None:
        super().__init__(*parts)
        # This node's queues that have tasks, and members on other nodes.
        self.shared: dict[str, Stock] = {}
        self.turns_ended: dict[str, int] = {}
        self._staffed = staffed
        self._changed = changed

    def restock(self, stock: Stock) -> None:
        super().restock(stock)
        if stock.waiting and stock.members.elsewhere:
            self.shared[stock.queue] = stock
            self._changed()
        elif self.shared.pop(stock.queue, None):
            self._changed()

    def _offer(self, offer: str | Stock, kind: str) -> None:
        is_new = offer not in self._offers[kind]
        super()._offer(offer, kind)
        if is_new and kind not in self._staffed() and self._offers[kind]:
            self._changed()

    def end(self, lease: Lease) -> None:
        self.turns_ended[lease.kind] = self.turns_ended.get(lease.kind, 0) + lease.started
        super().end(lease)

    def count_offers(self, kind: str) -> int:
        return len(self._offers.get(kind, ()))

    def unstaffed_offers(self) -> dict[str, int]:
        staffed = self._staffed()
        return {
            kind: len(each) for kind, each in self._offers.items() if each and kind not in staffed
        }

    def dismiss(self, kind: str, count: int) -> list[Call]:
        """Take so many of the workers that wait for a kind out of the line."""
        dismissed: list[Any] = []
        for kinds in [kinds for kinds in self._seekers if kind in kinds]:
            for call in list(islice(self._seekers[kinds], count - len(dismissed))):
                self.stop_waiting(kinds, call)
                dismissed.append(call)
        return dismissed

    def hand_over(self) -> list[Call]:
        """Close, and give every call that waits here."""
        calls = [call for seekers in self._seekers.values() for call in seekers]
        calls += self.on_lull
        self.on_lull.clear()
        self.close()
        return cast(list[Call], calls)
