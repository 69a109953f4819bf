"""Reading what is left of a damaged store. Nothing here writes to its files.

May import the backends.
"""
