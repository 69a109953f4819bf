"""Who is working on which agent. Leases live in memory, so a boot releases them all."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from perdure.actors.core.alarms import Alarms
from perdure.actors.core.limits import Limits
from perdure.actors.core.steps import Step
from perdure.actors.scheduling.backlog import Backlog

SILENT = "the worker stopped renewing its lease"


def overtime(limit_s: float) -> str:
    return f"the turn ran past its time limit of {limit_s:g} s"


@dataclass(frozen=True)
class Rule:
    """How a worker wants the turns of one kind treated. What is left out follows the settings."""

    kind: str
    attempts: int | None = None
    delay: float | None = None
    max_delay: float | None = None
    concurrency: int | None = None


NO_RULE = Rule("")


@dataclass(slots=True, eq=False)
class Lease:
    """It first reserves the agent, and has started once an input was found. Times are trio's."""

    token: str
    agent: str
    kind: str
    length_s: float
    expires: float
    deadline: float = math.inf
    started: bool = False
    rule: Rule = NO_RULE
    # Whether its turn only waits, and so does not count among those that run.
    paused: bool = False
    started_at: float = 0
    # For the history: the steps of the present part, and the outcome of the wait before it.
    saved: dict[str, Step] | None = None
    resumed: object = None
    # How many events its attempt has emitted.
    emitted: int = 0
    # While its clock is stopped, the time that it has left.
    left_s: float | None = None
    # The keys of the input's saved steps.
    steps: set[str] | None = None
    # The queue from which a task is being fetched for it.
    backlog: Backlog | None = None
    # What the turn has been shown, and what others have changed since it started.
    read: set[str] = field(default_factory=set)
    prefetched: tuple[str, ...] = ()
    changed: set[str] = field(default_factory=set)


class Leases:
    def __init__(
        self,
        limits: Limits,
        clock: Callable[[], float],
        alarms: Alarms,
        release: Callable[[Lease, str | None], object],
    ) -> None:
        self.by_agent: dict[str, Lease] = {}
        self.by_token: dict[str, Lease] = {}
        self._limits = limits
        self.clock = clock
        self.alarms = alarms
        self._release = release
        self._watching = False

    def reserve(self, token: str, agent: str, kind: str) -> Lease:
        length_s = self._limits.lease_time
        lease = Lease(token, agent, kind, length_s, self.clock() + length_s)
        self.by_agent[agent] = self.by_token[token] = lease
        if not self._watching:
            self._watch()
        return lease

    def start(self, lease: Lease) -> None:
        now = self.clock()
        lease.started, lease.started_at, lease.expires = True, now, now + lease.length_s
        lease.deadline = now + self._limits.turn_timeout

    def set_stopped(self, lease: Lease, stopped: bool) -> None:
        if stopped and lease.left_s is None:
            lease.left_s, lease.deadline = lease.deadline - self.clock(), math.inf
        elif not stopped and lease.left_s is not None:
            lease.deadline, lease.left_s = self.clock() + lease.left_s, None

    def renew(self, lease: Lease) -> None:
        lease.expires = self.clock() + lease.length_s

    def remove(self, lease: Lease) -> None:
        del self.by_agent[lease.agent], self.by_token[lease.token]

    def is_working(self, agent: str) -> bool:
        lease = self.by_agent.get(agent)
        return lease is not None and lease.started

    def give_back(self, token: str) -> None:
        """End a lease through no fault of its input's."""
        if lease := self.by_token.get(token):
            self._release(lease, None)

    def _watch(self) -> None:
        """One alarm looks at them all, which costs a turn nothing."""
        now, limits = self.clock(), self._limits
        for lease in list(self.by_agent.values()):
            if now >= lease.deadline:
                self._release(lease, overtime(limits.turn_timeout))
            elif now >= lease.expires:
                self._release(lease, SILENT)
        self._watching = bool(self.by_agent)
        if self._watching:
            pause_s = min(1, limits.lease_time / 4, limits.turn_timeout / 4)
            self.alarms.set(self, now + pause_s, self._watch)
