"""The file backend: a JSON snapshot, and a journal of the commits since.

May import `local` and `values`, and no other backend.
"""
