"""The model-backed agent. Importing this package does not need the `llm` extra.

May import `adapters` and the layers below it.
"""

from perdure.llm.behavior import model_agent
from perdure.llm.config import is_configured

__all__ = ["is_configured", "model_agent"]
