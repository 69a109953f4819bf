"""Pairs agents that have work with workers that ask for some.

It holds hints, which agents and queues report after each change and a boot reads back. The agent
decides what its next input is, so a hint that is out of date costs one wasted question. It is no
actor: it owns no rows and never waits.
"""

from __future__ import annotations

import math
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

from perdure.actors.core.alarms import Alarms
from perdure.actors.core.mail import Call
from perdure.actors.core.records import TaskPriority
from perdure.actors.scheduling.backlog import Backlog
from perdure.actors.scheduling.calendar import Calendar
from perdure.actors.scheduling.hints import AgentHint
from perdure.actors.scheduling.leases import Lease, Leases, Rule
from perdure.actors.scheduling.offers import Offer, Offers
from perdure.actors.scheduling.quarantine import Quarantine

Kinds = tuple[str, ...]
# A worker that waits: its lease's token, and what turns its call toward the agent that it gets.
IdleWorker = tuple[str, Callable[[Call, Lease], object]]

# How many workers a kind gets beside others, by the priority of its next work.
_SHARES: dict[TaskPriority, float] = {"low": 1, "medium": 2, "high": 4, "critical": math.inf}


class Scheduler:
    def __init__(
        self,
        leases: Leases,
        timers: Alarms,
        deliver: Callable[[Call], object],
        nudge: Callable[[str], object],
        end_isolation: Callable[[str], object],
        read_calendar: Callable[[], object],
    ) -> None:
        self.closed = False
        self.backlogs: dict[str, Backlog] = {}
        # Called whenever work may have run out.
        self.idle_watchers: dict[object, Callable[[], object]] = {}
        self.quarantine = Quarantine(leases, self._offer_agent, end_isolation)
        self.calendar = Calendar(timers, read_calendar)
        # The kinds for which a worker has asked.
        self.asked_for: set[str] = set()
        # By agent, the kind of each whose lease has ended in a change that is not yet staged.
        self.ending: dict[str, str] = {}
        self._leases = leases
        self._timers = timers
        self._deliver = deliver
        # Wakes the workers who asked for one agent by name.
        self._nudge = nudge
        self._watchers: dict[str, set[str]] = {}
        self._offers: defaultdict[str, Offers] = defaultdict(Offers)
        # By kind: how many turns run, and how many may.
        self._running = Counter(
            lease.kind for lease in leases.by_agent.values() if not lease.paused
        )
        self._caps: dict[str, int] = {}
        self._idle_workers: dict[Kinds, OrderedDict[Call, IdleWorker]] = {}
        # The agents that take nothing new, with their kind if they have a retry to come.
        self._held_up: dict[str, str | None] = {}

    def report(
        self, agent: str, kind: str, hint: AgentHint | None, queues: Collection[str], now: float
    ) -> None:
        """Say what an agent with no lease has to do. One that holds for a wait has no queues."""
        if hint is None or hint.due <= now:
            self._timers.clear(agent)
        elif hint.retrying or hint.due < self.calendar.horizon:
            self._timers.set(agent, hint.due, partial(self._offer_agent, agent, kind))
        else:
            self._timers.clear(agent)
            self.calendar.note(hint.due)
        if agent in self.quarantine.detained:
            self._held_up[agent] = kind
            return
        if hint is not None and hint.retrying:
            self._held_up[agent], queues = kind, ()
        elif not queues:
            self._held_up[agent] = None
        else:
            self._held_up.pop(agent, None)
        is_due = hint is not None and hint.due <= now
        best = self.best_backlog(queues) if self.backlogs else None
        if best is not None and not (is_due and best.priority == "low"):
            self._offer_agent(agent, kind, best.priority)
        elif is_due:
            self._offer_agent(agent, kind)
        else:
            self._offers[kind].discard(agent)
            # It is not on offer by name, so its queues must look for it again.
            for queue in queues if self.backlogs else ():
                if backlog := self.backlogs.get(queue):
                    backlog.members.all_busy.discard(kind)
            self.notify_idle()

    def remind(self, agent: str, hint: AgentHint, now: float) -> None:
        """Of a stored hint, which whatever the agent has reported since outdates."""
        if hint.retrying:
            self._held_up[agent] = hint.kind
        if hint.due <= now:
            self._offer_agent(agent, hint.kind)
        elif agent not in self._timers:
            self._timers.set(agent, hint.due, partial(self._offer_agent, agent, hint.kind))

    def withdraw(self, agent: str, kind: str, *, exists: bool) -> None:
        """Say that an agent takes no more turns."""
        self._timers.clear(agent)
        self._offers[kind].discard(agent)
        self.quarantine.clear(agent)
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
                self._offer(backlog, kind, backlog.priority)
            else:
                self._offers[kind].discard(backlog)
        if not backlog.available:
            self.notify_idle()
        elif self._watchers:
            for agent in self._watchers.pop(backlog.queue, ()):
                self._nudge(agent)

    def best_backlog(
        self, queues: Iterable[str], promised: Backlog | None = None
    ) -> Backlog | None:
        best = None
        for queue in queues:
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
        self._offers[kind].discard(agent)
        self._running[kind] += 1
        return self._leases.reserve(token, agent, kind)

    def end(self, lease: Lease) -> None:
        """The agent's report follows."""
        if lease.backlog is not None:
            self.promise(lease, None)
        self._leases.remove(lease)
        self.set_paused(lease, True)
        if self.quarantine.suspect is not None:
            self.quarantine.notice_end(lease)

    def set_paused(self, lease: Lease, paused: bool) -> None:
        self._running[lease.kind] += lease.paused - paused
        lease.paused = paused
        if paused and lease.kind in self._caps:
            self._dispatch(lease.kind)

    def find(self, kinds: Sequence[str], rules: Sequence[Rule], token: str) -> Lease | None:
        """Reserve an agent: for a critical task, or else of the kind that runs the fewest turns."""
        self.asked_for.update(kinds)
        if rules or self._caps:
            self._caps = {kind: cap for kind, cap in self._caps.items() if kind not in kinds}
            self._caps |= {rule.kind: rule.concurrency for rule in rules if rule.concurrency}
        while any(self._offers.values()) and (offered := list(filter(self._can_start, kinds))):
            kind = min(offered, key=self._standing) if len(offered) > 1 else offered[0]
            if lease := self._take_first(kind, token):
                return lease
        self.notify_idle()
        return None

    def wait(self, kinds: Kinds, call: Call, worker: IdleWorker) -> None:
        if kinds not in self._idle_workers:
            self._idle_workers[kinds] = OrderedDict()
        self._idle_workers[kinds][call] = worker

    def stop_waiting(self, kinds: Kinds, call: Call) -> None:
        if workers := self._idle_workers.get(kinds):
            workers.pop(call, None)
            if not workers:
                del self._idle_workers[kinds]

    def hand_to_idle_worker(self, agent: str, kind: str, queues: Sequence[str]) -> Call | None:
        """Reserve an agent with no detour through the offers, if it has no task to weigh."""
        if not (kinds := self._kinds_waiting_for(kind)) or agent in self._leases.by_agent:
            return None
        if kind in self._caps or self.quarantine.suspect is not None:
            return None
        if self.backlogs and self.best_backlog((agent, *queues)):
            return None
        call, (token, grant) = next(iter(self._idle_workers[kinds].items()))
        self.stop_waiting(kinds, call)
        self._held_up.pop(agent, None)
        grant(call, self.reserve(token, agent, kind))
        return call

    def has_offers(self, kind: str) -> bool:
        return bool(self._offers.get(kind))

    def has_work(self, kinds: Collection[str]) -> bool:
        self._timers.ring_due()
        return (
            self.calendar.is_reading
            or any(self._offers.get(kind) for kind in kinds)
            or any(lease.kind in kinds for lease in self._leases.by_agent.values())
            or any(kind in kinds for kind in (*self._held_up.values(), *self.ending.values()))
        )

    def close(self) -> None:
        """From now on no turn starts."""
        self.closed = True
        self._idle_workers.clear()

    def notify_idle(self) -> None:
        if self.idle_watchers:
            for notice in list(self.idle_watchers.values()):
                notice()

    def _offer_agent(self, agent: str, kind: str, priority: TaskPriority = "medium") -> None:
        if agent not in self._leases.by_agent:
            self._offer(agent, kind, priority)
            self._nudge(agent)

    def _offer(self, offer: Offer, kind: str, priority: TaskPriority) -> None:
        self._offers[kind].add(offer, priority)
        if self._idle_workers:
            self._dispatch(kind)

    def _dispatch(self, kind: str) -> None:
        while self._can_start(kind) and (kinds := self._kinds_waiting_for(kind)):
            call, (token, grant) = next(iter(self._idle_workers[kinds].items()))
            if lease := self._take_first(kind, token):
                self.stop_waiting(kinds, call)
                grant(call, lease)
                self._deliver(call)

    def _can_start(self, kind: str) -> bool:
        if not self._offers.get(kind):
            return False
        return kind not in self._caps or self._running[kind] < self._caps[kind]

    def _kinds_waiting_for(self, kind: str) -> Kinds | None:
        for kinds in self._idle_workers:
            if kind in kinds:
                return kinds
        return None

    def _standing(self, kind: str) -> tuple[float, int]:
        """The lowest goes first."""
        offers = self._offers[kind]
        offer, place = offers.first()
        return self._running[kind] / _SHARES[offers[offer]], place

    def _take_first(self, kind: str, token: str) -> Lease | None:
        offers = self._offers[kind]
        offers.discard(offer := offers.first()[0])
        if isinstance(offer, str):
            return None if offer in self._leases.by_agent else self.reserve(token, offer, kind)
        # With no member free, the queue is offered again by the first who reports.
        if not offer.available or (agent := offer.members.next_free(kind, self._is_free)) is None:
            return None
        lease = self.reserve(token, agent, kind)
        self.promise(lease, offer)
        if offer.available:
            offers.add(offer, offer.priority)
        return lease

    def _is_free(self, agent: str) -> bool:
        return agent not in self._leases.by_agent and agent not in self._held_up
