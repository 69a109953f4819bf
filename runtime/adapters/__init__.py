"""Storage for other frameworks. Each module needs the extra of its name, and loads no other.

May import `sync`, `opening` and the layers below them.
"""
