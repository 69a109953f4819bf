"""The values that can still be read in a damaged JSON document, each whole or not at all.

Both perdure and dal indent by two spaces, and an editor may make those four or a tab. After a bad
stretch the reading goes on at the next line of the same depth. A document in another layout is
read up to its first fault.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

# The names that lead to a value. None is an item of a list, or a name that cannot be read.
Trail = tuple[str | None, ...]

_NAME = re.compile(r'("(?:[^"\\\n]|\\.)*+")\s*:\s*')
_BETWEEN = re.compile(r"[\s,\]}]*+", re.ASCII)
# A number that garbage follows may have lost digits.
_ENDED = re.compile(r'(?<=["\]}])|\s*[,\]}\n]', re.ASCII)
_OTHER_INDENT = re.compile(r'[^\n]{0,5}\n( {4}|\t)"')
_DECODER = json.JSONDecoder(parse_int=str)


class Fragment(NamedTuple):
    trail: Trail
    offset: int
    text: bytes
    readable: bool


def fragments_of(data: bytes, is_whole: Callable[[Trail], bool]) -> Iterator[Fragment]:
    """In the document's order. Values are taken apart until `is_whole` says so of their trail."""
    # In Latin-1 every byte is a character, so offsets agree and no byte is an error.
    text = data.decode("latin-1")
    other = _OTHER_INDENT.match(text)
    indent = other[1] if other else "  "
    is_indented = bool(other) or not re.match(r"[^\n]{0,5}\n {3}", text)

    def members(at: int, end: int, above: Trail) -> Iterator[Fragment]:
        sibling = re.compile(rf"\n{indent * (len(above) + 1)}(?=[^\s\]}}])")
        while (at := _past(_BETWEEN, text, at, end)) < end:
            # After a stray bracket or a cut, a line may belong to something further in.
            is_deeper = is_indented and text.endswith(indent * (len(above) + 2), 0, at)
            is_deeper = is_deeper and not is_whole((*above, None))
            named = None if is_deeper else _NAME.match(text, at, end)
            trail, start = (*above, _name_of(named)), named.end() if named else at
            if not (after := None if is_deeper else _end_of_value(text, start, end)):
                following = sibling.search(text, at, end)
                stop = following.start() if following else end
            else:
                stop = after
            opens = not is_deeper and text.startswith(("{", "["), start)
            if after and (is_whole(trail) or not opens):
                yield Fragment(trail, start, data[start:stop], True)
            elif is_whole(trail):
                yield Fragment(trail, at, data[at:stop], False)
            elif opens:
                yield from members(start + 1, stop, trail)
            else:
                # Its opening is gone, but the lines inside it may be there.
                yield from members(at, stop, trail)
            at = stop

    opening = re.match(r"(?:\xef\xbb\xbf)?\s*\{", text)
    return members(opening.end() if opening else 0, len(text), ())


def _past(pattern: re.Pattern[str], text: str, at: int, end: int) -> int:
    found = pattern.match(text, at, end)
    return found.end() if found else at


def _name_of(named: re.Match[str] | None) -> str | None:
    try:
        name: str | None = named and json.loads(named[1].encode("latin-1").decode())
        return name and name.encode().decode()
    except ValueError:
        return None


def _end_of_value(text: str, start: int, end: int) -> int | None:
    try:
        _, after = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return None
    return after if after <= end and _ENDED.match(text, after) else None
