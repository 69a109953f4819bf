"""An MCP server over stdio, which notes each call in the file that it is given."""

import sys

from mcp.server import MCPServer

server = MCPServer("shop")


def note(call):
    with open(sys.argv[1], "a") as file:
        print(call, file=file)


@server.tool()
def stock(item: str) -> str:
    """Count an item."""
    note(f"stock {item}")
    return f"3 of {item}"


@server.tool()
def order(item: str) -> str:
    """Order an item."""
    note(f"order {item}")
    return f"ordered {item}"


if __name__ == "__main__":
    server.run()
