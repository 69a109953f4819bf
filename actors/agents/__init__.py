"""An agent's state, and the operations on its profile, memory, inbox and timers.

May import `core`, `scheduling` and the other kinds of actor.
"""
