"""The calls that reach the disk, and the order of them that publishes a file durably."""

import fcntl
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO, Self

from perdure.persist.errors import StoreUnavailable

PRIVATE = 0o600


class Disk:
    """The operating system's files. Tests put a disk that fails in its place."""

    def names(self, folder: Path) -> list[str]:
        try:
            return os.listdir(folder)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def exists(self, path: Path) -> bool:
        return path.exists()

    def reader(self, path: Path) -> BinaryIO:
        return path.open("rb")

    def create(self, path: Path, like: Path | None, *, private: bool = False) -> int:
        """Open a new file that is its owner's alone, unless it is `like` one that is not.

        Where allowed it gets the owner of `like`, even if it is to stay `private`.
        """
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, PRIVATE)
        if like is None:
            return descriptor
        # Some file systems have neither, and only root may give a file away.
        with suppress(OSError):
            model = like.stat()
            if not private:
                os.fchmod(descriptor, stat.S_IMODE(model.st_mode) | PRIVATE)
            os.fchown(descriptor, model.st_uid if os.geteuid() == 0 else -1, model.st_gid)
        return descriptor

    def open(self, path: Path) -> int:
        return os.open(path, os.O_WRONLY)

    def write(self, descriptor: int, data: memoryview, offset: int) -> int:
        """Write the start of `data`, and say how much that was."""
        return os.pwrite(descriptor, data, offset)

    def truncate(self, descriptor: int, size: int) -> None:
        os.ftruncate(descriptor, size)

    def sync(self, descriptor: int) -> None:
        _sync(descriptor, metadata=False)

    def close(self, descriptor: int) -> None:
        # Whatever matters was synced before, so an error here has nothing to add.
        with suppress(OSError):
            os.close(descriptor)

    def rename(self, source: Path, target: Path) -> None:
        os.replace(source, target)

    def make_private(self, path: Path) -> None:
        # Only its owner may, and some file systems have no permissions.
        with suppress(OSError):
            path.chmod(path.stat().st_mode & PRIVATE)

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    def make_folder(self, folder: Path) -> None:
        folder.mkdir(0o700, exist_ok=True)

    def sync_folder(self, folder: Path) -> None:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor, metadata=True)
        finally:
            os.close(descriptor)


def _sync(descriptor: int, *, metadata: bool) -> None:
    if sys.platform == "darwin":
        # There, fsync stops at the drive's cache.
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    elif metadata:
        os.fsync(descriptor)
    else:
        os.fdatasync(descriptor)


class Draft:
    """A file that takes its name only once it is whole and synced, and is otherwise removed."""

    def __init__(
        self,
        disk: Disk,
        target: Path,
        *,
        like: Path | None,
        private: bool = False,
        suffix: str = ".draft",
    ) -> None:
        self._disk = disk
        self._target = target
        self.path = beside(target, suffix)
        self.size = 0
        disk.remove(self.path)
        self._descriptor = disk.create(self.path, like, private=private)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, data: bytes) -> None:
        write_all(self._disk, self._descriptor, data, self.size)
        self.size += len(data)

    def sync(self) -> None:
        self._disk.sync(self._descriptor)

    def publish(self, target: Path | None = None) -> None:
        self.sync()
        self._disk.rename(self.path, target or self._target)
        self._disk.sync_folder(self.path.parent)

    def close(self) -> None:
        self._disk.close(self._descriptor)
        with suppress(OSError):
            self._disk.remove(self.path)


def write_all(disk: Disk, descriptor: int, data: bytes, offset: int) -> None:
    written = 0
    while written < len(data):
        written += disk.write(descriptor, memoryview(data)[written:], offset + written)


@contextmanager
def writing(disk: Disk, path: Path) -> Iterator[int]:
    descriptor = disk.open(path)
    try:
        yield descriptor
    finally:
        disk.close(descriptor)


def make_folders(disk: Disk, folder: Path) -> None:
    if not disk.exists(folder):
        make_folders(disk, folder.parent)
        disk.make_folder(folder)
        disk.sync_folder(folder.parent)


def adopt(disk: Disk, path: Path) -> None:
    """Prove that a store can be written, and sync what an earlier process may not have."""
    with writing(disk, path) as descriptor:
        Draft(disk, path, like=path).close()
        disk.sync(descriptor)
    disk.sync_folder(path.parent)


def save_aside(disk: Disk, path: Path, suffix: str, data: bytes) -> Path:
    """Keep `data` in a new file beside `path`."""
    target = vacant(disk, path, suffix)
    with Draft(disk, target, like=path, private=True) as draft:
        draft.write(data)
        draft.publish()
    return target


def move_aside(disk: Disk, path: Path, target: Path) -> None:
    disk.rename(path, target)
    disk.make_private(target)
    disk.sync_folder(path.parent)


def beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def numbered(path: Path, suffix: str) -> Iterator[Path]:
    """`<path><suffix>`, then `<path><suffix>-2` and so on."""
    yield beside(path, suffix)
    for number in count(2):
        yield beside(path, f"{suffix}-{number}")


def vacant(disk: Disk, path: Path, suffix: str) -> Path:
    return next(name for name in numbered(path, suffix) if not disk.exists(name))


@contextmanager
def reporting(action: str) -> Iterator[None]:
    """Turn the operating system's errors into `StoreUnavailable`."""
    try:
        yield
    except OSError as error:
        raise StoreUnavailable(f"cannot {action}: {error}") from error
