"""Lets actors run on a store that must not change."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from perdure.persist.backend import Backend, Chunks, Kind, Row, Writes, within_budget
from perdure.persist.errors import StoreUnavailable
from perdure.persist.memory import MemoryBackend

_DELETED = b""


class OverlayBackend:
    """Keeps changes in memory, on top of a backend that is only read."""

    kind: Kind = "memory"

    def __init__(self, base: Backend) -> None:
        self._base = base
        self._changes = MemoryBackend()

    def is_cached(self, key: str) -> bool:
        return self._base.is_cached(key)

    async def get(self, key: str) -> bytes | None:
        changed = await self._changes.get(key)
        return await self._base.get(key) if changed is None else changed or None

    async def scan(
        self,
        prefix: str,
        *,
        after: str | None = None,
        limit: int | None = None,
        bytes_max: int | None = None,
    ) -> list[Row]:
        changes = await self._changes.scan(prefix, after=after)
        # Each change can hide one row of the base.
        enough = None if limit is None else limit + len(changes)
        rows = dict(await self._base.scan(prefix, after=after, limit=enough)) | dict(changes)
        kept = sorted(row for row in rows.items() if row[1] != _DELETED)
        return within_budget(kept[:limit], bytes_max)

    async def count(self, prefix: str) -> int:
        total = await self._base.count(prefix)
        for key, value in await self._changes.scan(prefix):
            total += (value != _DELETED) - (await self._base.get(key) is not None)
        return total

    async def commit(self, writes: Writes) -> None:
        await self._changes.commit({key: value or _DELETED for key, value in writes.items()})

    async def compact(self) -> None:
        """Nothing to do, since it writes no file."""

    async def recover(self) -> None:
        """Nothing to do, since a commit in memory cannot fail."""

    @asynccontextmanager
    async def everything(self) -> AsyncIterator[Chunks]:
        async with MemoryBackend(dict(await self.scan(""))).everything() as chunks:
            yield chunks

    async def replace(self, chunks: Chunks) -> None:
        raise StoreUnavailable("the store is open for reading only")
