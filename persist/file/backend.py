"""The file backend: rows in memory, made durable by a snapshot and the journals that continue it.

Memory holds exactly the acknowledged batches, since a batch is applied only after its sync. A
fold ends the current journal, writes the rows as of that moment to a new snapshot while commits go
on in the next journal, and then removes the journals that it took in.
"""

import time
from collections.abc import Iterable
from pathlib import Path

import trio

from perdure.persist.backend import Chunks, Kind, Row, Writes
from perdure.persist.errors import OutcomeUnknown, StoreDamaged, StoreUnavailable
from perdure.persist.file.journal import JournalWriter, Tip
from perdure.persist.file.replay import read_acknowledged
from perdure.persist.file.snapshot import Snapshot, write_snapshot
from perdure.persist.local.disk import Disk, Draft, reporting
from perdure.persist.local.upkeep import Upkeep, logger
from perdure.persist.memory import MemoryBackend
from perdure.persist.threads import Committer, acquire_quickly, in_thread

# A journal smaller than this is folded only at a pause, however small the snapshot.
FOLD_BYTES_MIN = 4 * 1024 * 1024
GIVE_WAY_S = 0.0001


class FileBackend(MemoryBackend):
    kind: Kind = "file"

    def __init__(self, disk: Disk, path: Path, state: Snapshot, journals: dict[Path, int]) -> None:
        super().__init__(state.rows)
        self.path = path
        self.upkeep = Upkeep(f"fold the journal of {path}", self.fold)
        self._disk = disk
        self._committer = Committer()
        self._journal = JournalWriter(disk, path, state.tip)
        # The length of each journal that has ended but is not yet folded, oldest first.
        self._ended = journals
        self._snapshot_bytes = state.size
        self._snapshot_stale = state.edited
        # A failed `replace` may have put its snapshot in place.
        self._snapshot_in_doubt = False
        self._failure: Exception | None = None
        self._closing = False
        # Whoever needs both takes the snapshot's lock first.
        self._snapshot_lock = trio.Lock()
        self._journal_lock = trio.Lock()
        if journals or state.edited:
            self.upkeep.note(urgent=self._outgrown(sum(journals.values())))

    def _outgrown(self, journal_bytes: int) -> bool:
        return journal_bytes > max(self._snapshot_bytes, FOLD_BYTES_MIN)

    def _refuse_after_failure(self) -> None:
        # No retry: the kernel may have dropped the dirty pages, so a second sync could report
        # success for data that never reached the disk.
        if self._failure:
            raise StoreUnavailable(f"{self.path} has yet to recover from: {self._failure}")

    def _fail(self, error: Exception) -> OutcomeUnknown:
        self._failure = error
        return OutcomeUnknown(f"writing to {self.path} failed: {error}")

    # Ctrl-C must not fall between the sync and the last row applied.
    @trio.lowlevel.enable_ki_protection
    async def commit(self, writes: Writes) -> None:
        self._refuse_after_failure()
        await acquire_quickly(self._journal_lock)
        try:
            await self._committer.run(self._journal.append, writes)
        except Exception as error:
            raise self._fail(error) from error
        finally:
            self._journal_lock.release()
        self._apply(writes)
        self.upkeep.note(urgent=self._outgrown(self._journal.length))

    async def recover(self) -> None:
        if not self._failure:
            return
        with reporting(f"recover {self.path}"):
            if self._snapshot_in_doubt:
                async with self._snapshot_lock:
                    await in_thread(self._write_snapshot, self._journal.tip, self._view())
                self._snapshot_in_doubt = False
            async with self._journal_lock:
                await in_thread(self._journal.cut_back)
        self._failure = None
        self.upkeep.note()

    async def compact(self) -> None:
        self._refuse_after_failure()
        with reporting(f"compact {self.path}"):
            await self.fold()
        self._refuse_after_failure()

    async def fold(self) -> float:
        async with self._snapshot_lock:
            async with self._journal_lock:
                due = self._journal.length or self._ended or self._snapshot_stale
                # After a failure the journal may end in anything. `recover` asks for a fold again.
                if self._failure or not due:
                    return 0
                tip, rows = self._journal.tip, self._view()
                await self._start_journal(tip)
            cost_s = await in_thread(self._write_snapshot, tip, rows)
            await in_thread(self._discard_ended)
        return cost_s

    @trio.lowlevel.enable_ki_protection
    async def _start_journal(self, tip: Tip) -> None:
        ended, self._journal = self._journal, JournalWriter(self._disk, self.path, tip)
        if ended.length:
            self._ended[ended.path] = ended.length
        await in_thread(ended.close)

    def _write_snapshot(self, tip: Tip, rows: Iterable[Row], *, replacing: bool = False) -> float:
        """Gives the seconds of work, without those in which it gave way to commits."""
        started = time.thread_time()
        with Draft(self._disk, self.path, like=self.path) as draft:

            def write(piece: bytes) -> None:
                draft.write(piece)
                # The write is back before a thread that waits for the GIL has woken to take it.
                if not (self._closing or self._failure or replacing):
                    time.sleep(GIVE_WAY_S)

            write_snapshot(write, tip, rows)
            work_s, written = time.thread_time() - started, time.monotonic()
            if replacing:
                draft.sync()  # A full disk shows here, while the old snapshot is still certain.
                self._snapshot_in_doubt = True
            draft.publish()
        self._snapshot_bytes = draft.size
        self._snapshot_stale = False
        return work_s + time.monotonic() - written

    def _discard_ended(self) -> None:
        for journal in list(self._ended):
            self._disk.remove(journal)
            del self._ended[journal]
            # One at a time: a journal that outlived a later one would look foreign.
            self._disk.sync_folder(self.path.parent)

    @trio.lowlevel.enable_ki_protection
    async def replace(self, chunks: Chunks) -> None:
        self._refuse_after_failure()
        rows = {key: value async for chunk in chunks for key, value in chunk}
        # The old journals would look foreign beside the new snapshot, after a crash.
        await self.upkeep.attempt()
        async with self._snapshot_lock, self._journal_lock:
            tip = Tip.seed(self._journal.tip.batch + 1)
            try:
                await in_thread(
                    lambda: self._write_snapshot(tip, sorted(rows.items()), replacing=True)
                )
            except Exception as error:
                raise self._fail(error) from error
            self._snapshot_in_doubt = False
            self._hold(rows)
            await self._start_journal(tip)
        if self._ended:
            self.upkeep.note(urgent=True)

    async def read_from_disk(self) -> dict[str, bytes]:
        """The acknowledged rows as a restart would find them. Commits go on meanwhile."""
        async with self._snapshot_lock:
            async with self._journal_lock:
                if self._snapshot_in_doubt:
                    self._refuse_after_failure()
                tip, lengths = self._journal.tip, dict(self._ended)
                if self._journal.length:
                    lengths[self._journal.path] = self._journal.length
            try:
                return await in_thread(read_acknowledged, self._disk, self.path, lengths, tip)
            except FileNotFoundError as error:
                raise StoreDamaged(f"{error.filename} is missing") from error

    async def aclose(self) -> None:
        self._closing = True
        try:
            await self.recover()
        except StoreUnavailable as error:
            logger.warning("%s", error)
        await self.upkeep.attempt()
        await in_thread(self._journal.close)
        await in_thread(self._committer.close)
