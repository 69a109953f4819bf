"""One writer for each store, or any number of readers.

The writer holds `flock` on `<store>.lock`, which is never renamed or deleted, and writes its
name there. The kernel releases the lock when the process dies, so none is ever stale.

A store that no writer has opened, such as a backup, has no lock file and is not given one by a
read. A reader locks the store's own file instead, and a writer checks for that as it opens.
"""

import fcntl
import os
import re
import sys
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from perdure.persist.errors import StoreLocked
from perdure.persist.local.disk import PRIVATE, beside

# A probe of the store's status must not make a restart fail.
READER_PATIENCE_S = 5

_HOLDER_BYTES_MAX = 512
_READER = "a process that is reading or copying it"


class Lock:
    """A held `flock`."""

    def __init__(self, descriptor: int, store: Path, *, shared: bool) -> None:
        self._descriptor = descriptor
        self._signed = False
        _held.add(self)
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except OSError as error:
            self.release()
            if isinstance(error, BlockingIOError):
                raise _in_use(store, _holder(store)) from None
            raise

    def sign(self) -> None:
        # Options and addresses are left out, since they can hold secrets.
        program, *arguments = map(str, sys.argv or [""])
        if program.startswith("-") or not program:
            program = sys.executable
        words = takewhile(lambda word: not re.search("^-|=|://", word), arguments)
        name = f"process {os.getpid()} ({' '.join([program, *words])[:200]})\n"
        self._signed = True
        # The name is a courtesy, which a full disk must not turn into a failure.
        with suppress(OSError):
            os.ftruncate(self._descriptor, 0)
            os.pwrite(self._descriptor, name.encode(errors="replace"), 0)

    def release(self) -> None:
        if self not in _held:
            return
        _held.remove(self)
        if self._signed:
            with suppress(OSError):
                os.ftruncate(self._descriptor, 0)
        # Closing is not enough while a child between fork and exec shares the descriptor.
        with suppress(OSError):
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        os.close(self._descriptor)


_held: set[Lock] = set()


def _disown() -> None:
    """A forked child would otherwise keep the store locked after its parent's death."""
    while _held:
        os.close(_held.pop()._descriptor)


os.register_at_fork(after_in_child=_disown)


def lock_path(store: Path) -> Path:
    return beside(store, ".lock")


def lock_to_write(store: Path) -> Lock:
    """Waits a little for those who only read, and not at all for another writer."""
    deadline = time.monotonic() + READER_PATIENCE_S
    while True:
        try:
            return _lock_to_write(store)
        except StoreLocked as error:
            if _READER not in str(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.02)


def _lock_to_write(store: Path) -> Lock:
    # Whoever can open the lock can hold it, so it is for those alone who can open the store.
    mode = PRIVATE | (store.stat().st_mode & 0o666 if store.exists() else 0)
    lock = Lock(os.open(lock_path(store), os.O_RDWR | os.O_CREAT, mode), store, shared=False)
    try:
        with suppress(FileNotFoundError):
            Lock(os.open(store, os.O_RDONLY), store, shared=False).release()
    except StoreLocked:
        lock.release()
        raise _in_use(store, _READER) from None
    except BaseException:
        lock.release()
        raise
    lock.sign()
    return lock


def lock_briefly(store: Path, *, shared: bool) -> Lock | None:
    """Keep writers out, without creating a file. None if there is no file to lock."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return Lock(os.open(lock_path(store), os.O_RDONLY), store, shared=shared)
    try:
        lock = Lock(os.open(store, os.O_RDONLY), store, shared=shared)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if lock_path(store).exists():  # A writer came between the two steps.
        lock.release()
        return lock_briefly(store, shared=shared)
    return lock


def _holder(store: Path) -> str:
    with suppress(OSError), lock_path(store).open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            name = file.read(_HOLDER_BYTES_MAX).decode(errors="replace").strip()
            return name or "another process"
    return _READER


def _in_use(store: Path, holder: str) -> StoreLocked:
    return StoreLocked(f"{store} is in use by {holder}; stop it, or use another path")
