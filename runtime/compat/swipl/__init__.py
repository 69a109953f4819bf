"""The tools, resources and prompts of swipl-mcp-server, on the knowledge base `default`.

May import `mcp` and the layers below it.
"""

from perdure.compat.swipl import clauses, explaining, files, queries, reference
from perdure.compat.swipl.prompts import PROMPTS
from perdure.mcp.tools import ToolSet

__all__ = ["TOOLS"]

TOOLS = ToolSet(
    "swipl",
    tools=(*files.TOOLS, *clauses.TOOLS, *queries.TOOLS, *reference.TOOLS, *explaining.TOOLS),
    resources=(*clauses.RESOURCES, *reference.RESOURCES),
    prompts=PROMPTS,
)
