"""Readers of zpm's files. Each gives what it can, and tells `skip` of the rest."""

import codecs
import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import orjson

from perdure.actors.kb.mounts import Mode, Mount, Scope
from perdure.actors.kb.records import DEFAULT
from perdure.compat.zpm.project import MEMORY_NAME
from perdure.persist.local.disk import reporting

# Takes a place, such as "journal.wal:3", and why what stands there is left out.
Skip = Callable[[str, str], None]

Op = Literal["assert", "retract", "retractall"]

HEADER = "%% zpm snapshot"
# The second line of a snapshot that perdure wrote.
SIGNATURE = "%% written by perdure"

_HEADER = re.compile(rf"\s*{HEADER} +(\d{{1,18}})\s*(^{SIGNATURE})?".encode(), re.MULTILINE)
_RECORD_NEEDS = "a record needs a number ts, an op of assert, retract or retractall, and a clause"
_OLD_RECORD = re.compile(r"%% (\d{1,18}) (\w+) (.+)")
_TOKEN = re.compile(
    r"""(?P<blank> \s+ | %[^\n]* | /\*.*?\*/ )
      | (?P<end> \.(?=\s|%|\Z) )
      | 0'(?: \\(?:x[0-9a-fA-F]+\\|[0-7]+\\|.) | '' | . )
      | (?P<quote>['"`]) (?: \\(?:x[0-9a-fA-F]+\\|[0-7]+\\|.) | [^\\\n] )*? (?P=quote)
      | \w+ | [-+*/\\^<>=~:.?@\#&$]+ | .""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Source:
    """A program, or with `saved_at` a snapshot."""

    path: Path
    digest: str
    saved_at: int | None
    ours: bool


@dataclass(frozen=True)
class Record:
    line: int
    at: float
    op: Op
    clause: str


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def read_bytes(path: Path) -> bytes:
    """A missing file is empty."""
    with reporting(f"read {path}"):
        return path.read_bytes().removeprefix(codecs.BOM_UTF8) if path.exists() else b""


def inspect_source(path: Path) -> Source:
    header = _HEADER.match(content := read_bytes(path))
    saved_at = int(header[1]) if header else None
    return Source(path, digest_of(content), saved_at, ours=bool(header and header[2]))


def split_clauses(text: str) -> Iterator[tuple[int, str]]:
    """Each clause with its line, unparsed, so that one which is malformed spoils no other."""
    start, line, counted = None, 1, 0
    for token in _TOKEN.finditer(text):
        if start is None and not token["blank"]:
            start = token.start()
            line, counted = line + text.count("\n", counted, start), start
        if start is not None and token["end"]:
            yield line, text[start : token.end()]
            start = None
    if start is not None:
        yield line, text[start:]


def read_journal(content: bytes, name: str, skip: Skip) -> Iterator[Record]:
    for number, raw in enumerate(content.splitlines(), 1):
        if raw.strip() in (b"", b"%% BEGIN", b"%% END"):
            continue
        match _parse_record(raw.strip()):
            case {"ts": int(at) | float(at), "op": op, "clause": str(clause)} if op in get_args(Op):
                yield Record(number, at, op, clause)
            case other:
                why = "it is torn, or not JSON in UTF-8" if other is None else _RECORD_NEEDS
                skip(f"{name}:{number}", f"{why}: {raw[:120].decode(errors='replace')!r}")


def _parse_record(raw: bytes) -> Any:
    try:
        if old := _OLD_RECORD.fullmatch(raw.decode()):
            return {"ts": int(old[1]), "op": old[2], "clause": old[3]}
        return orjson.loads(raw)
    except ValueError:
        return None


def read_mounts(content: bytes, name: str, skip: Skip) -> list[Mount] | None:
    """The mounts other than the default one, or None if the file says nothing usable."""
    try:
        document = orjson.loads(content)
    except ValueError:
        document = None
    match document:
        case {"version": 1, "mounts": list(entries)}:
            mounts = (_parse_mount(entry, name, skip) for entry in entries)
            return [mount for mount in mounts if mount and mount.name != DEFAULT]
    if content:
        skip(name, "not a version 1 list of mounts in UTF-8; every folder in kb/ is mounted")
    return None


def _parse_mount(entry: Any, name: str, skip: Skip) -> Mount | None:
    match entry:
        case {"name": str(memory), "scope": scope, "mode": mode} if (
            MEMORY_NAME.fullmatch(memory) and scope in get_args(Scope) and mode in get_args(Mode)
        ):
            return Mount(memory, scope, mode)
    skip(
        name, f"a mount needs a plain name, scope project or global, mode rw or ro: {entry!r:.200}"
    )
    return None
