"""How an operation reaches its actor: from this trio run, another thread, or over HTTP.

May import `admin`, `engine` and the loose modules.
"""
