"""The SQLite backend: rows are read on demand, and the recent ones are cached.

One connection writes and checkpoints, and is closed last. All others are read-only, because two
that write or checkpoint at once can corrupt a database in many releases of SQLite.

A call through aiosqlite crosses two threads each way, which takes longer than a sync. So concurrent
gets share one query, and a commit takes a shorter way to the writer's connection. Each is a single
statement with its rows in one JSON parameter, and so waits for the GIL once and not once a row.
"""

import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any, Self

import aiosqlite
import orjson
import trio
from cachetools import LRUCache

from perdure.persist.backend import FORMAT_VERSION, Chunks, Kind, Row, Writes
from perdure.persist.errors import OutcomeUnknown, StoreUnavailable
from perdure.persist.keys import end_of
from perdure.persist.local.upkeep import Upkeep
from perdure.persist.lookups import Found, Lookups
from perdure.persist.memory import ROW_OVERHEAD_BYTES, in_chunks
from perdure.persist.portal import Portal
from perdure.persist.sqlite import checksums, database
from perdure.persist.sqlite.database import INSERT, SELECT, translating
from perdure.persist.threads import Committer, acquire_quickly, in_thread

CACHE_BYTES_MAX = 32 * 1024 * 1024
CACHED_VALUE_BYTES_MAX = 1024 * 1024
# SQLite refuses a parameter of over 1 GB.
_STATEMENT_BYTES_MAX = 64 * 1024 * 1024

# The view lets one statement both put and delete. It lives in the writer's memory only.
_WRITER_SETUP = f"""
    {database.DURABLE}
    PRAGMA journal_size_limit = {16 * 1024 * 1024};
    PRAGMA temp_store = MEMORY;
    CREATE TEMP VIEW writes (key, value, checksum) AS SELECT NULL, NULL, NULL;
    CREATE TEMP TRIGGER apply INSTEAD OF INSERT ON writes BEGIN
        DELETE FROM perdure_rows WHERE new.value IS NULL AND key = new.key;
        INSERT INTO perdure_rows SELECT new.key, new.value, new.checksum WHERE new.value IS NOT NULL
            ON CONFLICT (key) DO UPDATE SET value = excluded.value, checksum = excluded.checksum;
    END;
"""
# Each name in the parameter is a checksum and then a key, which saves parsing a list for each row.
_COMMIT = "INSERT INTO writes SELECT substr(key, 9), value, substr(key, 1, 8) FROM json_each(?)"
_NO_CHECKSUM = "-" * 8
_CLEAR = "BEGIN IMMEDIATE; DELETE FROM perdure_rows"
_LOOK_UP = f"{SELECT} WHERE key IN (SELECT value FROM json_each(?))"
# Row by row, since a window function would read every value up to the limit.
_COUNT_WITHIN_BUDGET = """(
    WITH RECURSIVE page (last, used) AS (
        SELECT min(key), 0 FROM perdure_rows WHERE key {} ?1
        UNION ALL SELECT
            (SELECT min(key) FROM perdure_rows WHERE key > last),
            used + (SELECT length(CAST(value AS BLOB)) FROM perdure_rows WHERE key = last)
        FROM page WHERE last < ?2 AND used < ?4 LIMIT ?3
    ) SELECT count(*) FROM page WHERE used < ?4
)"""

# After one of these the commit's last frame is not whole, so no restart can find the commit.
_NOT_WRITTEN = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_BUSY)


class SqliteBackend:
    kind: Kind = "sqlite"

    _portal: Portal
    _reader: aiosqlite.Connection
    _committer: Committer
    # The connection inside `_writer`.
    _bare_writer: sqlite3.Connection

    def __init__(self, path: Path, reader_uri: str) -> None:
        self.path = path
        self.reader_uri = reader_uri
        self.upkeep = Upkeep(f"checkpoint {path}", self.checkpoint)
        self._resources = AsyncExitStack()
        self._writer: aiosqlite.Connection | None = None
        self._failure: Exception | None = None
        # Held by whoever uses the writer's connection.
        self._writer_lock = trio.Lock()
        # None stands for a key that is known to be absent.
        self._cache: LRUCache[str, bytes | None] = LRUCache(CACHE_BYTES_MAX, _cost)
        self._lookups = Lookups(self._look_up)
        # The keys being looked up that no commit has written since the query began.
        self._cacheable: set[str] = set()

    @classmethod
    async def open(cls, path: Path, *, read_only_uri: str | None = None) -> Self:
        """Connect to a store that `database.prepare` or `database.survey` has accepted."""
        self = cls(path, read_only_uri or database.address(path, "mode=ro"))
        try:
            self._portal = await in_thread(Portal)
            self._resources.push_async_callback(in_thread, self._portal.close)
            with translating(path):
                if read_only_uri is None:
                    await self._start_writer()
                reader = await in_thread(database.connect_to_read, self.reader_uri)
                self._reader = await self._wrap(reader)
        except BaseException:
            await self._resources.aclose()
            raise
        return self

    async def _wrap(self, bare: sqlite3.Connection) -> aiosqlite.Connection:
        # Made on the loop, its thread is a daemon like the loop's, and cannot hold up an exit.
        connection = await self._portal.call(lambda: aiosqlite.Connection(lambda: bare, 64))
        self._resources.push_async_callback(self._portal.call, connection.close)
        return connection

    async def _start_writer(self) -> None:
        uri = database.address(self.path, "mode=rw")
        self._bare_writer = await in_thread(database.connect, uri)
        self._writer = writer = await self._wrap(self._bare_writer)
        self._committer = Committer()
        self._resources.push_async_callback(in_thread, self._committer.close)
        await self._portal.call(_run_script, writer, _WRITER_SETUP)
        [(mode,)] = await self._query(writer, "PRAGMA journal_mode = WAL")
        if mode != "wal":
            raise StoreUnavailable(f"{self.path} cannot use a write-ahead log; use a local disk")
        # After a failed sync, the log's last commit may be in pages that the kernel will never
        # write. A checkpoint writes it anew.
        await self.upkeep.attempt()

    async def _query(self, connection: aiosqlite.Connection, sql: str, *values: object) -> Any:
        return await self._portal.call(connection.execute_fetchall, sql, values)

    async def _read(self, sql: str, *values: object) -> Any:
        with translating(self.path):
            return await self._query(self._reader, sql, *values)

    def is_cached(self, key: str) -> bool:
        return key in self._cache

    async def get(self, key: str) -> bytes | None:
        if key in self._cache:
            return self._cache[key]
        return await self._lookups.get(key)

    async def _look_up(self, keys: set[str]) -> Found:
        self._cacheable = keys
        try:
            found: Found = {
                key: value
                if checksums.is_intact(key, value, stated)
                else checksums.mismatch(self.path, key)
                for key, value, stated in await self._read(_LOOK_UP, _json(list(keys)))
            }
            for key in self._cacheable:
                if not isinstance(value := found.get(key), Exception):
                    self._remember(key, value)
        finally:
            self._cacheable = set()
        return found

    def _remember(self, key: str, value: bytes | None) -> None:
        if value is None or len(value) <= CACHED_VALUE_BYTES_MAX:
            self._cache[key] = value
        else:
            self._cache.pop(key, None)

    def _forget_all(self) -> None:
        self._cache.clear()
        self._cacheable.clear()

    async def scan(
        self,
        prefix: str,
        *,
        after: str | None = None,
        limit: int | None = None,
        bytes_max: int | None = None,
    ) -> list[Row]:
        operator, start = (">=", prefix) if after is None or after < prefix else (">", after)
        values = [start, _end(prefix), -1 if limit is None else limit]
        count = "?3"
        if bytes_max is not None:
            count, values = _COUNT_WITHIN_BUDGET.format(operator), [*values, bytes_max]
        sql = f"{SELECT} WHERE key {operator} ?1 AND key < ?2 ORDER BY key LIMIT {count}"
        return list(checksums.verified(self.path, await self._read(sql, *values)))

    async def count(self, prefix: str) -> int:
        sql = "SELECT count(*) FROM perdure_rows WHERE key >= ? AND key < ?"
        [(rows,)] = await self._read(sql, prefix, _end(prefix))
        return int(rows)

    @asynccontextmanager
    async def everything(self) -> AsyncIterator[Chunks]:
        # A connection of its own, whose open statement holds the moment.
        with translating(self.path):
            connection = await in_thread(database.connect_to_read, self.reader_uri)
        try:
            with translating(self.path):
                cursor = await in_thread(connection.execute, f"{SELECT} ORDER BY key")
            pieces = in_chunks(checksums.verified(self.path, cursor))

            async def chunks() -> Chunks:
                with translating(self.path):
                    while chunk := await in_thread(lambda: next(pieces, None)):
                        yield chunk
                        await trio.lowlevel.checkpoint()

            try:
                yield chunks()
            finally:
                cursor.close()
        finally:
            await in_thread(connection.close)

    def _usable_writer(self) -> aiosqlite.Connection:
        if self._writer is None:
            raise StoreUnavailable(f"{self.path} is open for reading only")
        if self._failure:
            raise StoreUnavailable(f"{self.path} has yet to recover from: {self._failure}")
        return self._writer

    async def _write(self, step: Awaitable[None]) -> None:
        try:
            await step
        except Exception as error:
            self._failure = error
            self._forget_all()
            raise OutcomeUnknown(f"writing to {self.path} failed: {error}") from error

    # Ctrl-C must not fall between the commit and the cache.
    @trio.lowlevel.enable_ki_protection
    async def commit(self, writes: Writes) -> None:
        self._usable_writer()
        await acquire_quickly(self._writer_lock)
        try:
            await self._write(self._committer.run(_commit, self._bare_writer, writes))
        finally:
            self._writer_lock.release()
        for key, value in writes.items():
            self._remember(key, value)
        if self._cacheable:
            self._cacheable.difference_update(writes)
        self.upkeep.note()

    async def recover(self) -> None:
        if self._writer is None or self._failure is None:
            return
        async with self._writer_lock:
            try:
                await self._portal.call(self._writer.rollback)
                if database.error_code(self._failure) not in _NOT_WRITTEN:
                    # The failed commit may lie whole in the log, unseen now but found by a
                    # restart. A commit that changes nothing takes its place.
                    await self._query(self._writer, f"PRAGMA user_version = {FORMAT_VERSION}")
            except sqlite3.Error as error:
                raise StoreUnavailable(f"cannot recover {self.path}: {error}") from error
        self._forget_all()
        self._failure = None
        self.upkeep.note(urgent=True)  # On a full disk, a checkpoint frees the log for reuse.

    @trio.lowlevel.enable_ki_protection
    async def replace(self, chunks: Chunks) -> None:
        writer, call = self._usable_writer(), self._portal.call
        async with self._writer_lock:
            try:
                await self._write(call(_run_script, writer, _CLEAR))
                async for chunk in chunks:
                    await self._write(call(_insert, writer, chunk))
                await self._write(call(writer.commit))
            except BaseException:
                try:
                    await call(writer.rollback)
                except sqlite3.Error as error:
                    self._failure = error
                raise
            self._forget_all()
        self.upkeep.note(urgent=True)

    async def compact(self) -> None:
        self._usable_writer()
        async with self._writer_lock:
            with translating(self.path):
                await in_thread(_vacuum, self.path)

    async def checkpoint(self) -> float:
        """Move the log into the database. SQLite also does so itself, as the log passes 4 MB."""
        async with self._writer_lock:
            if self._writer is None or self._failure:
                return 0
            started = time.monotonic()
            # PASSIVE, because the other modes make commits wait for readers.
            [(_, frames, moved)] = await self._query(self._writer, "PRAGMA wal_checkpoint(PASSIVE)")
        if moved < frames:
            self.upkeep.note()
        return time.monotonic() - started

    async def aclose(self) -> None:
        with suppress(StoreUnavailable):
            await self.recover()
        await self.upkeep.attempt()
        with translating(self.path):
            await self._resources.aclose()


def _vacuum(path: Path) -> None:
    """On a connection of its own, since the writer's would build the copy in memory."""
    with closing(database.connect(database.address(path, "mode=rw"))) as connection:
        connection.executescript(f"{database.DURABLE} VACUUM;")
        [(busy, _, _)] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    if busy:
        raise StoreUnavailable(f"a backup or another reader keeps the log of {path}; compact again")


def _commit(writer: sqlite3.Connection, writes: Writes) -> None:
    parts: list[dict[str, str | None]] = [{}]
    size = 0
    for key, value in writes.items():
        if size > _STATEMENT_BYTES_MAX:
            parts.append({})
            size = 0
        if value is None:
            parts[-1][_NO_CHECKSUM + key] = None
        else:
            parts[-1][checksums.checksum(key, value) + key] = value.decode()
        size += len(key) + len(value or b"")
    if len(parts) == 1:
        writer.execute(_COMMIT, (_json(parts[0]),))
        return
    # If this fails part way, `recover` rolls it back.
    writer.execute("BEGIN IMMEDIATE")
    writer.executemany(_COMMIT, ((_json(part),) for part in parts))
    writer.execute("COMMIT")


# A cursor is closed on its connection's thread, and not left for the garbage collector's.
async def _run_script(connection: aiosqlite.Connection, script: str) -> None:
    await (await connection.executescript(script)).close()


async def _insert(writer: aiosqlite.Connection, rows: Sequence[Row]) -> None:
    await (await writer.executemany(INSERT, checksums.with_checksums(rows))).close()


def _json(value: object) -> str:
    return orjson.dumps(value).decode()


def _end(prefix: str) -> str | bytes:
    """In SQLite's order, a blob follows all text."""
    return end_of(prefix) if prefix else b""


def _cost(value: bytes | None) -> int:
    return 2 * ROW_OVERHEAD_BYTES + len(value or b"")
