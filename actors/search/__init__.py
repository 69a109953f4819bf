"""Searching an agent's memory and logs, outside its actor.

May import `structures` and the layers below it.
"""
