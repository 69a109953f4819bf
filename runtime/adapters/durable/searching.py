"""A search of the agent's own past, as a tool that any framework can take."""

from perdure.actors.search.matches import place_of
from perdure.actors.search.texts import snippet_of, text_of
from perdure.api.turns.places import current_turn
from perdure.api.turns.turn import Turn

_MATCH_CHARS_MAX = 1200


async def search_memory(query: str) -> str:
    """Search your memory and all your earlier conversations, and get the best matches.

    Args:
        query: A question, or some keywords.
    """
    return await matches_as_text(current_turn(), query)


async def matches_as_text(turn: Turn, query: str) -> str:
    lines = [
        f"{place_of(match)}: {snippet_of(text_of(match.value), query, _MATCH_CHARS_MAX)}"
        for match in await turn.search(query)
    ]
    return "\n".join(lines) or "Nothing was found."
