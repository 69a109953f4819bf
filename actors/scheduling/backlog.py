"""What the scheduler knows of a task queue that is not empty."""

import itertools
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import get_args

from perdure.actors.core.records import TaskPriority

_RANKS = {priority: -rank for rank, priority in enumerate(get_args(TaskPriority))}
_stamps = itertools.count(1)


class Members:
    """The agents that take a queue's tasks: this node's by kind, and the others with theirs."""

    def __init__(self, is_here: Callable[[str], bool] = lambda agent: True) -> None:
        self._is_here = is_here
        self.elsewhere: dict[str, str] = {}
        # New whenever `elsewhere` changes.
        self.stamp = 0
        self.by_kind: dict[str, OrderedDict[str, None]] = {}
        # The kinds of which none was free. It spares a search for each task that joins a backlog.
        self.all_busy: set[str] = set()

    def add(self, agent: str, kind: str) -> None:
        if not self._is_here(agent):
            self.elsewhere[agent], self.stamp = kind, next(_stamps)
        elif agent not in self.by_kind.get(kind, ()):
            self.discard(agent)
            self.all_busy.discard(kind)
            self.by_kind.setdefault(kind, OrderedDict())[agent] = None

    def discard(self, agent: str) -> None:
        if self.elsewhere.pop(agent, None) is not None:
            self.stamp = next(_stamps)
        for names in self.by_kind.values():
            names.pop(agent, None)

    def next_free(self, kind: str, is_free: Callable[[str], bool]) -> str | None:
        """They take turns, so the one who has waited longest is asked first."""
        if kind in self.all_busy:
            return None
        names = self.by_kind.get(kind) or OrderedDict()
        for _ in range(len(names)):
            name = next(iter(names))
            names.move_to_end(name)
            if is_free(name):
                return name
        self.all_busy.add(kind)
        return None


@dataclass(eq=False)
class Backlog:
    queue: str
    members: Members = field(default_factory=Members)
    waiting: int = 0
    # How many of them agents are already on their way to fetch.
    promised: int = 0
    # Of the task that goes next.
    priority: TaskPriority = "medium"
    since: float = 0
    # From a boot until the queue is loaded, `since` is not known.
    guessed: bool = False

    @property
    def available(self) -> bool:
        return self.waiting > self.promised

    @property
    def urgency(self) -> tuple[int, float]:
        """The lowest goes first."""
        return _RANKS[self.priority], self.since
