"""LangGraph's checkpoints and long-term store, and the importer of its SQLite files.

May import what `adapters` may.
"""

from perdure.adapters.durable.langgraph import durable
from perdure.adapters.durable.searching import search_memory
from perdure.adapters.langgraph.saver import PerdureSaver
from perdure.adapters.langgraph.store import PerdureStore

__all__ = ["PerdureSaver", "PerdureStore", "durable", "search_memory"]
