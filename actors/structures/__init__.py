"""What the adapters keep in an agent's memory: batches, chains, lists and checkpoints.

May import the kinds of actor, and `core`.
"""
