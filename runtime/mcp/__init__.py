"""The MCP server, on stdio and over HTTP, and how a tool set is declared.

Other systems' tools are in `compat`. May import `http` and the layers below it.
"""
