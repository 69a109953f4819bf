"""dal's routes, store files and skill files.

May import `http` and the layers below it.
"""
