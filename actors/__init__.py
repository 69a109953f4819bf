"""Agents, task queues and the message bus, as actors. Knows no HTTP and no file format.

The loose modules start or survey all actors, but for `topics`, which is one. May import `persist`.
"""
