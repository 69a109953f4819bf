"""Tells a trap of SQLite's steps, which do not pass through a `Disk`.

SQLite lets a test replace the system calls that it makes (`xSetSystemCall` in
https://sqlite.org/c3ref/vfs.html). Nothing here is undone, since the process is about to die.
"""

import _sqlite3
import ctypes
import os
from contextlib import suppress
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_size_t, c_ssize_t, c_void_p
from pathlib import Path

from perdure.chaos.plans import Point
from perdure.chaos.traps import Trap
from perdure.persist.backend import Writes
from perdure.persist.local.disk import beside
from perdure.persist.sqlite.backend import SqliteBackend

_FRAME_HEADER_BYTES = 24

_Pwrite = CFUNCTYPE(c_ssize_t, c_int, c_void_p, c_size_t, c_int64, use_errno=True)
# C holds no reference to a callback.
_installed: list[object] = []


class _Vfs(ctypes.Structure):
    _fields_ = (
        ("version", c_int),
        ("sizes", c_int * 2),
        ("other_members", c_void_p * 16),
        ("set_system_call", CFUNCTYPE(c_int, c_void_p, c_char_p, _Pwrite)),
        ("get_system_call", CFUNCTYPE(c_void_p, c_void_p, c_char_p)),
    )


def _find_pwrite() -> tuple[_Vfs, bytes, int] | None:
    try:
        find = ctypes.CDLL(getattr(_sqlite3, "__file__", None)).sqlite3_vfs_find
    except (OSError, AttributeError):
        return None
    find.restype = POINTER(_Vfs)
    vfs = find(None).contents
    for name in (b"pwrite64", b"pwrite") if vfs.version >= 3 else ():
        if address := vfs.get_system_call(ctypes.byref(vfs), name):
            return vfs, name, address
    return None


def can_trap_writes() -> bool:
    """Some builds of Python hide the SQLite inside them."""
    return _find_pwrite() is not None


def trap_sqlite(trap: Trap, store: Path) -> None:
    _trap_writes(trap, store)
    commit = SqliteBackend.commit

    async def trapped_commit(backend: SqliteBackend, writes: Writes) -> None:
        await commit(backend, writes)
        trap.step(Point.AFTER_SYNC)

    # The sync is not among the calls that can be replaced, but a commit ends with it.
    SqliteBackend.commit = trapped_commit  # type: ignore[assignment,method-assign]


def _trap_writes(trap: Trap, store: Path) -> None:
    if (found := _find_pwrite()) is None:
        return
    vfs, name, address = found
    pwrite, log, committing = _Pwrite(address), beside(store, "-wal"), False

    def trapped_pwrite(descriptor: int, data: int, size: int, offset: int) -> int:
        nonlocal committing
        if in_log := _is_file(descriptor, log):
            trap.step_in_write(size, lambda n: pwrite(descriptor, data, n, offset), Point.APPEND)
        elif _is_file(descriptor, store):
            # A kill cannot tear a page of the database: the kernel takes it in one piece.
            trap.step(Point.FOLD)
        written: int = pwrite(descriptor, data, size, offset)
        if in_log and committing:
            trap.step(Point.BEFORE_SYNC)
        # A frame is written as a header and then a page. The header of a commit's last has a size.
        committing = in_log and size == _FRAME_HEADER_BYTES and any(ctypes.string_at(data + 4, 4))
        return written

    _installed.append(callback := _Pwrite(trapped_pwrite))
    vfs.set_system_call(ctypes.byref(vfs), name, callback)


def _is_file(descriptor: int, path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False
