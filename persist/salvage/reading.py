"""From a store's files, in whatever state, to the rows that can be read."""

import re
import sqlite3
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from perdure.persist.errors import NotFound, StoreDamaged, StoreUnavailable
from perdure.persist.local.disk import Disk, beside, reporting
from perdure.persist.local.location import SQLITE_MAGIC, DiskKind, journals_of, logs_of
from perdure.persist.local.lock import lock_briefly
from perdure.persist.salvage.btrees import Record
from perdure.persist.salvage.databases import page_size_of, salvage_database, take_row
from perdure.persist.salvage.findings import Findings
from perdure.persist.salvage.journals import Replay
from perdure.persist.salvage.snapshots import salvage_snapshot
from perdure.persist.sqlite import database, wal

# Adds to the findings what is left of dal's snapshot, which came from the file of that name.
SalvageDal = Callable[[str, bytes, Findings], None]

_AS_BYTES = (
    "SELECT CAST(key AS BLOB), CAST(value AS BLOB), CAST(checksum AS BLOB) FROM perdure_rows"
)
_OURS = re.compile(rb'"last_batch"|\n    "(?:agent|agents|kb|pages|queue)/')
_DALS = re.compile(rb'"(?:agent_contexts|performance_metrics|evolution_store|message_bus)"')


def salvage(path: Path, salvage_dal: SalvageDal) -> tuple[Findings, DiskKind]:
    """Blocks. Raises `StoreLocked` while the store has a writer."""
    found, log = Findings(), beside(path, "-wal")
    with reporting(f"read {path}"), ExitStack() as stack:
        if not (path.exists() or logs_of(Disk(), path)):
            raise NotFound(f"there is no store at {path}")
        if lock := lock_briefly(path, shared=True):
            stack.callback(lock.release)
        data, journals = _content(path), journals_of(Disk(), path)
        if not data:
            reason = "it is empty" if path.exists() else "it is missing"
            found.lose(path.name, f"{reason}; only what was written since the last fold is left")

        if _is_database(data) or (not data and log.exists()):
            if not _read_sound_database(path, found) and (
                text := salvage_database(path, data, _content(log), found)
            ):
                salvage_dal(path.name, text, found)
            return found, "sqlite"
        if data.startswith(b'{"checksum"') and b'\t"length"' in data[:40]:
            # A journal that was renamed, as one is that does not continue its snapshot.
            data, journals = b"", [path]
        if _DALS.search(data) and not _OURS.search(data):
            salvage_dal(path.name, data, found)
            return found, "file"
        replay = Replay(found, salvage_snapshot(path, data, found) if data else None)
        for journal in journals:
            replay.add(journal, journal.read_bytes())
        replay.finish()
    return found, "file"


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _is_database(data: bytes) -> bool:
    return data.startswith(SQLITE_MAGIC) or page_size_of(data) is not None


def _read_sound_database(path: Path, found: Findings) -> bool:
    """SQLite itself is the better reader of a file in which it finds no fault."""
    with suppress(StoreDamaged, StoreUnavailable, sqlite3.Error, UnicodeDecodeError):
        if not _content(path):
            return False
        with database.untouched(path) as uri, closing(database.connect_to_read(uri)) as connection:
            database.check_integrity(path, uri)
            if database.recognise(path, connection) != "rows":
                return False
            if wal.torn_tail(Disk(), path):
                return False
            rows = connection.execute(_AS_BYTES).fetchall()
        for columns in rows:
            take_row(Record(list(columns), whole=True), path.name, found)
        return True
    return False
