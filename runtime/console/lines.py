"""Texts line by line: how two differ, and what a browser's textarea did to one."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from itertools import islice

DIFF_ROWS = 1000

_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")

# Its kind (same, removed, added or gap), its numbers in the old and the new text, and its text.
Row = tuple[str, int | None, int | None, str]


def _as_typed(line: str) -> str:
    # HTML cannot hold a NUL, and a browser puts this in its place.
    return line.rstrip("\r\n").replace("\0", "\ufffd")


def _end_of(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def with_line_ends_of(original: str, typed: str) -> str:
    """A line that is unchanged gets its own end back, and any other the commonest."""
    lines: defaultdict[str, deque[str]] = defaultdict(deque)
    ends = Counter({"\n": 0})
    for line in _LINE.findall(original):
        lines[_as_typed(line)].append(line)
        if end := _end_of(line):
            ends[end] += 1
    usual, restored = ends.most_common(1)[0][0], []
    for line in _LINE.findall(typed):
        text = line.rstrip("\r\n")
        known = same.popleft() if (same := lines.get(text)) else text
        restored.append(known.rstrip("\r\n") + (_end_of(line) and (_end_of(known) or usual)))
    return "".join(restored)


def _anchors(before: list[str], after: list[str]) -> list[tuple[int, int]]:
    """The places of the most lines that each text has once, and both in the same order."""
    in_before, in_after = Counter(before), Counter(after)
    places = {line: n for n, line in enumerate(after) if in_before[line] == in_after[line] == 1}
    # For each length, the last pair of the run of that length which ends soonest.
    ends: list[tuple[int, int]] = []
    previous: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in ((n, places[line]) for n, line in enumerate(before) if line in places):
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        previous[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    run = ends[-1:]
    while run and (earlier := previous[run[-1]]):
        run.append(earlier)
    return run[::-1]


class _Patience(SequenceMatcher[str]):
    """difflib is quadratic in the number of edits, so it gets only what lies between anchors."""

    def __init__(self, before: list[str], after: list[str]) -> None:
        super().__init__()
        self._before, self._after = before, after

    def _matches(self) -> Iterator[Match]:
        old = new = 0
        for old_end, new_end in [*_anchors(self._before, self._after), (None, None)]:
            between = SequenceMatcher(None, self._before[old:old_end], self._after[new:new_end])
            for match in between.get_matching_blocks()[:-1]:
                yield Match(old + match.a, new + match.b, match.size)
            if old_end is not None and new_end is not None:
                yield Match(old_end, new_end, 1)
                old, new = old_end + 1, new_end + 1

    def get_matching_blocks(self) -> list[Match]:
        blocks = [Match(0, 0, 0)]
        for match in self._matches():
            old, new, size = blocks[-1]
            if (old + size, new + size) == (match.a, match.b):
                blocks[-1] = Match(old, new, size + match.size)
            else:
                blocks.append(match)
        return [*blocks, Match(len(self._before), len(self._after), 0)]


def _rows(before: list[str], after: list[str]) -> Iterator[Row]:
    for index, group in enumerate(_Patience(before, after).get_grouped_opcodes()):
        if index:
            yield "gap", None, None, ""
        for change, start, end, new_start, new_end in group:
            if change == "equal":
                shift = new_start - start
                yield from (("same", n + 1, n + 1 + shift, before[n]) for n in range(start, end))
            else:
                yield from (("removed", n + 1, None, before[n]) for n in range(start, end))
                yield from (("added", None, n + 1, after[n]) for n in range(new_start, new_end))


def diff(old: str, new: str, offset: int = 0) -> list[Row]:
    """The lines that differ, with three on either side. A row past `DIFF_ROWS` means more."""
    rows = _rows(_LINE.findall(old), _LINE.findall(new))
    return list(islice(rows, offset, offset + DIFF_ROWS + 1))
