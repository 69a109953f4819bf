"""Storage and durable runs for other frameworks.

Each module needs the extra of its name, and loads no other. May import `api` and the layers below.
"""
