"""What agents hold, as it is stored and as callers see it.

`V` is the type of the users' values in a record: encoded text inside the runtime, and the values
themselves once a handle has decoded them. Times are Unix seconds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, dataclass_transform

from typing_extensions import TypeVar

V = TypeVar("V", default=Any)
T = TypeVar("T")

# Prose, which may be longer than a name.
Text = Annotated[str, 65_536]
# A task's id, which may hold the name of its queue.
Ref = Annotated[str, 2048]

MessagePriority = Literal["low", "normal", "high", "urgent"]
TaskPriority = Literal["low", "medium", "high", "critical"]
TaskStatus = Literal["pending", "in_progress", "completed", "failed", "cancelled"]
Source = Literal["message", "task", "timer"]
DeadSource = Literal[Source, "letter"]


@dataclass_transform(frozen_default=True, kw_only_default=True)
def _record(cls: type[T]) -> type[T]:
    """Frozen for the type checker only, as an operation is, since every turn builds some."""
    return dataclass(cls, kw_only=True, unsafe_hash=True)


@_record
class Message(Generic[V]):
    id: str
    body: V
    sender: str | None = None
    type: str = "user"
    priority: MessagePriority = "normal"
    in_reply_to: str | None = None
    # The topic that it was published to, or the timer that it is a firing of.
    topic: str | None = None
    timer: str | None = None
    # Whether the result of its turn is kept for the sender.
    awaited: bool = False
    # Whether a reply that is also that result goes to a sender's mailbox all the same.
    keep_reply: bool = False
    # Whether the replies to it go to its stream, since its sender has no inbox.
    streams_replies: bool = False
    sent_at: float
    metadata: V
    # The W3C traceparent of the span that sent it, and any tracestate after a space.
    trace: str | None = None
    # Once it has been attempted: what its saved steps are kept under.
    seed: str | None = None
    # The input of the sender's turn that waits for its result, if one does.
    parent: str | None = None
    # Names the inputs that have led to it, whose totals its spending counts for.
    lineage: str = ""


@_record
class Task(Generic[V]):
    """`ref` is unique and names the queue. `id` equals it, unless the assigner chose one."""

    id: str
    ref: str
    queue: str
    body: V
    priority: TaskPriority = "medium"
    status: TaskStatus = "pending"
    sender: str | None = None
    # Whether the sender is sent a message with the outcome.
    notify: bool = False
    # The agent that took it, and how many attempts have ended.
    agent: str | None = None
    attempts: int = 0
    assigned_at: float
    finished_at: float | None = None
    result: V
    error: str | None = None
    metadata: V
    trace: str | None = None
    seed: str | None = None
    parent: str | None = None
    lineage: str = ""


@dataclass(frozen=True, kw_only=True)
class Timer(Generic[V]):
    name: str
    body: V
    due: float
    every: float | None = None
    cron: str | None = None
    zone: str | None = None


@dataclass(frozen=True, kw_only=True)
class DeadLetter(Generic[V]):
    """Work that was given up, under the id that it had."""

    id: str
    source: DeadSource
    to: str
    body: V
    reason: str
    sender: str | None
    attempts: int
    died_at: float


@dataclass(frozen=True, kw_only=True)
class Skill:
    name: str
    description: Text = ""
    category: str | None = None
    tools: Sequence[str] = ()

    def __post_init__(self) -> None:
        # So that a skill equals itself after a restart, whatever sequence it was given.
        if isinstance(self.tools, list):
            object.__setattr__(self, "tools", tuple(self.tools))


@dataclass(frozen=True, kw_only=True)
class Profile(Generic[V]):
    """The part of an agent that seldom changes."""

    name: str
    kind: str
    label: str
    role: str = ""
    skills: tuple[str, ...] = ()
    status: str = "idle"
    state_version: int = 1
    # The shared queues that it has joined, and the topics that it subscribes to.
    queues: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    created_at: float
    metadata: V


@dataclass(kw_only=True)
class Counters:
    messages_sent: int = 0
    messages_received: int = 0
    tasks_assigned: int = 0
    tasks_completed: int = 0
    tasks_failed: int = 0
    coordination_events: int = 0
    learning_sessions: int = 0
    status_changes: int = 0


@dataclass(frozen=True, kw_only=True)
class AgentInfo(Profile[V], Generic[V]):
    last_active: float
    messages_waiting: int
    tasks_waiting: int
    evicted: int
    dropped: int
    counters: Counters
