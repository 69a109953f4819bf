"""What the backends on a disk share: the disk itself, the lock, and the files' names.

May import `values` and the loose modules below it, and no backend.
"""
