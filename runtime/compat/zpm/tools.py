"""zpm's tool set."""

from typing import Annotated

from perdure.mcp.tools import ToolSet
from perdure.zpm import assumptions, facts, mounting, questions, refactoring, snapshots, survey
from perdure.zpm.declare import About, tool
from perdure.zpm.memories import Memories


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
