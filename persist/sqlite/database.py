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

from perdure.persist.backend import FORMAT_VERSION, Row, log_raised_format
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
from perdure.persist.sqlite import checksums, wal

APPLICATION_ID = int.from_bytes(b"prdr")
# How long another program may hold the database's own lock before a call fails.
BUSY_TIMEOUT_S = 10.0

# With a rowid, a search compares keys alone. Without, it would load each large value that it met.
_TABLE = (
    "CREATE TABLE perdure_rows (key TEXT PRIMARY KEY NOT NULL, value TEXT NOT NULL, checksum TEXT)"
)
_ADD_CHECKSUMS = ("ALTER TABLE perdure_rows ADD COLUMN checksum TEXT", checksums.INDEX)
# All that states the format.
_LABELS = (
    "DROP VIEW IF EXISTS agent_runtime_snapshot",
    f"""CREATE VIEW agent_runtime_snapshot (id, data) AS
        SELECT 1, '{{"version":{FORMAT_VERSION},"rows":{{'
            || coalesce(group_concat('"' || key || '":' || value, ','), '') || '}}}}'
        FROM (SELECT key, value FROM perdure_rows ORDER BY key)""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_SCHEMA = (_TABLE, checksums.INDEX, *_LABELS)
_WITHOUT_CHECKSUMS = """
    CREATE TEMP VIEW perdure_rows AS SELECT key, value, NULL AS checksum FROM main.perdure_rows
"""
DURABLE = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON;"
# Their rows pass through `checksums.verified` and `checksums.with_checksums`.
SELECT = "SELECT key, CAST(value AS BLOB), checksum FROM perdure_rows"
INSERT = "INSERT INTO perdure_rows VALUES (?, CAST(? AS TEXT), ?)"

# "blank" has no tables yet, and "dal" is version 1.
Layout = Literal["rows", "blank", "dal"]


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


def connect_to_read(uri: str) -> sqlite3.Connection:
    """Rows of another format are shown as this one's, with no checksums."""
    connection = connect(uri)
    try:
        if not _has_checksums(connection) or _version(connection) > FORMAT_VERSION:
            connection.execute(_WITHOUT_CHECKSUMS)
    except BaseException:
        connection.close()
        raise
    return connection


def _version(connection: sqlite3.Connection) -> int:
    [(version,)] = connection.execute("PRAGMA user_version")
    return int(version)


def _has_checksums(connection: sqlite3.Connection) -> bool:
    columns = connection.execute("PRAGMA main.table_info(perdure_rows)").fetchall()
    return any(name == "checksum" for _, name, *_ in columns)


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
    version = _version(connection)
    if application == APPLICATION_ID or "perdure_rows" in kinds:
        if not salvage:
            refuse_newer(path, version)
        if "perdure_rows" not in kinds:
            raise _damage(path, "its table of rows is missing")
        if version == FORMAT_VERSION and not _has_checksums(connection):
            raise _damage(path, "its column of checksums is missing")
        return "rows"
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
    with closing(connect_to_read(uri)) as connection:
        layout = recognise(path, connection, salvage=salvage)
        if tail := wal.torn_tail(disk, path):
            warn(f"{path}-wal ends in a torn batch at offset {tail.offset}, which is ignored")
        if layout == "dal":
            warn(not_migrated(path))
            return _dal_rows(path, _dal_text(connection), upgrade, warn)
        if layout == "blank":
            return {}
        return dict(checksums.verified(path, connection.execute(SELECT))) if salvage else None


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
        outdated = layout == "rows" and _version(connection) < FORMAT_VERSION
        unverified = layout == "rows" and not outdated and checksums.any_missing(connection)
    log = beside(path, "-wal")
    tail = wal.torn_tail(disk, path)
    rows = _dal_rows(path, text, upgrade, warn)

    adopt(disk, path)
    if tail:
        aside = save_aside(disk, log, ".torn", tail.data)
        warn(f"{log} ended in a torn batch at offset {tail.offset}, saved as {aside}")
    if tail and not tail.offset:
        # SQLite would take its salt from the torn header, and the old frames would pass for new.
        with writing(disk, path) as descriptor:
            disk.sync(descriptor)
        with writing(disk, log) as descriptor:
            disk.truncate(descriptor, 0)
    if disk.exists(log):
        # A killed process can leave a commit that exists only in the page cache.
        with writing(disk, log) as descriptor:
            disk.sync(descriptor)
    if layout != "rows":
        _migrate(disk, path, layout, text, rows, warn)
    elif outdated or unverified:
        with closing(connect(address(path, "mode=rw"))) as connection:
            connection.executescript(DURABLE)
            if outdated:
                _raise_format(path, connection)
            filled = checksums.fill_in(path, connection)
        if unverified:
            warn(f"{path} had no checksum for {filled:,} of its rows, so they are accepted as is")


def _raise_format(path: Path, connection: sqlite3.Connection) -> None:
    columns = () if _has_checksums(connection) else _ADD_CHECKSUMS
    connection.executescript(";".join(("BEGIN IMMEDIATE", *columns, *_LABELS, "COMMIT")))
    log_raised_format(path)


def _migrate(
    disk: Disk, path: Path, layout: Layout, text: bytes | None, rows: dict[str, bytes], warn: Warn
) -> None:
    with closing(connect(address(path, "mode=rw"))) as connection:
        connection.executescript(DURABLE + "BEGIN IMMEDIATE")
        kept = None
        if layout == "dal":
            if _dal_text(connection) != text:
                raise StoreLocked(f"{path} is being written by dal; stop it first")
            with Draft(disk, path, like=path, private=True) as copy:
                back_up(address(path, "mode=ro"), copy.path)
                kept = keep_original(disk, path, copy)
            connection.execute("DROP TABLE agent_runtime_snapshot")
        for statement in _SCHEMA:
            connection.execute(statement)
        connection.executemany(INSERT, checksums.with_checksums(rows.items()))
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
        self._connection.executemany(INSERT, checksums.with_checksums(rows))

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


def check_rows(path: Path, uri: str) -> int:
    """Verify each row, and count them."""
    with translating(path), closing(connect_to_read(uri)) as connection:
        return sum(1 for _ in checksums.verified(path, connection.execute(SELECT)))


def check_integrity(path: Path, uri: str) -> None:
    with translating(path), closing(connect(uri)) as connection:
        findings = [finding for (finding,) in connection.execute("PRAGMA integrity_check(5)")]
    if findings != ["ok"]:
        raise _damage(path, "; ".join(findings).replace("\n", " "))
