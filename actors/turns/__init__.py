"""Turns: how an agent's input is claimed, and then committed or released.

May import `core`, `scheduling` and the other kinds of actor.
"""
