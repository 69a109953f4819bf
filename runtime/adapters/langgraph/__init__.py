"""LangGraph's checkpoints and long-term store."""
