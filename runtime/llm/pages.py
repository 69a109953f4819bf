"""The model's tools for pages. Other agents edit them too, so these act at once, not at commit."""

from typing import Any

from perdure.actors.core.checks import check_name
from perdure.api.turns.turn import Turn
from perdure.persist.errors import Conflict, Invalid

_PROJECT = "default"
# It leaves room for the lines around it in a tool's result.
_PART_CHARS = 15_000
_HITS = 10


async def read_page(turn: Turn, path: Any, offset: Any = 0, project: Any = _PROJECT) -> str:
    page = await turn.pages(project).get(path)
    return part_of(f"{page.path}, version {page.version}", page.content, offset)


def part_of(head: str, text: str, offset: Any) -> str:
    """A model that took a part for the whole would write a page back without the rest."""
    if not (str(offset).isdecimal() and len(str(offset)) < 10):
        raise Invalid("offset must be a whole number")
    if (end := int(offset) + _PART_CHARS) < len(text):
        head += f". This is only a part: read on with offset {end}"
    return f"{head}\n\n{text[int(offset) : end]}"


async def write_page(
    turn: Turn,
    path: Any,
    content: Any,
    if_version: Any = None,
    project: Any = _PROJECT,
    *,
    call_key: str,
) -> str:
    try:
        page = await turn.pages(project).put(
            path, content, actor=turn.agent_name, if_version=if_version, idempotency_key=call_key
        )
    except Conflict as error:
        return f"Error: {error}. Nothing was written. Read the page, and make your change to that."
    return f"Wrote {page.path}, version {page.version}"


async def search_pages(turn: Turn, query: Any, project: Any = _PROJECT) -> str:
    check_name(project, "project")
    hits = await turn.pages(project).search(query, limit=_HITS)
    lines = [f"{hit.path} ({hit.title}): {' '.join(hit.snippet.split())}" for hit in hits]
    return "\n".join(lines) or "No page has all of those words."
