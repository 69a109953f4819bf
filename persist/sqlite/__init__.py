"""The SQLite backend.

May import `local`, `values`, and `file` for the snapshot that a store is converted from.
"""
