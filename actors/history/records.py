"""An entry of the history, as it is stored and as callers see it."""

from dataclasses import dataclass, field
from typing import Generic, Literal

from perdure.actors.core.records import Source, V
from perdure.actors.core.steps import Step
from perdure.actors.waits.records import WaitOutcome
from perdure.persist.values.records import NULL, Encoded

EntrySource = Literal[Source, "call"]
EntryOutcome = Literal["committed", "waiting", "failed"]
Amounts = dict[str, float]


@dataclass(frozen=True)
class Sent:
    """`to` is an agent, a queue or a topic. The body is in the entry of its receiver."""

    kind: Literal["message", "publication", "task", "signal"]
    to: str
    # A signal has its name here.
    id: str


@dataclass(frozen=True)
class StepEntry(Generic[V]):
    """A `once`, or a wait. One that has not ended has the status `waiting`."""

    name: str
    # "once", or the kind of a wait.
    kind: str
    status: str
    outcome: V
    duration: float | None


@dataclass(frozen=True, kw_only=True)
class HistoryEntry(Generic[V]):
    """One attempt at a part of a turn, or one write from outside."""

    seq: int
    at: float
    agent: str
    source: EntrySource
    input_id: str | None
    sender: str | None
    body: V
    attempt: int
    version: int
    duration: float
    outcome: EntryOutcome
    changed: dict[str, V]
    forgotten: list[str]
    # By log.
    appended: dict[str, list[V]]
    sent: list[Sent]
    steps: list[StepEntry[V]]
    spent: Amounts
    result: V
    error: str | None
    traceback: str | None
    # What the changed and forgotten keys held before, if anything.
    previous: dict[str, V] = field(default_factory=dict)
    timer: str | None = None
    in_reply_to: str | None = None
    # Whether a key that it changed was purged since, and with that its body, steps and result.
    erased: bool = False


@dataclass(kw_only=True)
class Stored:
    """It holds what its change replaced, and so a large value is kept once, in memory or here.

    Rows are named by their keys after the agent's prefix.
    """

    at: float
    source: EntrySource = "call"
    outcome: EntryOutcome = "committed"
    version: int = 1
    # Each changed row's former text, or none if it was absent.
    was: dict[str, list[Encoded]] = field(default_factory=dict)
    # The new texts that are small, the rows that it deleted, and those that it wrote as they were.
    now: dict[str, Encoded] = field(default_factory=dict)
    gone: list[str] = field(default_factory=list)
    same: list[str] = field(default_factory=list)
    # The rows whose former text was erased.
    erased: list[str] = field(default_factory=list)
    was_version: int | None = None
    rewound_to: int | None = None
    input_id: str | None = None
    # The task's ref, if its id is another.
    ref: str | None = None
    sender: str | None = None
    body: Encoded = NULL
    # Where a large body is instead: in a row after this change, or "" for with the input's end.
    body_in: str | None = None
    result: Encoded = NULL
    result_in: str | None = None
    metadata: Encoded = NULL
    type: str = "user"
    in_reply_to: str | None = None
    topic: str | None = None
    timer: str | None = None
    attempt: int = 1
    duration: float = 0
    seed: str = ""
    began: float = 0
    part: int = 0
    sent: list[tuple[Literal["message", "publication", "task", "signal"], str, str]] = field(
        default_factory=list
    )
    # By identity.
    steps: dict[str, Step] = field(default_factory=dict)
    # The wait that its part follows, and the kind and name of the one that it ends in.
    resumed: WaitOutcome | None = None
    waits: tuple[str, str] | None = None
    spent: Amounts = field(default_factory=dict)
    error: str | None = None
    traceback: str | None = None
    is_scrubbed: bool = False
