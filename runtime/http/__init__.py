"""perdure's own HTTP API, and what all routes share: access, limits and error formats.

Has nothing of any other system. May import `llm`, `api` and the layers below them.
"""
