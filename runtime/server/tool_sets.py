"""The tool sets by name. Each is imported only if it is chosen."""

from collections.abc import Sequence
from importlib import import_module

from perdure.mcp.tools import ToolSet

_MODULES = {
    "agents": "perdure.mcp.agents",
    "pages": "perdure.compat.agent_hub.tools",
    "zpm": "perdure.compat.zpm.tools",
    "swipl": "perdure.compat.swipl",
}


def load_tool_sets(names: Sequence[str]) -> list[ToolSet]:
    return [import_module(_MODULES[name]).TOOLS for name in names]


def server_name(names: Sequence[str]) -> str:
    """zpm's scripts look for its name."""
    return "zpm" if list(names) == ["zpm"] else "perdure"
