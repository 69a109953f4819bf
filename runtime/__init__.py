"""perdure keeps the state of AI agents alive across restarts, crashes and power cuts.

The names here are the public API. Submodules are internal.
"""

from perdure.actors.records import AgentInfo, Counters, DeadLetter, Message, Skill, Task
from perdure.agent import Agent
from perdure.operating import Status
from perdure.persist.errors import (
    Conflict,
    Error,
    Invalid,
    NotAllowed,
    NotFound,
    OutcomeUnknown,
    QueueFull,
    StoreDamaged,
    StoreLocked,
    StoreTooNew,
    StoreUnavailable,
    TooLarge,
    UnsupportedValue,
)
from perdure.runtime import Runtime, open_runtime

__all__ = [
    "Agent",
    "AgentInfo",
    "Conflict",
    "Counters",
    "DeadLetter",
    "Error",
    "Invalid",
    "Message",
    "NotAllowed",
    "NotFound",
    "OutcomeUnknown",
    "QueueFull",
    "Runtime",
    "Skill",
    "Status",
    "StoreDamaged",
    "StoreLocked",
    "StoreTooNew",
    "StoreUnavailable",
    "Task",
    "TooLarge",
    "UnsupportedValue",
    "open_runtime",
]
