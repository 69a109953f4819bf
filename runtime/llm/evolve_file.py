"""Reads and appends to evolve.md. It is never rewritten, so no crash can lose what it held."""

import fcntl
import os
from pathlib import Path

from perdure.llm import evolve
from perdure.persist.errors import Invalid


def read(path: Path) -> evolve.Context:
    try:
        return evolve.parse(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return evolve.parse("")
    except UnicodeDecodeError as error:
        raise Invalid(f"{path} is not UTF-8 text; save it as UTF-8 ({error})") from None
    except OSError as error:
        raise Invalid(f"{path} cannot be read ({error.strerror}); check context_path") from None


def size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def append(path: Path, entry: str, *, header: str, unless_after: int | None) -> None:
    """Add `entry`, unless the file already holds it past the offset `unless_after`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a+b", buffering=0) as file:
        # Agents and processes share the file. Closing it releases the lock.
        fcntl.flock(file, fcntl.LOCK_EX)
        if unless_after is not None:
            file.seek(unless_after)
            if entry.encode() in file.readall():
                return
        size = file.seek(0, os.SEEK_END)
        rest = (entry if size else header + entry).encode()
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError:
            # Half a character, left by a full disk, would make the whole file unreadable.
            file.truncate(size)
            raise
        os.fsync(file.fileno())
