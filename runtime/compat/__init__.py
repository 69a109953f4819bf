"""One folder for each system that perdure stands in for: its routes, tools and files.

These do not import each other. Each may import `mcp`, `http` and the layers below them.
"""
