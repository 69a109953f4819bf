"""agent-hub's routes and MCP tools, on perdure's pages.

May import `mcp`, `http` and the layers below them.
"""
