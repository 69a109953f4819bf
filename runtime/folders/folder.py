"""Files under one folder, reached without following a symbolic link, so never outside it."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from perdure.persist.errors import Invalid
from perdure.persist.local.disk import reporting

DRAFT = ".perdure-draft"

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY


def _to_system(name: str) -> str:
    """Names are UTF-8 on disk whatever the locale, so a folder means the same pages everywhere."""
    return os.fsdecode(name.encode(errors="surrogateescape"))


def _from_system(name: str) -> str:
    return os.fsencode(name).decode(errors="surrogateescape")


class Folder:
    """A `name` is relative to the root, with slashes. The root itself may be a link."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def link_refused(self, name: str) -> Invalid:
        return Invalid(f"{self.root / name} is a symbolic link; remove it or put a copy there")

    @contextmanager
    def _parent(self, name: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
        """Each directory is opened from the one above, so swapping in a link later cannot help."""
        *directories, last = parts = _to_system(name).split("/")
        if not {"", ".", ".."}.isdisjoint(parts):
            raise Invalid(f"{name!r} is not a name inside {self.root}")
        with ExitStack() as stack:
            stack.callback(os.close, at := os.open(self.root, _DIRECTORY))
            for depth, part in enumerate(parts, 1):
                with suppress(FileNotFoundError):
                    if stat.S_ISLNK(os.lstat(part, dir_fd=at).st_mode):
                        raise self.link_refused(_from_system("/".join(parts[:depth])))
                if depth <= len(directories):
                    if make:
                        with suppress(FileExistsError):
                            os.mkdir(part, dir_fd=at)
                    at = os.open(part, _DIRECTORY | os.O_NOFOLLOW, dir_fd=at)
                    stack.callback(os.close, at)
            yield at, last

    def has(self, name: str) -> bool:
        with (
            reporting(f"read {self.root / name}"),
            suppress(FileNotFoundError, NotADirectoryError),
            self._parent(name) as (at, last),
        ):
            os.lstat(last, dir_fd=at)
            return True
        return False

    def entries(self, directory: str = "") -> list[tuple[str, os.stat_result]]:
        """What a directory holds, by name, with links left unfollowed."""
        with (
            reporting(f"read {self.root / directory}"),
            self._parent(f"{directory}/{DRAFT}".lstrip("/")) as (at, _),
        ):
            return [(_from_system(n), os.lstat(n, dir_fd=at)) for n in sorted(os.listdir(at))]

    @contextmanager
    def reader(self, name: str) -> Iterator[BinaryIO]:
        with reporting(f"read {self.root / name}"), self._parent(name) as (at, last):
            # Opening a named pipe would otherwise wait for a writer.
            flags = os.O_NOFOLLOW | os.O_NONBLOCK
            with open(last, "rb", opener=lambda p, f: os.open(p, f | flags, dir_fd=at)) as file:
                if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    raise Invalid(f"{self.root / name} is not an ordinary file")
                yield file

    def read(self, name: str, bytes_max: int) -> bytes:
        """Gives one byte more than `bytes_max` of a file that is longer."""
        with self.reader(name) as file:
            return file.read(min(bytes_max, os.fstat(file.fileno()).st_size) + 1)

    @contextmanager
    def writer(self, name: str) -> Iterator[BinaryIO]:
        """The file is replaced once it is whole, which also leaves its hard links alone."""
        with reporting(f"write {self.root / name}"), self._parent(name, make=True) as (at, last):
            with suppress(FileNotFoundError):
                os.unlink(DRAFT, dir_fd=at)
            try:
                with open(DRAFT, "xb", opener=lambda p, f: os.open(p, f, 0o666, dir_fd=at)) as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                os.replace(DRAFT, last, src_dir_fd=at, dst_dir_fd=at)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(DRAFT, dir_fd=at)

    def write(self, name: str, data: bytes) -> None:
        """A file that has these bytes already is not touched."""
        if not self.has(name) or self.read(name, len(data)) != data:
            with self.writer(name) as file:
                file.write(data)

    def remove(self, name: str) -> None:
        """Directories that this leaves empty go too."""
        with reporting(f"remove {self.root / name}"), self._parent(name) as (at, last):
            os.unlink(last, dir_fd=at)
        with suppress(OSError):
            while name := name.rpartition("/")[0]:
                with self._parent(name) as (at, last):
                    os.rmdir(last, dir_fd=at)
