"""Pairs agents that have work with workers that ask for some.

It holds hints, which agents and queues report after each change and a boot reads back. The agent
decides what its next input is, so a hint that is out of date costs one wasted question. It is no
actor: it owns no rows and never waits.
"""

from __future__ import annotations

import itertools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import partial

from perdure.actors.core.alarms import Alarms
from perdure.actors.scheduling.backlog import Backlog
from perdure.actors.scheduling.hints import AgentHint
from perdure.actors.scheduling.leases import Lease, Leases

Kinds = tuple[str, ...]
# A worker that waits: its lease's token, and what to call once an agent is reserved for it.
IdleWorker = tuple[str, Callable[[Lease], object]]


class Scheduler:
    def __init__(self, leases: Leases, timers: Alarms, nudge: Callable[[str], object]) -> None:
        self.closed = False
        self.backlogs: dict[str, Backlog] = {}
        # Called whenever work may have run out.
        self.idle_watchers: dict[object, Callable[[], object]] = {}
        self._leases = leases
        self._timers = timers
        # Wakes the workers who asked for one agent by name.
        self._nudge = nudge
        self._watchers: dict[str, set[str]] = {}
        # By kind: the agents and the queues that have work, each with its place in line.
        self._offers: defaultdict[str, OrderedDict[str | Backlog, int]] = defaultdict(OrderedDict)
        self._places = itertools.count()
        self._idle_workers: dict[Kinds, OrderedDict[object, IdleWorker]] = {}
        # The agents that take nothing new, with their kind if they have a retry to come.
        self._held_up: dict[str, str | None] = {}
        self._suspect: str | None = None
        self._quarantine: dict[str, str] = {}

    def report(
        self, agent: str, kind: str, hint: AgentHint | None, queues: Collection[str], now: float
    ) -> None:
        """Say what an agent with no lease has to do."""
        if hint is not None and hint.due > now:
            self._timers.set(agent, hint.due, partial(self._offer_agent, agent, kind))
        else:
            self._timers.clear(agent)
        if agent in self._quarantine:
            return
        if hint is not None and hint.retrying:
            self._held_up[agent], queues = kind, ()
        else:
            self._held_up.pop(agent, None)
        if (hint is not None and hint.due <= now) or self.best_backlog(queues):
            self._offer_agent(agent, kind)
        else:
            self._offers[kind].pop(agent, None)
            # It is not on offer by name, so its queues must look for it again.
            for queue in queues:
                if backlog := self.backlogs.get(queue):
                    backlog.members.all_busy.discard(kind)
            self.notify_idle()

    def withdraw(self, agent: str, kind: str, *, exists: bool) -> None:
        """Say that an agent takes no more turns."""
        self._timers.clear(agent)
        self._offers[kind].pop(agent, None)
        self._quarantine.pop(agent, None)
        self._held_up[agent] = None
        if not exists:
            del self._held_up[agent]
        self.notify_idle()

    def update_backlog(self, backlog: Backlog) -> None:
        """Say that a queue's tasks or members have changed."""
        if backlog.waiting:
            self.backlogs[backlog.queue] = backlog
        else:
            self.backlogs.pop(backlog.queue, None)
            backlog.members.all_busy.clear()
        for kind in backlog.members.by_kind:
            if backlog.available:
                self._offer(backlog, kind)
            else:
                self._offers[kind].pop(backlog, None)
        if not backlog.available:
            self.notify_idle()
        elif self._watchers:
            for agent in self._watchers.pop(backlog.queue, ()):
                self._nudge(agent)

    def best_backlog(
        self, queues: Iterable[str], promised: Backlog | None = None
    ) -> Backlog | None:
        best = None
        for queue in queues if self.backlogs else ():
            backlog = self.backlogs.get(queue)
            if backlog and (backlog.available or backlog is promised):
                best = backlog if best is None or backlog.urgency < best.urgency else best
        return best

    def promise(self, lease: Lease, backlog: Backlog | None) -> None:
        """Set one of a queue's tasks aside for a lease, in place of any other."""
        former, lease.backlog = lease.backlog, backlog
        if backlog is not None:
            backlog.promised += 1
        if former is not None:
            former.promised -= 1
            if former is not backlog and self.backlogs.get(former.queue) is former:
                self.update_backlog(former)

    def watch(self, agent: str, queues: Iterable[str]) -> None:
        for queue in queues:
            self._watchers.setdefault(queue, set()).add(agent)

    def reserve(self, token: str, agent: str, kind: str) -> Lease:
        self._offers[kind].pop(agent, None)
        return self._leases.reserve(token, agent, kind)

    def end(self, lease: Lease) -> None:
        """The agent's report follows."""
        if lease.backlog is not None:
            self.promise(lease, None)
        self._leases.remove(lease)
        if self._suspect == lease.agent:
            self._suspect, waiting, self._quarantine = None, self._quarantine, {}
            for agent, kind in waiting.items():
                self._offer_agent(agent, kind)

    def admit_suspect(self, agent: str, kind: str) -> bool:
        """Inputs that crashes keep interrupting run one at a time, so only the guilty one dies."""
        if self._suspect not in (None, agent):
            self._quarantine[agent] = self._held_up[agent] = kind
            return False
        self._suspect = agent
        return True

    def find(self, kinds: Iterable[str], token: str) -> Lease | None:
        """Reserve the agent whose work has been on offer longest."""
        while offered := list(filter(self._offers.get, kinds)):
            kind = min(offered, key=self._first_place) if len(offered) > 1 else offered[0]
            if lease := self._take_first(kind, token):
                return lease
        self.notify_idle()
        return None

    def wait(self, kinds: Kinds, key: object, worker: IdleWorker) -> None:
        self._idle_workers.setdefault(kinds, OrderedDict())[key] = worker

    def stop_waiting(self, kinds: Kinds, key: object) -> None:
        if workers := self._idle_workers.get(kinds):
            workers.pop(key, None)
            if not workers:
                del self._idle_workers[kinds]

    def has_offers(self, kind: str) -> bool:
        return bool(self._offers.get(kind))

    def has_work(self, kinds: Collection[str]) -> bool:
        self._timers.ring_due()
        return (
            any(self._offers.get(kind) for kind in kinds)
            or any(lease.kind in kinds for lease in self._leases.by_agent.values())
            or any(kind in kinds for kind in self._held_up.values())
        )

    def close(self) -> None:
        """From now on no turn starts."""
        self.closed = True
        self._idle_workers.clear()

    def notify_idle(self) -> None:
        if self.idle_watchers:
            for notice in list(self.idle_watchers.values()):
                notice()

    def _offer_agent(self, agent: str, kind: str) -> None:
        if agent not in self._leases.by_agent:
            self._offer(agent, kind)
            self._nudge(agent)

    def _offer(self, offer: str | Backlog, kind: str) -> None:
        offers = self._offers[kind]
        if offer not in offers:
            offers[offer] = next(self._places)
        while self._idle_workers and offers and (kinds := self._kinds_waiting_for(kind)):
            key, (token, grant) = next(iter(self._idle_workers[kinds].items()))
            if lease := self._take_first(kind, token):
                self.stop_waiting(kinds, key)
                grant(lease)

    def _kinds_waiting_for(self, kind: str) -> Kinds | None:
        for kinds in self._idle_workers:
            if kind in kinds:
                return kinds
        return None

    def _first_place(self, kind: str) -> int:
        return next(iter(self._offers[kind].values()))

    def _take_first(self, kind: str, token: str) -> Lease | None:
        offers = self._offers[kind]
        offer, _ = offers.popitem(last=False)
        if isinstance(offer, str):
            return None if offer in self._leases.by_agent else self.reserve(token, offer, kind)
        # With no member free, the queue is offered again by the first who reports.
        if not offer.available or (agent := offer.members.next_free(kind, self._is_free)) is None:
            return None
        lease = self.reserve(token, agent, kind)
        self.promise(lease, offer)
        if offer.available:
            offers[offer] = next(self._places)
        return lease

    def _is_free(self, agent: str) -> bool:
        return agent not in self._leases.by_agent and agent not in self._held_up
