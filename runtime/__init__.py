"""perdure keeps the state of AI agents alive across restarts, crashes and power cuts.

The names here are the public API, with those of `sync`, `llm` and the adapters. Other submodules
are internal.
"""

from perdure import sync as sync
from perdure.actors.kb.records import Belief, Predicate
from perdure.actors.pages.index import Hit
from perdure.actors.pages.records import Entry, Finding, Frontmatter, Page, Purged, Version
from perdure.actors.records import AgentInfo, Counters, DeadLetter, Message, Skill, Task, Timer
from perdure.agent import Agent
from perdure.behaviors import Behavior
from perdure.connecting import connect
from perdure.kb import KnowledgeBase
from perdure.operating import Status
from perdure.pages import Pages
from perdure.persist.errors import (
    Conflict,
    Error,
    Invalid,
    LeaseLost,
    NotAllowed,
    NotFound,
    OutcomeUnknown,
    ProjectFull,
    PrologError,
    QueueFull,
    StoreDamaged,
    StoreLocked,
    StoreTooNew,
    StoreUnavailable,
    TaskFailed,
    TimedOut,
    TooLarge,
    UnsupportedValue,
)
from perdure.runtime import Runtime, open_runtime
from perdure.terms import Proof, Term, Variable
from perdure.turn import Turn
from perdure.turn_kb import TurnKnowledgeBase

__all__ = [
    "Agent",
    "AgentInfo",
    "Behavior",
    "Belief",
    "Conflict",
    "Counters",
    "DeadLetter",
    "Entry",
    "Error",
    "Finding",
    "Frontmatter",
    "Hit",
    "Invalid",
    "KnowledgeBase",
    "LeaseLost",
    "Message",
    "NotAllowed",
    "NotFound",
    "OutcomeUnknown",
    "Page",
    "Pages",
    "Predicate",
    "ProjectFull",
    "PrologError",
    "Proof",
    "Purged",
    "QueueFull",
    "Runtime",
    "Skill",
    "Status",
    "StoreDamaged",
    "StoreLocked",
    "StoreTooNew",
    "StoreUnavailable",
    "Task",
    "TaskFailed",
    "Term",
    "TimedOut",
    "Timer",
    "TooLarge",
    "Turn",
    "TurnKnowledgeBase",
    "UnsupportedValue",
    "Variable",
    "Version",
    "connect",
    "open_runtime",
]
