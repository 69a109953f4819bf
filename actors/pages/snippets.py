"""From a piece of a page's source, with its matches marked, to a line of plain text."""

import re
from collections.abc import Sequence

from perdure.actors.indexes.words import END, START
from perdure.actors.pages.markdown import plain_text

Marks = Sequence[tuple[int, int]]

_LINE_REST_CHARS = 500
_BEFORE_CHARS = 80
_CHARS = 240
_MATCH = re.compile(f"{START}([^{START}{END}]*){END}")


def _bare(text: str) -> str:
    return text.replace(START, "").replace(END, "")


def unmark(text: str) -> tuple[str, Marks]:
    """The text, and where each match starts and ends in it."""
    plain, marks = "", []
    for index, piece in enumerate(_MATCH.split(text.replace(END + START, ""))):
        if index % 2:
            marks.append((len(plain), len(plain) + len(piece)))
        plain += _bare(piece)
    return plain, tuple(marks)


def snippet(piece: str, source: str) -> str:
    """The piece is parsed with the rest of its lines, since half a link is not a link."""
    before, _, after = source.partition(_bare(piece) or END)
    lead = before[-_LINE_REST_CHARS:].rpartition("\n")[2] if piece else ""
    rest = after[:_LINE_REST_CHARS].partition("\n")[0]
    text = plain_text((lead + piece + rest).lstrip())
    first = text.find(START)
    if (start := max(0, first - _BEFORE_CHARS)) > 0:
        start = text.find(" ", start, first) + 1 or start
    if (end := start + _CHARS) < len(text) and (space := text.rfind(" ", end - 30, end)) > 0:
        end = space
    shown = text[start:end] + END * (text.rfind(START, 0, end) > text.rfind(END, 0, end))
    has_earlier = start > 0 or bool(before[: len(before) - len(lead)].strip())
    has_later = end < len(text) or bool(after[len(rest) :].strip())
    return "…" * has_earlier + shown + "…" * has_later
