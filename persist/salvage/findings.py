"""What a salvage has found."""

from dataclasses import dataclass, field

import orjson

from perdure.persist import keys

# Of the bytes that could not be read, a report quotes this many.
_QUOTED_BYTES_MAX = 4096

NO_CHECKSUMS = (
    "some rows have no checksum, so a value that was changed and is still valid goes unnoticed"
)


@dataclass(frozen=True)
class Loss:
    """Something that is not in the new store."""

    # A row's key, or a place in a file.
    where: str
    reason: str
    # What stood there, for a person who can make more of it.
    remains: str = ""


@dataclass
class Findings:
    rows: dict[str, bytes] = field(default_factory=dict)
    lost: list[Loss] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Whether some of the rows had no checksum, which is no sign of damage.
    unverified: bool = False

    def lose(self, where: str, reason: str, remains: bytes = b"") -> None:
        quoted = remains.replace(b"\0", b"")[:_QUOTED_BYTES_MAX]
        self.lost.append(Loss(where, reason, quoted.decode(errors="replace")))


def key_from(raw: bytes) -> str | None:
    """None if no key is spelled like that."""
    try:
        key = raw.decode()
    except UnicodeDecodeError:
        return None
    return key if all(keys.escape(keys.unescape(part)) == part for part in key.split("/")) else None


def is_row(value: bytes) -> bool:
    try:
        orjson.loads(value)
    except orjson.JSONDecodeError:
        return False
    return b"\n" not in value and b"\t" not in value
