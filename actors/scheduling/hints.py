"""The rows that tell a boot where work waits, so that it need not load any agent or queue."""

import functools
from typing import NamedTuple

from perdure.actors.core.records import TaskPriority
from perdure.persist import keys
from perdure.persist.values import records

AGENTS = "wake/agent/"
QUEUES = "wake/queue/"
# The agents that have nothing to do before a certain time, in the order of those times.
LATER = "wake/at/"


class AgentHint(NamedTuple):
    kind: str
    # When it next has a message or a timer to handle. 0 means already.
    due: float
    retrying: bool


class QueueHint(NamedTuple):
    # The kind of the agent that has the queue's name, if there is one.
    kind: str | None
    joined: bool
    priority: TaskPriority


def key(prefix: str, name: str) -> str:
    return prefix + keys.escape(name)


def later_key(due: float, name: str = "") -> str:
    return f"{LATER}{keys.counter(int(due))}/{keys.escape(name)}"


def key_of_agent(name: str, hint: AgentHint) -> str:
    return later_key(hint.due, name) if hint.due and not hint.retrying else key(AGENTS, name)


@functools.lru_cache(256)
def ready(kind: str) -> AgentHint:
    return AgentHint(kind, 0, False)


@functools.lru_cache(256, typed=True)
def text(hint: AgentHint | QueueHint) -> bytes:
    return records.dump(tuple(hint))
