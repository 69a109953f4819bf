"""zpm's tool set."""

from typing import Annotated

from perdure.compat.zpm import (
    assumptions,
    facts,
    mounting,
    questions,
    refactoring,
    snapshots,
    survey,
)
from perdure.compat.zpm.declare import About, tool
from perdure.compat.zpm.memories import Memories
from perdure.mcp.tools import ToolSet


@tool("read-only")
async def echo(memories: Memories, *, message: Annotated[str, About("Any text.")]) -> str:
    """Echo back the input message"""
    return message


TOOLS = ToolSet(
    "zpm",
    (
        *(echo, *facts.TOOLS, *questions.TOOLS, *assumptions.TOOLS),
        *(*snapshots.TOOLS, *mounting.TOOLS, *survey.TOOLS, *refactoring.TOOLS),
    ),
)
