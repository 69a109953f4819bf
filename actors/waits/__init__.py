"""Turns that wait: parking and resuming them, and the answers, signals and approvals that end it.

All of it is applied by the agent that waits. May import `core`, `scheduling` and the other kinds
of actor.
"""
