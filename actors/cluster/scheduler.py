"""The scheduler of one node among several, which notices what the others should hear of."""

from collections.abc import Callable, Container
from itertools import islice
from typing import Any, cast

from perdure.actors.core.mail import Call
from perdure.actors.core.records import TaskPriority
from perdure.actors.scheduling.backlog import Backlog
from perdure.actors.scheduling.leases import Lease
from perdure.actors.scheduling.offers import Offer
from perdure.actors.scheduling.scheduler import Scheduler


class ClusterScheduler(Scheduler):
    def __init__(
        self, *parts: Any, hosted: Callable[[], Container[str]], changed: Callable[[], object]
    ) -> None:
        super().__init__(*parts)
        # This node's queues that have tasks, and members on other nodes.
        self.shared: dict[str, Backlog] = {}
        self.turns_ended: dict[str, int] = {}
        self._hosted = hosted
        self._changed = changed

    def update_backlog(self, backlog: Backlog) -> None:
        super().update_backlog(backlog)
        if backlog.waiting and backlog.members.elsewhere:
            self.shared[backlog.queue] = backlog
            self._changed()
        elif self.shared.pop(backlog.queue, None):
            self._changed()

    def _offer(self, offer: Offer, kind: str, priority: TaskPriority) -> None:
        is_new = offer not in self._offers[kind]
        super()._offer(offer, kind, priority)
        if is_new and kind not in self._hosted() and self._offers[kind]:
            self._changed()

    def end(self, lease: Lease) -> None:
        self.turns_ended[lease.kind] = self.turns_ended.get(lease.kind, 0) + lease.started
        super().end(lease)

    def count_offers(self, kind: str) -> int:
        return len(self._offers.get(kind, ()))

    def unhosted_offers(self) -> dict[str, int]:
        hosted = self._hosted()
        return {
            kind: len(each) for kind, each in self._offers.items() if each and kind not in hosted
        }

    def dismiss(self, kind: str, count: int) -> list[Call]:
        """Take so many of the workers that wait for a kind out of the line."""
        dismissed: list[Any] = []
        for kinds in [kinds for kinds in self._idle_workers if kind in kinds]:
            for call in list(islice(self._idle_workers[kinds], count - len(dismissed))):
                self.stop_waiting(kinds, call)
                dismissed.append(call)
        return dismissed

    def hand_over(self) -> list[Call]:
        """Close, and give every call that waits here."""
        calls: list[object] = [call for workers in self._idle_workers.values() for call in workers]
        calls += self.idle_watchers
        self.idle_watchers.clear()
        self.close()
        self._leases.alarms.clear(self.quarantine)
        return cast(list[Call], calls)
