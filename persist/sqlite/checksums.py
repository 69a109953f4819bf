"""The checksum of each row, since SQLite keeps none of its pages.

A row may have none: it is of format 2, or was edited by hand. Such a row is taken as it is, and
gets one when the store is next opened for writing.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from zlib import crc32

from perdure.persist.backend import Row
from perdure.persist.errors import DAMAGE_CURE, StoreDamaged
from perdure.persist.memory import ROW_OVERHEAD_BYTES

# A key, a value and their checksum.
Stored = tuple[str, bytes, str | None]

# It is nearly always empty, and spares an opening from reading the table.
INDEX = "CREATE INDEX perdure_unverified ON perdure_rows (checksum) WHERE checksum IS NULL"
_UNVERIFIED = "SELECT rowid, key, CAST(value AS BLOB) FROM perdure_rows WHERE checksum IS NULL"

# Given more at once, `crc32` lets go of the GIL, and a commit would wait for it once a row.
_PIECE_BYTES = 5 * 1024
_FILL_BYTES = 2 * 1024 * 1024


def checksum(key: str, value: bytes) -> str:
    crc = crc32(key.encode() + b"\0")
    for start in range(0, len(value), _PIECE_BYTES):
        crc = crc32(value[start : start + _PIECE_BYTES], crc)
    return f"{crc:08x}"


def with_checksums(rows: Iterable[Row]) -> Iterator[Stored]:
    return ((key, value, checksum(key, value)) for key, value in rows)


def is_intact(key: object, value: object, stated: object) -> bool:
    """Damage can change a column's type too."""
    if type(key) is not str or type(value) is not bytes:
        return False
    return stated is None or stated == checksum(key, value)


def verified(path: Path, rows: Iterable[Stored]) -> Iterator[Row]:
    for key, value, stated in rows:
        if not is_intact(key, value, stated):
            raise mismatch(path, key)
        yield key, value


def mismatch(path: Path, key: str) -> StoreDamaged:
    return StoreDamaged(
        f"{path} is damaged: the row {key!r} does not match its checksum; {DAMAGE_CURE}. If you"
        " edited it on purpose, set its checksum to NULL"
    )


def any_missing(connection: sqlite3.Connection) -> bool:
    [(found,)] = connection.execute(f"SELECT EXISTS ({_UNVERIFIED})")
    return bool(found)


def fill_in(path: Path, connection: sqlite3.Connection) -> int:
    """Give a checksum to each row that has none, and count those.

    It commits piece by piece, so neither memory nor the log grows with the store, and whoever
    opens the store after a crash goes on where this stopped.
    """
    filled = 0
    while True:
        connection.execute("BEGIN IMMEDIATE")
        updates = _next_piece(path, connection)
        connection.executemany("UPDATE perdure_rows SET checksum = ? WHERE rowid = ?", updates)
        connection.execute("COMMIT")
        if not updates:
            return filled
        filled += len(updates)


def _next_piece(path: Path, connection: sqlite3.Connection) -> list[tuple[str, int]]:
    updates, size = [], 0
    with closing(connection.execute(_UNVERIFIED)) as rows:
        for rowid, key, value in rows:
            if not is_intact(key, value, None):
                raise mismatch(path, key)
            updates.append((checksum(key, value), rowid))
            if (size := size + len(value) + ROW_OVERHEAD_BYTES) >= _FILL_BYTES:
                break
    return updates
