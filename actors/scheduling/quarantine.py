"""Finds the input that crashes the process, so that only the guilty one becomes a dead letter.

Suspects run one at a time. One whose next crash would be its last runs with no other turn beside
it, since those may be new and guilty. The others wait for that only so long, and a crash after
that proves nothing: the suspect gets another attempt, and twice the time.
"""

from collections.abc import Callable
from functools import partial

from perdure.actors.scheduling.leases import Lease, Leases

_ISOLATION_S = 10


class Quarantine:
    def __init__(
        self,
        leases: Leases,
        offer: Callable[[str, str], object],
        end_isolation: Callable[[str], object],
    ) -> None:
        self.suspect: str | None = None
        self.isolating = False
        # The agents that take no turn meanwhile, with their kinds.
        self.detained: dict[str, str] = {}
        self._leases = leases
        self._offer = offer
        self._end_isolation = end_isolation

    def admit(self, agent: str, kind: str, isolation: int | None) -> bool:
        """`isolation` counts the times that it was to run alone before. None if it is not to."""
        if self.suspect is None:
            self.suspect, self.isolating = agent, isolation is not None
            if isolation is not None:
                ends = self._leases.clock() + _ISOLATION_S * 2 ** min(isolation, 20)
                self._leases.alarms.set(self, ends, partial(self._end_isolation, agent))
        if self.suspect == agent and not (self.isolating and self._any_turn_runs()):
            return True
        self.detained[agent] = kind
        return False

    def lets_run(self, agent: str, kind: str) -> bool:
        """For any agent, while a suspect is isolated."""
        if agent != self.suspect:
            self.detained[agent] = kind
        return agent == self.suspect

    def notice_end(self, lease: Lease) -> None:
        if self.suspect is None:
            return
        if self.suspect not in self.detained:
            if lease.agent == self.suspect:
                self.clear(lease.agent)
        elif lease.started and not self._any_turn_runs():
            self._offer(self.suspect, self.detained.pop(self.suspect))

    def clear(self, agent: str) -> None:
        self.detained.pop(agent, None)
        if agent == self.suspect:
            self.suspect = None
            self.open_up()

    def open_up(self) -> None:
        self._leases.alarms.clear(self)
        self.isolating, detained, self.detained = False, self.detained, {}
        for agent, kind in detained.items():
            self._offer(agent, kind)

    def _any_turn_runs(self) -> bool:
        return any(lease.started for lease in self._leases.by_agent.values())
