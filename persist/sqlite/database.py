"""An SQLite store as a file: its schema, and creating, recognising, migrating and copying it.

Everything here blocks, and belongs in a thread. Closing any descriptor of a database drops all of
the process's POSIX locks on it, so the file is opened outside SQLite only while the store's own
lock proves that the process has no connection to it.
"""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Literal

from perdure.persist.backend import FORMAT_VERSION, Row
from perdure.persist.errors import DAMAGE_CURE, Invalid, StoreDamaged, StoreLocked, StoreUnavailable
from perdure.persist.file.snapshot import Version1, parse_snapshot, refuse_newer
from perdure.persist.local.disk import Disk, Draft, adopt, beside, save_aside, writing
from perdure.persist.local.upgrading import (
    Upgrade,
    Warn,
    convert,
    keep_original,
    migrated,
    not_migrated,
)
from perdure.persist.sqlite import wal

APPLICATION_ID = int.from_bytes(b"prdr")
# How long another program may hold the database's own lock before a call fails.
BUSY_TIMEOUT_S = 10.0

# With a rowid, a search compares keys alone. Without, it would load each large value that it met.
_SCHEMA = (
    "CREATE TABLE perdure_rows (key TEXT PRIMARY KEY NOT NULL, value TEXT NOT NULL)",
    f"""CREATE VIEW agent_runtime_snapshot (id, data) AS
        SELECT 1, '{{"version":{FORMAT_VERSION},"rows":{{'
            || coalesce(group_concat('"' || key || '":' || value, ','), '') || '}}}}'
        FROM (SELECT key, value FROM perdure_rows ORDER BY key)""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
DURABLE = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON;"
SELECT = "SELECT key, CAST(value AS BLOB) FROM perdure_rows"
INSERT = "INSERT INTO perdure_rows VALUES (?, CAST(? AS TEXT))"

# "blank" has no tables yet, and "dal" is version 1.
Layout = Literal["current", "blank", "dal"]


@contextmanager
def translating(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into perdure's."""
    try:
        yield
    except sqlite3.Error as error:
        code = error_code(error) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or "decode" in str(error):
            raise _damage(path, str(error)) from error
        raise StoreUnavailable(f"cannot use {path}: {error}") from error


def error_code(error: Exception) -> int:
    """SQLite's extended result code, or 0 for an error from elsewhere."""
    return getattr(error, "sqlite_errorcode", 0)


def _damage(path: Path, reason: str) -> StoreDamaged:
    return StoreDamaged(f"{path} is damaged: {reason}; {DAMAGE_CURE}")


def address(path: Path, options: str) -> str:
    return f"{path.as_uri()}?{options}"


def connect(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(
        uri, uri=True, timeout=BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False
    )


@contextmanager
def untouched(path: Path) -> Iterator[str]:
    """An address at which a store that has no writer is read without a file being written."""
    logs = [beside(path, "-wal")] if wal.has_frames(beside(path, "-wal")) else []
    if beside(path, "-journal").exists():
        logs.append(beside(path, "-journal"))
    if not logs:
        yield address(path, "immutable=1")
    elif logs == [beside(path, "-wal")] and beside(path, "-shm").exists():
        yield address(path, "mode=ro&readonly_shm=1")
    else:
        # SQLite cannot recover from these logs without writing, so it gets a copy to write to.
        with tempfile.TemporaryDirectory() as folder:
            for file in (path, *logs):
                shutil.copyfile(file, Path(folder, file.name))
            copy = Path(folder, path.name)
            settle(copy)
            yield address(copy, "immutable=1")


def settle(path: Path) -> None:
    """Have SQLite move its logs into the database, as it does when the last connection closes."""
    with closing(connect(address(path, "mode=rw"))) as connection:
        connection.executescript(DURABLE + "SELECT count(*) FROM sqlite_master")


def recognise(path: Path, connection: sqlite3.Connection, *, salvage: bool = False) -> Layout:
    kinds = dict(connection.execute("SELECT name, type FROM sqlite_master"))
    [(application,)] = connection.execute("PRAGMA application_id")
    [(version,)] = connection.execute("PRAGMA user_version")
    if application == APPLICATION_ID or "perdure_rows" in kinds:
        if not salvage:
            refuse_newer(path, version)
        if "perdure_rows" not in kinds:
            raise _damage(path, "its table of rows is missing")
        return "current"
    if kinds.get("agent_runtime_snapshot") == "table":
        return "dal"
    if kinds or application or version:
        raise Invalid(f"{path} is the SQLite database of another program; use another path")
    return "blank"


def _dal_text(connection: sqlite3.Connection) -> bytes | None:
    query = "SELECT CAST(data AS BLOB) FROM agent_runtime_snapshot"
    return next((data for (data,) in connection.execute(query).fetchall()), None)


def _dal_rows(
    path: Path, text: bytes | None, upgrade: Upgrade | None, warn: Warn
) -> dict[str, bytes]:
    if text is None:
        return {}
    snapshot = parse_snapshot(path, text)
    if not isinstance(snapshot, Version1):
        raise _damage(path, "dal's table does not hold dal's format")
    return convert(path, snapshot.text, upgrade, warn)


def survey(
    disk: Disk, path: Path, uri: str, upgrade: Upgrade | None, warn: Warn, *, salvage: bool = False
) -> dict[str, bytes] | None:
    """Look a store over for a reader. Gives its rows, unless they can be read in place."""
    with closing(connect(uri)) as connection:
        layout = recognise(path, connection, salvage=salvage)
        if tail := wal.torn_tail(disk, beside(path, "-wal")):
            warn(f"{path}-wal ends in a torn batch at offset {tail.offset}, which is ignored")
        if layout == "dal":
            warn(not_migrated(path))
            return _dal_rows(path, _dal_text(connection), upgrade, warn)
        if layout == "blank":
            return {}
        return dict(connection.execute(SELECT)) if salvage else None


def prepare(disk: Disk, path: Path, upgrade: Upgrade | None, warn: Warn) -> None:
    """Make a store fit for writing. One that is refused is left as it was."""
    if not disk.exists(path):
        with Draft(disk, path, like=None) as draft:
            with closing(DatabaseWriter(draft.path)) as writer:
                writer.finish()
            draft.publish()
        return

    with untouched(path) as uri, closing(connect(uri)) as connection:
        layout = recognise(path, connection)
        text = _dal_text(connection) if layout == "dal" else None
    log = beside(path, "-wal")
    tail = wal.torn_tail(disk, log)
    rows = _dal_rows(path, text, upgrade, warn)

    adopt(disk, path)
    if tail:
        aside = save_aside(disk, log, ".torn", tail.data)
        warn(f"{log} ended in a torn batch at offset {tail.offset}, saved as {aside}")
    if disk.exists(log):
        # A killed process can leave a commit that exists only in the page cache.
        with writing(disk, log) as descriptor:
            disk.sync(descriptor)
    if layout != "current":
        _migrate(disk, path, layout, text, rows, warn)


def _migrate(
    disk: Disk, path: Path, layout: Layout, text: bytes | None, rows: dict[str, bytes], warn: Warn
) -> None:
    with closing(connect(address(path, "mode=rw"))) as connection:
        connection.executescript(DURABLE + "BEGIN IMMEDIATE")
        kept = None
        if layout == "dal":
            if _dal_text(connection) != text:
                raise StoreLocked(f"{path} is being written by dal; stop it first")
            with Draft(disk, path, like=path) as copy:
                back_up(address(path, "mode=ro"), copy.path)
                kept = keep_original(disk, path, copy)
            connection.execute("DROP TABLE agent_runtime_snapshot")
        for statement in _SCHEMA:
            connection.execute(statement)
        connection.executemany(INSERT, rows.items())
        connection.execute("COMMIT")
    if kept:
        warn(migrated(path, kept))


def _connect_to_draft(draft: Path) -> sqlite3.Connection:
    """A draft needs no log and no syncs of SQLite's: it counts only once it is published."""
    connection = connect(address(draft, "mode=rw"))
    connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
    return connection


class DatabaseWriter:
    """Fills a draft with a new store."""

    def __init__(self, draft: Path) -> None:
        self._connection = _connect_to_draft(draft)
        self._connection.executescript(";".join(("BEGIN", *_SCHEMA)))

    def add(self, rows: Iterable[Row]) -> None:
        self._connection.executemany(INSERT, rows)

    def finish(self) -> None:
        self._connection.commit()
        self._connection.executescript("PRAGMA journal_mode = WAL")
        self.close()

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self._connection.close()


def back_up(uri: str, draft: Path) -> None:
    """Copy in one step, since a commit would make a copy in several start again."""
    with closing(connect(uri)) as source, closing(_connect_to_draft(draft)) as target:
        # `backup` itself would wait for a lock for ever. This waits as long as any other call.
        source.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
        source.backup(target)


def count_rows(draft: Path) -> int:
    with closing(connect(address(draft, "immutable=1"))) as connection:
        [(rows,)] = connection.execute("SELECT count(*) FROM perdure_rows")
    return int(rows)


def check_integrity(path: Path, uri: str) -> None:
    with translating(path), closing(connect(uri)) as connection:
        findings = [finding for (finding,) in connection.execute("PRAGMA integrity_check(5)")]
    if findings != ["ok"]:
        raise _damage(path, "; ".join(findings).replace("\n", " "))
