"""The whole API, for blocking code. Errors and records are those of `perdure` itself."""

from perdure.sync.behaviors import Behavior
from perdure.sync.handles import Agent, KnowledgeBase, Pages, Turn, TurnKnowledgeBase
from perdure.sync.runtime import Runtime, connect, open_runtime

__all__ = [
    "Agent",
    "Behavior",
    "KnowledgeBase",
    "Pages",
    "Runtime",
    "Turn",
    "TurnKnowledgeBase",
    "connect",
    "open_runtime",
]
