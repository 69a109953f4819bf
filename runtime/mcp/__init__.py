"""The MCP server: its tool sets, on stdio and over HTTP."""
