"""From a location to a store's files, and from those to its kind."""

import os
import re
from pathlib import Path
from typing import Literal

from perdure.persist.errors import DAMAGE_CURE, Invalid, StoreDamaged
from perdure.persist.local.disk import Disk, beside, move_aside, numbered, reporting

MEMORY = "memory:"

DiskKind = Literal["file", "sqlite"]

_KINDS_BY_EXTENSION: dict[str, DiskKind] = {".json": "file", ".db": "sqlite", ".sqlite": "sqlite"}
SQLITE_MAGIC = b"SQLite format 3\0"
# One slash is enough, since `Path` drops the second.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/")
# Any other address, such as a URL behind a second scheme, a quote or a variable's name.
_ADDRESS = re.compile(
    r"^\W*(?:jdbc|r2dbc|odbc):|://|^[^/]*:/[^/]*@|(?:^|[\s;?&])password\s*=", re.I
)


def as_path(location: str | os.PathLike[str]) -> str:
    """Refuses what names no file, which would pass for a file's name once it is made absolute."""
    text = os.fspath(location)
    if text == MEMORY:
        raise Invalid(f"{MEMORY} keeps nothing; give a file's path")
    if url := _URL.match(text):
        # The rest of a URL can hold a password.
        if url[1].lower() in ("postgres", "postgresql"):
            raise Invalid(
                "this needs a file's path; where a database will do, its URL must be text"
            )
        raise Invalid(
            f"{url[1]}:// stores are not supported; give a file's path, or a postgresql:// URL"
        )
    if _ADDRESS.search(text):
        raise Invalid(
            "this looks like a database's address, and not like a file's path; where a database "
            "will do, give text that starts with postgresql:// or host=, and has no jdbc: before it"
        )
    if not text or "\0" in text:
        raise Invalid(f"{text!r} is not a path")
    return os.path.expanduser(text)


def resolve(location: str | os.PathLike[str]) -> Path:
    """The store's real path, so that every name for it leads to the same lock."""
    path = Path(os.path.realpath(text := as_path(location)))
    if text.endswith("/") or os.path.isdir(path):
        raise Invalid(f"{path} is a directory; name a file in it, such as {path / 'state.json'}")
    if os.path.exists(path) and not os.path.isfile(path):
        raise Invalid(f"{path} is not a regular file")
    return path


def kind_for_new(path: Path, asked: DiskKind | None, default: DiskKind = "file") -> DiskKind:
    if asked not in (None, "file", "sqlite"):
        raise Invalid(f"there is no backend {asked!r}; choose 'file' or 'sqlite'")
    return asked or _KINDS_BY_EXTENSION.get(path.suffix.lower(), default)


def kind_on_disk(disk: Disk, path: Path) -> DiskKind | None:
    """None if there is no store. The caller holds the lock, or this could drop SQLite's."""
    if disk.exists(path):
        with disk.reader(path) as file:
            return "sqlite" if file.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC else "file"
    for log in (*journals_of(disk, path), beside(path, "-wal")):
        if disk.exists(log):
            raise StoreDamaged(
                f"{path} is missing, but its journal {log.name} is there; {DAMAGE_CURE}. To start"
                " empty, remove the journal"
            )
    return None


def journals_of(disk: Disk, store: Path) -> list[Path]:
    """The journals beside a snapshot, oldest first."""
    pattern = re.compile(re.escape(store.name) + r"\.[0-9]+\.wal")
    names = filter(pattern.fullmatch, disk.names(store.parent))
    return sorted(map(store.with_name, names), key=first_batch)


def first_batch(path: Path) -> int:
    return int(path.name.split(".")[-2])


def sqlite_logs_of(disk: Disk, path: Path) -> list[Path]:
    names = (beside(path, suffix) for suffix in ("-wal", "-shm", "-journal"))
    return list(filter(disk.exists, names))


def logs_of(disk: Disk, path: Path) -> list[Path]:
    """The files beside `path` that belong to a store there, of either kind."""
    return [*journals_of(disk, path), *sqlite_logs_of(disk, path)]


def set_aside(disk: Disk, path: Path, suffix: str) -> list[Path]:
    """Rename a store's files so that they still form a store, at `<path><suffix>`."""
    aside = next(
        name for name in numbered(path, suffix) if not disk.exists(name) and not logs_of(disk, name)
    )
    moved = []
    # The main file goes first. Left alone by a crash, it would pass for the whole store.
    for file in filter(disk.exists, [path, *logs_of(disk, path)]):
        moved.append(beside(aside, file.name.removeprefix(path.name)))
        move_aside(disk, file, moved[-1])
    return moved


def set_aside_from(store: Path) -> list[Path]:
    """The damaged stores that have made way for this one, oldest first."""
    pattern = re.compile(
        re.escape(store.name) + r"\.damaged(?:-([0-9]+))?(?=$|-wal$|\.[0-9]+\.wal$)"
    )
    with reporting(f"read {store.parent}"):
        matches = filter(None, map(pattern.match, Disk().names(store.parent)))
    by_age = {int(match[1] or 1): store.with_name(match[0]) for match in matches}
    return [path for _, path in sorted(by_age.items())]
