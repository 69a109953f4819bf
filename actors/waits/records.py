"""What a wait is, as a worker asks for it, as it is stored, and as callers see it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal

from perdure.actors.core.records import Ref, Text, V
from perdure.persist.values.records import NULL, Encoded, Opaque

WaitKind = Literal["sleep", "ask", "result", "gather", "first", "signal", "approval"]
WaitStatus = Literal["ended", "timed_out", "deadlock", "cancelled"]

APPROVALS_TOPIC = "perdure.approvals"


@dataclass(frozen=True, kw_only=True)
class NewWait:
    kind: WaitKind
    name: Text
    # The agent that is asked, or the signal's name.
    target: str | None = None
    # The ids of the message or the tasks whose outcomes it waits for.
    children: Sequence[Ref] = ()
    # Whether it goes on past a child's failure.
    patient: bool = False
    request: Encoded = NULL
    timeout: float | None = None
    until: float | None = None
    hold: bool = False
    # Of the behavior under which the turn began.
    version: int = 1
    # What the worker needs in order to go through this part again. None if it only waits afresh.
    notes: Opaque | None = None


@dataclass(frozen=True)
class Outcome:
    """Of a message or a task."""

    result: Encoded = NULL
    error: str | None = None


@dataclass(frozen=True)
class WaitOutcome:
    status: WaitStatus
    at: float
    # A signal's value, or a decision.
    value: Encoded = NULL
    # Of the children that had finished, by id. The one that ended the wait comes first.
    children: dict[str, Outcome] = field(default_factory=dict)
    # Of the wait.
    kind: str = ""
    name: str = ""
    since: float = 0


@dataclass(frozen=True)
class FinishedPart:
    notes: Opaque
    # None if its wait is to be made afresh.
    outcome: WaitOutcome | None


@dataclass(frozen=True, kw_only=True)
class ParkedTurn:
    """What a turn waits for. `id` is that of its input, and `version` its behavior's at first."""

    agent: str
    id: str
    kind: WaitKind
    name: str
    # The agent that was asked, the signal's name, the approval's id, or the task's if it is one.
    target: str | None
    since: float
    until: float | None
    hold: bool
    version: int


@dataclass(frozen=True, kw_only=True)
class Approval(Generic[V]):
    id: str
    agent: str
    request: V
    asked_at: float
    expires_at: float | None


@dataclass(frozen=True)
class Decision(Generic[V]):
    approved: bool
    by: str | None = None
    note: str = ""
    value: V = None  # type: ignore[assignment]
    expired: bool = False
