"""Where a zpm project and its memories are on disk."""

import fcntl
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import anyio

from perdure.actors.kb.mounts import Scope
from perdure.actors.kb.records import DEFAULT
from perdure.persist.errors import NotFound
from perdure.persist.local.disk import Disk, Draft, make_folders, reporting

# A memory's name is also its folder's, so it is no longer than that can be.
MEMORY_NAME = re.compile(r"[a-z][A-Za-z0-9_]{0,199}")
JOURNAL = "journal.wal"
STORE = "perdure.json"


@dataclass(frozen=True)
class Folder:
    """One memory's files: programs and snapshots in `path`, and zpm's journal."""

    path: Path
    journal: Path

    def sources(self) -> list[Path]:
        with reporting(f"read {self.path}"):
            files = (self.path / name for name in sorted(Disk().names(self.path)))
            return [f for f in files if f.suffix == ".pl" and f.name[0] != "." and f.is_file()]

    def create(self) -> None:
        with reporting(f"create {self.path}"):
            make_folders(Disk(), self.path)

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """Keeps other processes from steps that span the store and these files."""
        self.create()
        with reporting(f"open {self.path}"):
            descriptor = os.open(self.path, os.O_RDONLY)
        try:
            while not _try_lock(descriptor):
                await anyio.sleep(0.02)
            yield
        finally:
            os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@dataclass(frozen=True)
class Project:
    """A `.zpm/` folder."""

    path: Path

    @classmethod
    def find(cls, start: Path) -> Self:
        """The nearest one in `start` or above it, on the same file system."""
        device = start.stat().st_dev
        for folder in (start, *start.parents):
            if folder.stat().st_dev != device:
                break
            if (folder / ".zpm").is_dir():
                return cls(folder / ".zpm")
        raise NotFound("there is no .zpm/ project here or above; run `perdure zpm init` first")

    @property
    def data(self) -> Path:
        return self.path / "data"

    @property
    def store(self) -> Path:
        return self.data / STORE

    def folder(self, memory: str, scope: Scope = "project") -> Folder:
        if memory == DEFAULT:
            return Folder(self.path / "kb", self.data / JOURNAL)
        path = (self.path if scope == "project" else global_home()) / "kb" / memory
        return Folder(path, path / JOURNAL)

    def memory_folders(self) -> list[str]:
        with reporting(f"read {self.path / 'kb'}"):
            names = sorted(filter(MEMORY_NAME.fullmatch, Disk().names(self.path / "kb")))
        return [name for name in names if name != DEFAULT and self.folder(name).path.is_dir()]

    def initialize(self) -> None:
        with reporting(f"create {self.path}"):
            for folder in (self.path / "kb", self.data):
                make_folders(Disk(), folder)
            with suppress(FileExistsError), (self.path / ".gitignore").open("x") as file:
                file.write("data/\n")


def global_home() -> Path:
    base = os.environ.get("XDG_DATA_HOME", "")
    return (Path(base) if os.path.isabs(base) else Path.home() / ".local" / "share") / "zpm"


def global_store() -> Path:
    return global_home() / "data" / STORE


def write_file(path: Path, text: str) -> None:
    """The file is whole and synced before it takes its name."""
    with reporting(f"write {path}"), Draft(Disk(), path, like=path) as draft:
        draft.write(text.encode())
        draft.publish()
