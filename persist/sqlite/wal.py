"""Tells a torn end of SQLite's write-ahead log from damage in its middle.

SQLite stops reading at the first bad frame and says nothing, so one flipped bit would silently
undo every later commit. The layout is that of https://sqlite.org/fileformat2.html#walformat. Each
frame's checksum continues from the one stored before it, so a frame can be verified on its own.
"""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from perdure.persist.errors import damage_at
from perdure.persist.local.disk import Disk, beside

# Magic, version, page size, checkpoint number, salt, and the two halves of the checksum.
_HEADER = struct.Struct(">4I8s2I")
# Page number, the database's size if the frame commits, salt, and the checksum.
_FRAME = struct.Struct(">2I8s2I")
_BYTE_ORDERS = {0x377F0682: "<", 0x377F0683: ">"}
_PAGE_SIZES = {1 << power for power in range(9, 17)}


class Tail(NamedTuple):
    offset: int
    data: bytes


class Frame(NamedTuple):
    start: int
    end: int
    # False for what is left of earlier rounds, since SQLite writes over its log from the start.
    current: bool
    valid: bool
    commits: bool
    page: int


def has_frames(log: Path) -> bool:
    try:
        with log.open("rb") as file:
            start = file.read(_HEADER.size + 1)
    except FileNotFoundError:
        return False
    return len(start) > _HEADER.size and _header_is_valid(start)


def torn_tail(disk: Disk, database: Path) -> Tail | None:
    """What follows the last whole commit. Raises `StoreDamaged` if that is more than one batch."""
    if not disk.exists(log := beside(database, "-wal")):
        return None
    with disk.reader(log) as file:
        header = file.read(_HEADER.size)
        if not file.read(1):
            return None
        # The header is synced before any frame is written. So a crash can tear it only as the
        # log starts again, when the frames behind it are all in the database.
        if not _header_is_valid(header):
            file.seek(0)
            if _is_checkpointed(disk, database, whole := file.read()):
                return Tail(0, whole)
            raise damage_at(log, 0, "its header fails its checksum")

        committed = end = _HEADER.size
        first_bad: int | None = None
        after_commit = False
        for frame in _frames(file, header):
            if first_bad is None and not frame.valid:
                first_bad = frame.start
            elif first_bad is None and frame.commits:
                committed = frame.end
            elif first_bad is not None and frame.valid and after_commit:
                raise damage_at(log, first_bad, "a batch fails its checksum, and others follow it")
            after_commit = frame.commits
            if frame.current:
                end = frame.end
        file.seek(committed)
        return Tail(committed, file.read(end - committed)) if end > committed else None


def _is_checkpointed(disk: Disk, database: Path, log: bytes) -> bool:
    if (page_size := _HEADER.unpack_from(log)[2]) not in _PAGE_SIZES:
        return False
    if len(log) < _HEADER.size + _FRAME.size + page_size:
        return True
    frames = _frames_of_round(log, _HEADER.size, page_size)
    if not frames[0].page:
        return False
    # No checksum covers a salt. So where the second frame has another, the first was a round of
    # its own only if it commits, and the second does not continue its checksum.
    if len(frames) > 1 and not frames[1].current:
        second = _frames_of_round(log, frames[1].start, page_size)[1]
        if second.valid or not frames[0].commits:
            return False
    # The first frame's checksum continues from the header's, and so may fail though it is whole.
    commits = (f.end for f in frames if f.commits and (f.valid or f is frames[0]))
    committed = max(commits, default=0)
    newest = {frame.page: frame for frame in frames if frame.current and frame.end <= committed}
    with disk.reader(database) as file:
        for page, frame in newest.items():
            file.seek(max(page - 1, 0) * page_size)
            if file.read(page_size) != log[frame.start + _FRAME.size : frame.end]:
                return False
    return True


def page_size_in(log: bytes) -> int | None:
    sound = len(log) >= _HEADER.size and _header_is_valid(log)
    return _HEADER.unpack_from(log)[2] if sound else None


def frames_despite_damage(log: bytes, page_size: int) -> list[Frame]:
    if page_size_in(log):
        return list(_frames(io.BytesIO(log), log[: _HEADER.size]))
    if len(log) < _HEADER.size + _FRAME.size:
        return []
    for start in range(_HEADER.size, len(log) - _FRAME.size + 1, _FRAME.size + page_size):
        if any(_FRAME.unpack_from(log, start)[2]):
            frames = _frames_of_round(log, start, page_size)
            if any(frame.valid for frame in frames):
                return frames
    return [Frame(0, len(log), True, False, False, 0)]


def _frames_of_round(log: bytes, start: int, page_size: int) -> list[Frame]:
    """By the salt of the frame at `start`, and in the byte order that verifies most frames."""
    salt, stored = _FRAME.unpack_from(log, start)[2], _HEADER.unpack_from(log)[5:]
    headers = (_HEADER.pack(magic, 0, page_size, 0, salt, *stored) for magic in _BYTE_ORDERS)
    readings = (list(_frames(io.BytesIO(log), header)) for header in headers)
    return max(readings, key=lambda frames: sum(frame.valid for frame in frames))


def _header_is_valid(header: bytes) -> bool:
    magic, _, page_size, _, _, *stored = _HEADER.unpack_from(header)
    if magic not in _BYTE_ORDERS or page_size not in _PAGE_SIZES:
        return False
    return _checksum(_BYTE_ORDERS[magic], header[:24], [0, 0]) == stored


def _frames(file: BinaryIO, header: bytes) -> Iterator[Frame]:
    magic, _, page_size, _, salt, *stored = _HEADER.unpack(header)
    start, size = file.seek(_HEADER.size), _FRAME.size + page_size
    previous = [stored]
    while len(data := file.read(size)) >= _FRAME.size:
        page, commits, frame_salt, *stored = _FRAME.unpack_from(data)
        current = frame_salt == salt
        computed = []
        if current and len(data) == size:
            checked = data[:8] + data[_FRAME.size :]
            computed = [_checksum(_BYTE_ORDERS[magic], checked, seed) for seed in previous]
        valid = stored in computed
        yield Frame(start, start + len(data), current, valid, bool(commits), page)
        # In a bad frame, it may be the stored checksum that is wrong.
        previous = [stored] if valid else [stored, *computed[:1]]
        start += size


def _checksum(byte_order: str, data: bytes, previous: list[int]) -> list[int]:
    first, second = previous
    for one, other in struct.iter_unpack(byte_order + "2I", data):
        first = (first + one + second) & 0xFFFFFFFF
        second = (second + other + first) & 0xFFFFFFFF
    return [first, second]
