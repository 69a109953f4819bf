"""The public records and errors. Importing this gives them the names that they are stored under."""

from perdure.actors.core.records import AgentInfo, Counters, DeadLetter, Message, Skill, Task, Timer
from perdure.actors.history.records import HistoryEntry, Sent, StepEntry
from perdure.actors.kb.records import Belief, Predicate
from perdure.actors.limits import Limit
from perdure.actors.pages.index import Hit
from perdure.actors.pages.records import Entry, Finding, Frontmatter, Page, Purged, Version
from perdure.actors.search.matches import Match
from perdure.actors.streams import StreamEvent
from perdure.actors.waits.records import Approval, Decision, ParkedTurn
from perdure.admin.status import NodeStatus, Status
from perdure.persist.errors import (
    Conflict,
    Deadlock,
    Diverged,
    Error,
    GiveUp,
    Invalid,
    LeaseLost,
    NotAllowed,
    NotFound,
    OutcomeUnknown,
    ProjectFull,
    PrologError,
    QueueFull,
    RetryAfter,
    StoreDamaged,
    StoreLocked,
    StoreTooNew,
    StoreUnavailable,
    TaskFailed,
    TimedOut,
    TooLarge,
    TurnCancelled,
    UnsupportedValue,
)
from perdure.persist.values.hints import Strict
from perdure.public_names import publish
from perdure.terms import Proof, Term, Variable

__all__ = [
    "AgentInfo",
    "Approval",
    "Belief",
    "Conflict",
    "Counters",
    "DeadLetter",
    "Deadlock",
    "Decision",
    "Diverged",
    "Entry",
    "Error",
    "Finding",
    "Frontmatter",
    "GiveUp",
    "HistoryEntry",
    "Hit",
    "Invalid",
    "LeaseLost",
    "Limit",
    "Match",
    "Message",
    "NodeStatus",
    "NotAllowed",
    "NotFound",
    "OutcomeUnknown",
    "Page",
    "ParkedTurn",
    "Predicate",
    "ProjectFull",
    "PrologError",
    "Proof",
    "Purged",
    "QueueFull",
    "RetryAfter",
    "Sent",
    "Skill",
    "Status",
    "StepEntry",
    "StoreDamaged",
    "StoreLocked",
    "StoreTooNew",
    "StoreUnavailable",
    "StreamEvent",
    "Strict",
    "Task",
    "TaskFailed",
    "Term",
    "TimedOut",
    "Timer",
    "TooLarge",
    "TurnCancelled",
    "UnsupportedValue",
    "Variable",
    "Version",
]

# Each module and name under which a record may have been stored.
STORED_NAMES = publish(globals())
