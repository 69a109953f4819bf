"""The persistence actor: the only writer of a store.

Changes are staged into the open batch. A commit starts as soon as anything is staged, and what
arrives during it forms the next batch, so one sync serves everyone who was waiting. Batches
become durable in order. Whoever holds a reply passes it to `release`, the output gate.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import trio

from perdure.persist.backend import Backend, Row, Writes
from perdure.persist.task_sharing import step_aside

STAGED_BYTES_MAX = 16 * 1024 * 1024
PAGE_ROWS = 250
PAGE_BYTES = 2 * 1024 * 1024

# Some rows, and the key after which more may follow.
Page = tuple[list[Row], str | None]

# How many rounds of trio's scheduler a batch stays open for work that is already under way.
_ROUNDS_MAX = 8


@dataclass(slots=True, eq=False)
class Batch:
    writes: dict[str, bytes | None] = field(default_factory=dict)
    # Small rows that are likely to be taken back, and so are encoded only if they are not.
    drafts: dict[str, Callable[[], bytes]] = field(default_factory=dict)
    size_bytes: int = 0
    # Once started, the batch may be on the disk whatever the commit reports.
    started: bool = False
    synced: bool = False
    _waiting: list[Callable[[], object]] = field(default_factory=list)

    def then(self, release: Callable[[], object]) -> None:
        """Call `release` once this batch is synced, or never if its commit fails."""
        if self.synced:
            release()
        else:
            self._waiting.append(release)

    async def wait_synced(self) -> None:
        synced = trio.Event()
        self.then(synced.set)
        await synced.wait()

    def _finish(self) -> None:
        waiting, self._waiting, self.writes, self.synced = self._waiting, [], {}, True
        for release in waiting:
            release()


SYNCED = Batch(started=True, synced=True)


class Store:
    """Lives until a commit fails. What was staged then is discarded with it."""

    def __init__(
        self,
        backend: Backend,
        *,
        more_coming: Callable[[], bool] = lambda: False,
        on_commit: Callable[[int, float], None] = lambda rows, seconds: None,
    ) -> None:
        self._backend = backend
        self._more_coming = more_coming
        self._on_commit = on_commit
        self._open = Batch()
        self._committing = SYNCED
        self._wake = trio.lowlevel.ParkingLot()
        self._room = trio.lowlevel.ParkingLot()
        self.newest = SYNCED
        self.congested = False
        # The task that many actors share, and that a read must leave before it waits.
        self.shared_task: trio.lowlevel.Task | None = None

    def stage(self, writes: Writes) -> Batch:
        """Add one change, which will be committed whole."""
        batch = self._open
        batch.writes.update(writes)
        batch.size_bytes += sum(map(len, filter(None, writes.values())), len("".join(writes)))
        self.congested = batch.size_bytes >= STAGED_BYTES_MAX
        if self.newest is not batch:
            self.newest = batch
            self._wake.unpark()
        return batch

    def draft(self, key: str, encode: Callable[[], bytes], size_bytes: int) -> None:
        """Add a new row of about that size to the change that has just been staged."""
        batch = self._open
        batch.drafts[key] = encode
        batch.size_bytes += size_bytes
        self.congested = batch.size_bytes >= STAGED_BYTES_MAX

    def unstage(self, key: str, batch: Batch) -> bool:
        """Take back a new row that `batch` was to create, if its commit has not started."""
        return not batch.started and bool(
            batch.drafts.pop(key, None) or batch.writes.pop(key, None)
        )

    def release(self, gate: Batch, reply: Callable[[], object]) -> None:
        gate.then(reply)

    async def wait_for_room(self) -> None:
        await self._room.park()

    async def peek(self, key: str) -> bytes | None:
        """Read any row, staged changes included. What follows from it must pass the gate."""
        if key in self._open.writes:
            return self._open.writes[key]
        if key in self._committing.writes:
            return self._committing.writes[key]
        if self.shared_task is not None and not self._backend.is_cached(key):
            await step_aside(self.shared_task)
        return await self._backend.get(key)

    # The same, for a row that only this store's actors write, and that it may therefore cache.
    get = peek

    async def scan(
        self, prefix: str, *, after: str | None = None, limit: int | None = None, gate: Batch
    ) -> list[Row]:
        """Like `get`, for a range whose last change is in `gate`."""
        await step_aside(self.shared_task)
        if gate.synced:
            return await self._backend.scan(prefix, after=after, limit=limit)
        staged = self._staged(prefix, after)
        enough = None if limit is None else limit + len(staged)
        merged = dict(await self._backend.scan(prefix, after=after, limit=enough)) | staged
        return sorted((key, value) for key, value in merged.items() if value is not None)[:limit]

    async def page(
        self, prefix: str, after: str | None, gate: Batch, limit: int = PAGE_ROWS
    ) -> Page:
        """Like `scan`, for as many rows as make one piece of a job."""
        await step_aside(self.shared_task)
        staged = {} if gate.synced else self._staged(prefix, after)
        found = await self._backend.scan(
            prefix, after=after, limit=min(limit, PAGE_ROWS), bytes_max=PAGE_BYTES
        )
        is_full = (
            len(found) == min(limit, PAGE_ROWS) or sum(len(text) for _, text in found) >= PAGE_BYTES
        )
        last = found[-1][0] if is_full else None
        merged = dict(found) | {k: text for k, text in staged.items() if last is None or k <= last}
        return sorted((key, text) for key, text in merged.items() if text is not None), last

    def _staged(self, prefix: str, after: str | None) -> dict[str, bytes | None]:
        return {
            key: value
            for batch in (self._committing, self._open)
            for key, value in batch.writes.items()
            if key.startswith(prefix) and (after is None or key > after)
        }

    @property
    def committing_bytes(self) -> int:
        return self._committing.size_bytes

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        """Commit for ever. Raises what a failed commit raised."""
        while True:
            while self.newest is not self._open:
                await self._wake.park()
            # No timer: this only lets runnable actors finish, so that a letter's effect shares
            # the sync of the change that sent it.
            for _ in range(_ROUNDS_MAX):
                if self.congested or not self._more_coming():
                    break
                await trio.lowlevel.cancel_shielded_checkpoint()
            batch, self._open = self._open, Batch()
            while batch.drafts:
                key, encode = batch.drafts.popitem()
                batch.writes[key] = encode()
            self._committing = batch
            batch.started, self.congested = True, False
            self._room.unpark_all()
            await self._commit(batch)
            batch._finish()

    async def _commit(self, batch: Batch) -> None:
        if batch.writes:
            began = trio.current_time()
            await self._backend.commit(batch.writes)
            self._on_commit(len(batch.writes), trio.current_time() - began)
