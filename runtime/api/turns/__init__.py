"""The caller's side of a turn: its handle, the behaviors, and the workers that run them.

May import what `api` may.
"""
