"""Replaying journals past their damage."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from perdure.persist.errors import StoreDamaged
from perdure.persist.file.journal import Frame, Journal, Tip, find_frames
from perdure.persist.salvage.findings import Findings, is_row, key_from

_DELETED = re.compile(rb'"delete":(\[[^\t]*?\]),"put":\{')
_PUT = re.compile(rb'\t"([^"\t]*/[^"\t]*)":([^\t]*?)(?:,(?=\t")|\}\}\n|(?=\t)|\Z)')
_HEAD = re.compile(rb'\{"checksum":"\w{8}",\t"length":\d+,"batch":\d+,"previous":"\w{8}","delete":')

BROKEN_ORDER = (
    "later batches were applied on top of missing ones, so the new store is not one that ever"
    " existed: a turn may be there in part, a message or task may come twice, and what a lost"
    " batch deleted or replaced is back"
)


@dataclass
class _Stretch:
    """Part of a journal: one sound batch, or the bytes between two."""

    path: Path
    offset: int
    data: bytes
    frame: Frame | None = None
    writes: dict[str, bytes | None] = field(default_factory=dict)

    @property
    def where(self) -> str:
        return f"{self.path.name} at offset {self.offset}"


def _stretches(path: Path, data: bytes) -> Iterator[_Stretch]:
    at = 0
    for frame in find_frames(data):
        try:
            writes = dict(Journal(path, data, [frame]).writes())
        except StoreDamaged:
            continue
        if at < frame.start:
            yield _Stretch(path, at, data[at : frame.start])
        yield _Stretch(path, frame.start, b"", frame, writes)
        at = frame.end
    if at < len(data):
        yield _Stretch(path, at, data[at:])


class Replay:
    """Applies journals, oldest first, to the rows of a snapshot that ends at `tip`.

    With no tip, every batch is applied. That is harmless for those which the snapshot has taken
    in, and brings back rows that it has lost.
    """

    def __init__(self, found: Findings, tip: Tip | None) -> None:
        self._found = found
        self._tip = self._start = tip
        self._bad: list[_Stretch] = []
        # The rows whose last write was in a bad batch, with what became of it.
        self._taken: set[str] = set()
        self._left_out: dict[str, bytes] = {}
        self._has_gaps = False

    def add(self, path: Path, data: bytes) -> None:
        for stretch in _stretches(path, data):
            if (frame := stretch.frame) is None:
                self._bad.append(stretch)
            elif self._start and frame.tip.batch <= self._start.batch and self._tip is self._start:
                if frame.tip.batch == self._start.batch and frame.tip != self._start:
                    return self._disown(path)
                self._bad.clear()
            elif (
                self._tip
                and frame.previous.batch <= self._tip.batch
                and frame.previous != self._tip
            ):
                return self._disown(path)
            else:
                self._bridge(frame)
                self._apply(stretch.writes)
                self._tip = frame.tip
        return None

    def finish(self) -> None:
        # Only the very last batch can be one that was never acknowledged.
        if self._bad:
            last = self._bad.pop()
            heads = [head.start() for head in _HEAD.finditer(last.data)]
            torn = heads[-1] if heads and last.data.find(b"}}\n", heads[-1], -1) < 0 else 0
            if torn:
                self._bad.append(_Stretch(last.path, last.offset, last.data[:torn]))
            self._pick_over()
            self._found.lose(
                f"{last.path.name} from offset {last.offset + torn}",
                "the journal ends in a torn or damaged batch, which is left out",
                last.data[torn:],
            )
        for key, value in self._left_out.items():
            state = "an earlier value is kept" if key in self._found.rows else "the row is absent"
            self._found.lose(key, f"its last write is in a damaged batch; {state}", value)
        if self._taken:
            names = ", ".join(sorted(self._taken))
            self._found.warnings.append(f"unverified, since their batch is damaged: {names}")
        if self._has_gaps:
            self._found.warnings.append(BROKEN_ORDER)

    def _disown(self, path: Path) -> None:
        self._found.lose(path.name, "it belongs to another history of the store, and is left out")

    def _bridge(self, frame: Frame) -> None:
        """Account for what lies between the last sound batch and this one."""
        if frame.previous == self._tip:
            self._bad.clear()
        elif self._bad:
            self._pick_over()
        elif self._tip:
            self._has_gaps = True
            missing = f"batches {self._tip.batch + 1} to {frame.previous.batch}"
            self._found.lose(missing, "no journal holds them")

    def _pick_over(self) -> None:
        for bad in self._bad:
            self._has_gaps = True
            self._found.lose(bad.where, f"{len(bad.data):,} bytes fail their checksum", bad.data)
            for line in bad.data.splitlines(keepends=True):
                self._pick_from(line)
        self._bad.clear()

    def _pick_from(self, line: bytes) -> None:
        """If the damage shows, the rest is likely right. If not, any of the rows may be wrong."""
        writes: dict[str, bytes | None] = dict.fromkeys(_deleted_in(line))
        unreadable = {}
        for name, value in _PUT.findall(line):
            if (key := key_from(name)) and is_row(value):
                writes[key] = value
            elif key:
                unreadable[key] = value
        if _is_json(line) and _HEAD.match(line):
            self._left_out.update({key: value or b"" for key, value in writes.items()})
        else:
            self._apply(writes)
            self._taken.update(writes)
        self._left_out.update(unreadable)

    def _apply(self, writes: dict[str, bytes | None]) -> None:
        for key, value in writes.items():
            self._left_out.pop(key, None)
            self._taken.discard(key)
            if value is None:
                self._found.rows.pop(key, None)
            else:
                self._found.rows[key] = value


def _deleted_in(line: bytes) -> list[str]:
    listed = _DELETED.search(line)
    names = orjson.loads(listed[1]) if listed and _is_json(listed[1]) else []
    return [name for name in names if isinstance(name, str)]


def _is_json(text: bytes) -> bool:
    return is_row(text.replace(b"\t", b" ").rstrip())
