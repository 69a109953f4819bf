"""Agents, task queues and the message bus, as actors. Knows no HTTP and no file format."""
