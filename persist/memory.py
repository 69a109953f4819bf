"""Rows held in memory."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from itertools import islice

import trio
from sortedcontainers import SortedList

from perdure.persist.backend import Chunks, Kind, Row, Writes, within_budget
from perdure.persist.keys import end_of

CHUNK_BYTES = 256 * 1024

# About what a row costs beyond its value, in bytes of memory and in the time to handle it.
ROW_OVERHEAD_BYTES = 200

_UNSORTED_MAX = 1024


def in_chunks(rows: Iterable[Row], chunk_bytes: int = CHUNK_BYTES) -> Iterator[list[Row]]:
    chunk: list[Row] = []
    size = 0
    for row in rows:
        chunk.append(row)
        size += len(row[1]) + ROW_OVERHEAD_BYTES
        if size >= chunk_bytes:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


class MemoryBackend:
    """The backend that keeps nothing past its process."""

    kind: Kind = "memory"

    def __init__(self, rows: dict[str, bytes] | None = None) -> None:
        self._hold(rows or {})

    def _hold(self, rows: dict[str, bytes]) -> None:
        self._rows = rows
        self._sorted = SortedList(rows)
        # New keys are sorted in when the order is needed, by when most messages are gone again.
        self._unsorted: set[str] = set()

    @property
    def _keys(self) -> SortedList[str]:
        if self._unsorted:
            self._sort_in()
        return self._sorted

    def _sort_in(self) -> None:
        self._sorted.update(self._unsorted)
        self._unsorted.clear()

    def _apply(self, writes: Writes) -> None:
        rows, unsorted = self._rows, self._unsorted
        for key, value in writes.items():
            if value is not None:
                if key not in rows:
                    unsorted.add(key)
                rows[key] = value
            elif key in unsorted:
                unsorted.remove(key)
                del rows[key]
            elif rows.pop(key, None) is not None:
                self._sorted.remove(key)
        if len(unsorted) > _UNSORTED_MAX:
            self._sort_in()

    def _view(self) -> Iterator[Row]:
        """The rows as they are now, in key order. Any thread may read them, at any later time."""
        keys, rows = list(self._keys), self._rows.copy()
        return ((key, rows[key]) for key in keys)

    def is_cached(self, key: str) -> bool:
        return True

    async def get(self, key: str) -> bytes | None:
        return self._rows.get(key)

    async def scan(
        self,
        prefix: str,
        *,
        after: str | None = None,
        limit: int | None = None,
        bytes_max: int | None = None,
    ) -> list[Row]:
        start = prefix if after is None else max(prefix, after + "\0")
        keys = self._keys.irange(start, end_of(prefix) if prefix else None, inclusive=(True, False))
        return within_budget(((key, self._rows[key]) for key in islice(keys, limit)), bytes_max)

    async def count(self, prefix: str) -> int:
        if not prefix:
            return len(self._rows)
        return self._keys.bisect_left(end_of(prefix)) - self._keys.bisect_left(prefix)

    async def commit(self, writes: Writes) -> None:
        self._apply(writes)

    async def recover(self) -> None:
        """Nothing to do, since a commit in memory cannot fail."""

    async def compact(self) -> None:
        """Nothing to do, since there are no files."""

    @asynccontextmanager
    async def everything(self) -> AsyncIterator[Chunks]:
        rows = self._view()

        async def chunks() -> Chunks:
            for chunk in in_chunks(rows):
                yield chunk
                await trio.lowlevel.checkpoint()

        yield chunks()

    async def replace(self, chunks: Chunks) -> None:
        self._hold({key: value async for chunk in chunks for key, value in chunk})
