"""SQLite's b-trees, read from their pages (https://sqlite.org/fileformat2.html).

SQLite gives up at the first bad page, and its recovery extension is not in Python's build.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

TABLE_LEAF, TABLE_INTERIOR, INDEX_LEAF, INDEX_INTERIOR = 13, 5, 10, 2
PAGE_SIZES = [1 << power for power in range(9, 17)]

_FILE_HEADER_BYTES = 100
_FREELIST_AT = 32
_NUMBER_BYTES = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0)
_MALFORMED = (IndexError, ValueError, struct.error)


class Record(NamedTuple):
    # Text as bytes, a number as an integer, and None for NULL.
    columns: list[bytes | int | None]
    # If not, its last column is cut short.
    whole: bool


@dataclass
class Walk:
    records: list[Record] = field(default_factory=list)
    reached: set[int] = field(default_factory=set)
    # The pages that could not be read, wholly or in part.
    bad: set[int] = field(default_factory=set)


class Pages:
    def __init__(self, data: bytes, size: int) -> None:
        self.size = size
        self._data = data
        # What the write-ahead log has in place of the file's pages.
        self.newer: dict[int, bytes] = {}

    def __getitem__(self, number: int) -> bytes:
        start = (number - 1) * self.size
        return self.newer.get(number) or (self._data[start : start + self.size] if number else b"")

    def numbers(self) -> set[int]:
        return {*range(1, -(-len(self._data) // self.size) + 1), *self.newer}

    def walk(self, root: int, kinds: tuple[int, ...]) -> Walk:
        walk, waiting = Walk(), [root]
        while waiting:
            if (number := waiting.pop()) not in walk.reached:
                walk.reached.add(number)
                try:
                    waiting += self._read_page(number, kinds, walk)
                except _MALFORMED:
                    walk.bad.add(number)
        return walk

    def free(self) -> tuple[set[int], bool]:
        """The pages that hold only deleted data, and whether that is all of them."""
        free: set[int] = set()
        try:
            trunk, count = struct.unpack_from(">2I", self[1], _FREELIST_AT)
            while trunk and trunk not in free:
                following, leaves = struct.unpack_from(">2I", page := self[trunk])
                free.update((trunk, *struct.unpack_from(f">{leaves}I", page, 8)))
                trunk = following
        except _MALFORMED:
            return free, False
        return free, len(free) == count and self[1].startswith(b"SQLite")

    def _read_page(self, number: int, kinds: tuple[int, ...], walk: Walk) -> list[int]:
        """Adds its records to `walk`, and gives its children."""
        page, start = self[number], _FILE_HEADER_BYTES if number == 1 else 0
        kind, _, count = struct.unpack_from(">B2H", page, start)
        if kind not in kinds:
            raise ValueError("not a page of this tree")
        interior = kind in (TABLE_INTERIOR, INDEX_INTERIOR)
        children = [*struct.unpack_from(">I", page, start + 8)] if interior else []
        for at in struct.unpack_from(f">{count}H", page, start + 8 + 4 * interior):
            try:
                if at < start + 8 + 2 * count:
                    raise ValueError("a cell cannot lie in the header")
                if interior:
                    children += struct.unpack_from(">I", page, at)
                if kind != TABLE_INTERIOR:
                    walk.records.append(self._record(page, at + 4 * interior, kind))
            except _MALFORMED:
                walk.bad.add(number)
        return children

    def _record(self, page: bytes, at: int, kind: int) -> Record:
        length, at = _varint(page, at)
        if kind == TABLE_LEAF:
            _, at = _varint(page, at)
        local = self._local_bytes(length, kind)
        payload = page[at : at + local]
        if local < length:
            following = int.from_bytes(page[at + local : at + local + 4])
            payload += b"".join(self._overflow(following, length - local))
        return Record(_columns(payload[:length], length), len(payload) >= length)

    def _local_bytes(self, length: int, kind: int) -> int:
        most = self.size - 35 if kind == TABLE_LEAF else (self.size - 12) * 64 // 255 - 23
        least = (self.size - 12) * 32 // 255 - 23
        spilled = least + (length - least) % (self.size - 4)
        return length if length <= most else spilled if spilled <= most else least

    def _overflow(self, number: int, length: int) -> Iterator[bytes]:
        seen = set()
        while length > 0 and number not in seen and (page := self[number]):
            seen.add(number)
            yield page[4:]
            following = int.from_bytes(page[:4])
            # A wiped page has lost its link. Its successor was most likely allocated next.
            number = following if any(page[:8]) else number + 1
            length -= self.size - 4


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for at in range(at, at + 8):  # noqa: B020
        value = value << 7 | data[at] & 0x7F
        if data[at] < 0x80:
            return value, at + 1
    return value << 8 | data[at + 1], at + 2


def _columns(payload: bytes, length: int) -> list[bytes | int | None]:
    columns: list[bytes | int | None] = []
    header_end, at = _varint(payload, 0)
    start = header_end
    while at < header_end:
        serial, at = _varint(payload, at)
        end = start + ((serial - 12) // 2 if serial >= 12 else _NUMBER_BYTES[serial])
        text = payload[start:end]
        columns.append(text if serial >= 12 else int.from_bytes(text) if serial else None)
        start = end
    if start != length:
        raise ValueError("the columns do not fill the record")
    return columns
