"""The whole API, for blocking code. Errors and records are those of `perdure` itself.

Its handles are derived from those of `api`. May import `opening` and the layers below it.
"""

from perdure.sync.behaviors import Behavior, current_turn
from perdure.sync.handles import Agent, KnowledgeBase, Pages, Runtime, Turn, TurnKnowledgeBase
from perdure.sync.runtime import connect, open_runtime

__all__ = [
    "Agent",
    "Behavior",
    "KnowledgeBase",
    "Pages",
    "Runtime",
    "Turn",
    "TurnKnowledgeBase",
    "connect",
    "current_turn",
    "open_runtime",
]
