"""The persistence actor of a node that may have lost its shards without knowing it yet."""

from collections.abc import Callable
from typing import Any

from perdure.persist.backend import Backend
from perdure.persist.store import Batch, Store
from perdure.persist.task_sharing import step_aside

# Of each of the cache's two generations.
_CACHE_BYTES_MAX = 16 * 1024 * 1024
_ENTRY_BYTES = 100


class FencedStore(Store):
    """No reply leaves before a commit that began after it has found the lease still held.

    That needs no clock, so a node that was frozen serves nothing stale, and so it can keep the
    rows of its own shards in memory.
    """

    def __init__(self, backend: Backend, **hooks: Any) -> None:
        super().__init__(backend, **hooks)
        self.forget()

    def forget(self) -> None:
        self._recent: dict[str, bytes | None] = {}
        self._older: dict[str, bytes | None] = {}
        self._cached_bytes = 0

    def release(self, gate: Batch, reply: Callable[[], object]) -> None:
        self.stage({}).then(reply)

    async def get(self, key: str) -> bytes | None:
        for rows in (self._open.writes, self._committing.writes, self._recent):
            if key in rows:
                return rows[key]
        if key not in self._older:
            await step_aside(self.shared_task)
        recent = self._recent
        value = self._older[key] if key in self._older else await self._backend.get(key)
        # A commit that ended meanwhile has left the newer value.
        if recent is self._recent and key not in recent:
            recent[key] = value
            self._grow(len(key) + len(value or b"") + _ENTRY_BYTES)
        return value

    async def _commit(self, batch: Batch) -> None:
        # A hint that is cleared and set again within a batch need not be written.
        known = self._recent.get
        batch.writes = {key: text for key, text in batch.writes.items() if known(key, b"") != text}
        if not batch.writes:
            await self._backend.commit({})
            return
        await super()._commit(batch)
        before = len(self._recent)
        self._recent.update(batch.writes)
        self._grow(batch.size_bytes + (len(self._recent) - before) * _ENTRY_BYTES)

    def _grow(self, size_bytes: int) -> None:
        self._cached_bytes += size_bytes
        if self._cached_bytes > _CACHE_BYTES_MAX:
            self._recent, self._older, self._cached_bytes = {}, self._recent, 0
