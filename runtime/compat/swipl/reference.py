"""The tools and resources that describe the server."""

from collections.abc import Callable
from importlib import metadata
from typing import Annotated, Any

from pydantic import Field

from perdure.compat.swipl import clauses, explaining, files, queries
from perdure.compat.swipl.calls import TEXT_CHARS_MAX, Call, Refusal, indented, tool
from perdure.compat.swipl.guide import LIBRARIES, SECTIONS
from perdure.compat.swipl.prompts import PROMPTS
from perdure.mcp.tools import Connection, Reply, Resource

_TOPICS: list[Any] = ["all", *SECTIONS]
Topic = Annotated[str, Field(description="What about", json_schema_extra={"enum": _TOPICS})]

# The neck of a rule.
_LOGO = """\
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 64 64" role="img">
  <title>perdure</title>
  <rect width="64" height="64" rx="12" fill="#27403b"/>
  <g fill="#f2e8cf">
    <circle cx="19" cy="23" r="5"/>
    <circle cx="19" cy="41" r="5"/>
    <rect x="30" y="28" width="22" height="8" rx="4"/>
  </g>
</svg>
"""


@tool("read-only")
async def help(call: Call, topic: Topic = "all") -> Reply:
    """Read how to use these tools."""
    if topic not in _TOPICS:
        raise Refusal(f"The topics are {', '.join(_TOPICS)}", error_code="invalid_arguments")
    sections = SECTIONS if topic == "all" else {topic: SECTIONS[topic]}
    structured = {"type": "help", "sections": [*sections], "contentBySection": sections}
    return Reply([_guide(sections)], structured=structured)


@tool("read-only")
async def license(call: Call) -> Reply:
    """Read this server's licence."""
    text = _licence()
    return Reply([text], structured={"type": "license", "text": text, "filename": "LICENSE"})


@tool("read-only")
async def capabilities(call: Call) -> Reply:
    """Get the tools, prompts, libraries and limits as JSON."""
    found = _capabilities()
    return Reply([indented(found)], structured=found)


def _guide(sections: dict[str, str]) -> str:
    return "\n\n".join(
        f"## {topic.replace('_', ' ').capitalize()}\n{text}" for topic, text in sections.items()
    )


def _licence() -> str:
    # In a checkout, the first may be the build's egg-info, which has no copy.
    texts = (each.read_text("licenses/LICENSE") for each in metadata.distributions(name="perdure"))
    return next(filter(None, texts), "MIT License")


def _capabilities() -> dict[str, Any]:
    groups = {
        "core": (*TOOLS, *explaining.TOOLS),
        "knowledge_base": (*files.TOOLS, *clauses.TOOLS),
        "query": queries.TOOLS,
    }
    return {
        "server": {"name": "perdure", "version": metadata.version("perdure")},
        "branding": {"logo": {"uri": "reference://logo", "mimeType": "image/svg+xml"}},
        "modes": ["standard", "engine"],
        "predicates": {"standard_prolog": "the built-ins with no side effects", "unknown": "fail"},
        "tools": {group: [each.name for each in tools] for group, tools in groups.items()},
        "prompts": [each.name for each in PROMPTS],
        "security": {
            "file_access": "only the folders of roots_list, with links resolved",
            "refused": ["files", "processes", "the network", "assert and retract in a goal"],
            "query_characters_max": TEXT_CHARS_MAX,
        },
        "available_libraries": [*LIBRARIES],
        "state_model": {
            "knowledge_base": "kept across restarts, and shared by all clients of the store",
            "queries": f"one open for each connection, or up to {queries.OPEN_MAX} with names",
        },
    }


def _fixed(name: str, description: str, mime_type: str, write: Callable[[], str]) -> Resource:
    async def read(connection: Connection) -> str:
        return write()

    return Resource(f"reference://{name}", name, description, mime_type, read)


TOOLS = help, license, capabilities

RESOURCES = (
    _fixed("help", "How to use the tools", "text/plain", lambda: _guide(SECTIONS)),
    _fixed("license", "The server's licence", "text/plain", _licence),
    _fixed(
        "capabilities",
        "The tools, prompts, libraries and limits",
        "application/json",
        lambda: indented(_capabilities()),
    ),
    _fixed("logo", "The server's logo", "image/svg+xml", lambda: _LOGO),
)
