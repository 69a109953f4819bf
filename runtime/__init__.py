"""perdure keeps the state of AI agents alive across restarts, crashes and power cuts.

The names here are the public API, with those of `sync`, `llm` and the adapters. Other submodules
are internal. This module may import any of them, and none imports it.
"""

import sys as _sys

if _sys.platform == "win32":
    raise ImportError(
        "perdure runs on Linux and macOS. On Windows, run it in WSL 2 or a container; "
        "Windows programs can reach that over HTTP or MCP."
    )

from perdure import sync as sync
from perdure.actors.core.records import AgentInfo, Counters, DeadLetter, Message, Skill, Task, Timer
from perdure.actors.history.records import HistoryEntry, Sent, StepEntry
from perdure.actors.kb.records import Belief, Predicate
from perdure.actors.limits import Limit
from perdure.actors.pages.index import Hit
from perdure.actors.pages.records import Entry, Finding, Frontmatter, Page, Purged, Version
from perdure.actors.streams import StreamEvent
from perdure.actors.waits.records import Approval, Decision, ParkedTurn
from perdure.admin.status import NodeStatus, Status
from perdure.api.agent import Agent
from perdure.api.kb import KnowledgeBase
from perdure.api.pages import Pages
from perdure.api.runtime import Runtime
from perdure.api.turns.behaviors import Behavior, Retry
from perdure.api.turns.kb import TurnKnowledgeBase
from perdure.api.turns.limiting import Slot
from perdure.api.turns.places import current_turn
from perdure.api.turns.turn import Turn
from perdure.opening.connecting import connect
from perdure.opening.runtime import open_runtime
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
from perdure.public_names import publish as _publish
from perdure.terms import Proof, Term, Variable

__all__ = [
    "Agent",
    "AgentInfo",
    "Approval",
    "Behavior",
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
    "KnowledgeBase",
    "LeaseLost",
    "Limit",
    "Message",
    "NodeStatus",
    "NotAllowed",
    "NotFound",
    "OutcomeUnknown",
    "Page",
    "Pages",
    "ParkedTurn",
    "Predicate",
    "ProjectFull",
    "PrologError",
    "Proof",
    "Purged",
    "QueueFull",
    "Retry",
    "RetryAfter",
    "Runtime",
    "Sent",
    "Skill",
    "Slot",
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
    "Turn",
    "TurnCancelled",
    "TurnKnowledgeBase",
    "UnsupportedValue",
    "Variable",
    "Version",
    "connect",
    "current_turn",
    "open_runtime",
]

_publish(_sys.modules[__name__], __all__)
