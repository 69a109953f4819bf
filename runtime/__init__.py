"""perdure keeps the state of AI agents alive across restarts, crashes and power cuts.

The names here are the public API, with those of `sync`, `llm` and the adapters. Other submodules
are internal. This module may import any of them, and none imports it. It loads them at first use,
so that a command pays only for what it needs.
"""

import sys as _sys
from importlib import import_module as _import_module
from typing import TYPE_CHECKING

if _sys.platform == "win32":
    raise ImportError(
        "perdure runs on Linux and macOS. On Windows, run it in WSL 2 or a container; "
        "Windows programs can reach that over HTTP or MCP."
    )

from perdure.public_names import restore_former_modules as _restore_former_modules

if TYPE_CHECKING:
    from perdure import sync as sync
    from perdure.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name not in __all__ and name != "sync":
            raise AttributeError(f"module 'perdure' has no attribute {name!r}")
        public = _import_module("perdure.public")
        for each in __all__:
            globals().setdefault(each, getattr(public, each))
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "sync"})


# ruff: noqa: F405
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
    "Match",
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

_restore_former_modules(_sys.modules[__name__])
