"""Copying and checking a store while it is in use."""

import secrets
import sqlite3
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import orjson

from perdure.persist.backend import Backend, Chunks, Progress, Row
from perdure.persist.errors import (
    DAMAGE_CURE,
    Conflict,
    StoreDamaged,
    StoreLocked,
    StoreUnavailable,
)
from perdure.persist.file import replay
from perdure.persist.file.backend import FileBackend
from perdure.persist.file.journal import Tip
from perdure.persist.file.snapshot import SnapshotWriter
from perdure.persist.local.disk import Disk, Draft, make_folders, reporting
from perdure.persist.local.location import (
    DiskKind,
    journals_of,
    kind_for_new,
    logs_of,
    resolve,
    set_aside,
    sqlite_logs_of,
)
from perdure.persist.local.lock import Lock, lock_briefly, lock_path
from perdure.persist.memory import MemoryBackend
from perdure.persist.opening import Opened, logger
from perdure.persist.postgres.address import is_postgres
from perdure.persist.sqlite import database
from perdure.persist.threads import in_thread


@dataclass
class Tally:
    total: int
    progress: Progress | None
    done: int = 0

    async def count(self, chunks: Chunks) -> Chunks:
        async for chunk in chunks:
            yield chunk
            self.done += len(chunk)
            if self.progress:
                self.progress(self.done, self.total)


async def copy_store(
    source: Backend,
    target: Path | str,
    *,
    backend: DiskKind | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> int:
    """Copy the rows of one moment to a new store, whole or not at all, and count them.

    The copy's kind follows `backend`, then the extension of `target`, then the source.
    """
    if is_postgres(target):
        # Imported late, since psycopg is an extra.
        from perdure.persist.postgres.opening import fill

        tally = Tally(await source.count(""), progress)
        async with source.everything() as chunks:
            await fill(target, tally.count(chunks), overwrite=overwrite)
        return tally.done
    path = await in_thread(resolve, target)
    kind = kind_for_new(path, backend, "sqlite" if source.kind == "sqlite" else "file")
    destination = _Destination(Disk(), path, _path_of(source), overwrite=overwrite)
    try:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(in_thread, destination.release)
            draft = await in_thread(destination.begin)
            stack.push_async_callback(in_thread, draft.close)
            rows = await _fill(draft, kind, source, progress)
            await in_thread(destination.publish, draft)
    except (OSError, sqlite3.Error) as error:
        damaged = database.error_code(error) & 0xFF == sqlite3.SQLITE_CORRUPT
        failure = StoreDamaged if damaged else StoreUnavailable
        raise failure(f"cannot copy the store to {path}: {error}") from error
    return rows


async def _fill(draft: Draft, kind: DiskKind, source: Backend, progress: Progress | None) -> int:
    if kind == "file":
        snapshot = await in_thread(SnapshotWriter, draft.write, Tip.seed())
        rows = await _feed(source, snapshot.add, progress)
        await in_thread(snapshot.finish)
    elif uri := _uri_of(source):
        await in_thread(database.back_up, uri, draft.path)
        # The backup API copies pages without reading them, damaged ones too.
        origin, copy = _path_of(source) or draft.path, database.address(draft.path, "immutable=1")
        await in_thread(database.check_integrity, origin, copy)
        rows = await in_thread(database.check_rows, origin, copy)
        if progress:
            progress(rows, rows)
    else:
        writer = await in_thread(database.DatabaseWriter, draft.path)
        try:
            rows = await _feed(source, writer.add, progress)
            await in_thread(writer.finish)
        finally:
            await in_thread(writer.close)
    return rows


class _Destination:
    def __init__(self, disk: Disk, path: Path, source: Path | None, *, overwrite: bool) -> None:
        self._disk = disk
        self._path = path
        self._source = source
        self._overwrite = overwrite
        self._lock: Lock | None = None

    def _claim(self) -> None:
        self._lock = self._lock or lock_briefly(self._path, shared=False)
        if not self._overwrite and self._disk.exists(self._path):
            raise Conflict(f"{self._path} exists; choose another name, or ask to overwrite it")

    def begin(self) -> Draft:
        disk, path, source = self._disk, self._path, self._source
        if source and path in (source, lock_path(source), *logs_of(disk, source)):
            raise StoreLocked(f"{path} belongs to the store being copied; choose another name")
        self._claim()
        make_folders(disk, path.parent)
        like = path if disk.exists(path) else source
        # A new name has nothing to lock, so two copies to it must not share a draft.
        return Draft(disk, path, like=like, private=True, suffix=f".{secrets.token_hex(4)}.draft")

    def publish(self, draft: Draft) -> None:
        disk, path = self._disk, self._path
        draft.sync()
        self._claim()  # A store may have appeared there meanwhile.
        if not disk.exists(path):
            for aside in set_aside(disk, path, ".foreign"):
                logger.warning("a journal with no store was in the way, and is now %s", aside)
        elif sqlite_logs_of(disk, path):
            # SQLite would apply an old log to the copy, so it has to go first. Settling it keeps
            # the old store whole until the copy takes its place.
            with suppress(sqlite3.Error):
                database.settle(path)
            for log in sqlite_logs_of(disk, path):
                disk.remove(log)
            disk.sync_folder(path.parent)
        draft.publish()
        for journal in journals_of(disk, path):
            disk.remove(journal)

    def release(self) -> None:
        if self._lock:
            self._lock.release()


async def check_store(
    opened: Opened,
    *,
    progress: Progress | None = None,
    check_row: Callable[[str, bytes], None] | None = None,
) -> int:
    """Verify what is on disk, and count its rows. Raises `StoreDamaged`, naming the place.

    `check_row` knows what each row should hold, and raises `ValueError` if it does not.
    """
    source, path = opened.backend, opened.path
    if opened.degraded:
        raise StoreUnavailable(f"the store on disk is not in use: {opened.degraded}")
    if path:
        with reporting(f"check {path}"):
            source = await _read_again(source, path)

    def check(rows: list[Row]) -> None:
        for key, value in rows:
            try:
                orjson.loads(value)
                if check_row:
                    check_row(key, value)
            except ValueError as error:
                is_json = not isinstance(error, orjson.JSONDecodeError)
                expected = "what its owner expects" if is_json else "JSON"
                raise StoreDamaged(
                    f"{path or 'the store'} is damaged: the row {key!r} is not {expected}"
                    f" ({error}); {DAMAGE_CURE}"
                ) from None

    return await _feed(source, check, progress)


async def _read_again(source: Backend, path: Path) -> Backend:
    """Verify the files behind `source`, and give a backend whose rows come from them."""
    if isinstance(source, FileBackend):
        return MemoryBackend(await source.read_from_disk())
    if uri := _uri_of(source):
        await in_thread(database.check_integrity, path, uri)
    else:
        await in_thread(_check_at_rest, path, source.kind)
    return source


def _check_at_rest(path: Path, kind: str) -> None:
    """For a store that was read whole. If it is dal's, the upgrade has judged its content."""
    if kind == "file":
        replay.read_rows(Disk(), path, lambda _: ({}, []), lambda _: None)
    else:
        with database.translating(path), database.untouched(path) as uri:
            database.check_integrity(path, uri)


async def _feed(
    source: Backend, consume: Callable[[list[Row]], None], progress: Progress | None
) -> int:
    """Hand every row to `consume`, in a thread."""
    # Only an estimate, while commits go on.
    total = await source.count("") if progress else 0
    done = 0
    async with source.everything() as chunks:
        async for chunk in chunks:
            await in_thread(consume, chunk)
            done += len(chunk)
            if progress and done < total:
                progress(done, total)
    if progress:
        progress(done, done)
    return done


# By attribute, since naming the SQLite backend's class would import aiosqlite.
def _uri_of(source: Backend) -> str | None:
    return getattr(source, "reader_uri", None)


def _path_of(source: Backend) -> Path | None:
    return getattr(source, "path", None)
