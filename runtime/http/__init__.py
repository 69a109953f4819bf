"""The HTTP server, and the link that reaches one."""
