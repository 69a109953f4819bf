"""Task queues, an agent's own and shared ones, and the operations on tasks.

May import `core`, `scheduling` and the other kinds of actor.
"""
