"""What both backends do to take over a store of dal's."""

from collections.abc import Callable
from pathlib import Path

from perdure.persist.errors import DAMAGE_CURE, Invalid, StoreDamaged
from perdure.persist.local.disk import Disk, Draft, numbered

# From the JSON text of dal's version 1 to rows and warnings. Raises `StoreDamaged`.
Upgrade = Callable[[bytes], tuple[dict[str, bytes], list[str]]]

Warn = Callable[[str], None]

_COMPARE_BYTES = 1024 * 1024


def convert(path: Path, text: bytes, upgrade: Upgrade | None, warn: Warn) -> dict[str, bytes]:
    if upgrade is None:
        raise Invalid(f"{path} is in dal's version 1 format; open it with an upgrade function")
    try:
        rows, warnings = upgrade(text)
    except StoreDamaged as error:
        raise StoreDamaged(f"{path} is damaged: {error}; {DAMAGE_CURE}") from error
    for warning in warnings:
        warn(warning)
    return rows


def keep_original(disk: Disk, path: Path, copy: Draft) -> Path:
    """Publish `copy` as `<path>.v1`, or under the next name if a different file has that one."""
    kept = next(
        name
        for name in numbered(path, ".v1")
        if not disk.exists(name) or _same(disk, name, copy.path)
    )
    copy.publish(kept)
    return kept


def _same(disk: Disk, one: Path, other: Path) -> bool:
    with disk.reader(one) as first, disk.reader(other) as second:
        while block := first.read(_COMPARE_BYTES):
            if block != second.read(_COMPARE_BYTES):
                return False
        return not second.read(1)


def migrated(path: Path, kept: Path) -> str:
    return f"{path} was migrated from dal's version 1 format; the original is kept as {kept}"


def not_migrated(path: Path) -> str:
    return f"{path} is in dal's version 1 format, and is migrated when it is opened for writing"
