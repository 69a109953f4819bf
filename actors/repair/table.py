"""Salvaged rows as records, with an account of every change to them."""

from collections.abc import Iterator, Mapping
from typing import Any

from sortedcontainers import SortedList

from perdure.actors.core.bus import JOBS
from perdure.actors.core.operation import LETTERS, Operation
from perdure.actors.repair.row_types import read_as, shape_of
from perdure.persist import keys
from perdure.persist.salvage.findings import Findings
from perdure.persist.values import records


class Table:
    """Works on the rows of `found`, and first moves to its losses those that have no use."""

    def __init__(self, found: Findings) -> None:
        self.found = found
        # The keys that were written or removed to make the rest agree.
        self.mended: set[str] = set()
        for key, text in list(found.rows.items()):
            try:
                if (shape := shape_of(key)) is None:
                    raise ValueError("no actor has a row of this name")
                read_as(text, shape)
            except ValueError as error:
                found.lose(key, str(error), found.rows.pop(key))
        self._keys = SortedList(found.rows)
        self.letters = list(self._read_letters())

    def _read_letters(self) -> Iterator[Operation[Any]]:
        for key, parsed in (self.under(JOBS) | self.under("letter/")).items():
            try:
                name, fields, *_ = parsed
                yield read_as(records.dump(fields), LETTERS[name])
            except (LookupError, TypeError, ValueError) as error:
                self.lose(key, f"the letter cannot be read: {error}")

    def __contains__(self, key: str) -> bool:
        return key in self.found.rows

    def get(self, key: str) -> Any:
        """A new record each time, so changing it changes no row."""
        return read_as(self.found.rows[key], shape_of(key)) if key in self else None

    def keys(self, prefix: str) -> list[str]:
        return list(self._keys.irange(prefix, keys.end_of(prefix), inclusive=(True, False)))

    def under(self, prefix: str) -> dict[str, Any]:
        return {key: self.get(key) for key in self.keys(prefix)}

    def names(self, prefix: str, *parts: str) -> set[str]:
        """The segments that follow `prefix`. With `parts`, those that have one of these next."""
        pairs = (key.removeprefix(prefix).partition("/") for key in self.keys(prefix))
        return {keys.unescape(name) for name, _, rest in pairs if rest.startswith(parts or "")}

    def save(self, key: str, record: object) -> None:
        self.put(key, records.dump(record))

    def put(self, key: str, text: bytes) -> None:
        if key not in self:
            self._keys.add(key)
        elif text == self.found.rows[key] or read_as(text, shape_of(key)) == self.get(key):
            return
        self.found.rows[key] = text
        self.mended.add(key)

    def remove(self, key: str) -> None:
        """For a row that only follows from others."""
        if key in self:
            del self.found.rows[key]
            self._keys.remove(key)
            self.mended.add(key)

    def lose(self, key: str, reason: str) -> None:
        self.found.lose(key, reason, self.found.rows.pop(key))
        self._keys.remove(key)

    def replace(self, prefix: str, rows: Mapping[str, bytes]) -> None:
        """Make these the only rows under `prefix`."""
        for key in self.keys(prefix):
            if key not in rows:
                self.remove(key)
        for key, text in rows.items():
            self.put(key, text)

    def close_gaps(self, prefix: str, numbered: list[str], first: int) -> None:
        """Number some rows in their order, from `first` on."""
        moves = {
            key: (new, self.found.rows[key])
            for number, key in enumerate(numbered, first)
            if (new := prefix + keys.counter(number)) != key
        }
        for key in moves:
            self.remove(key)
        for new, text in moves.values():
            self.put(new, text)


def number_of(key: str) -> int:
    return int(key[-15:])


def last_name(key: str) -> str:
    return keys.unescape(key.rpartition("/")[2])
