"""The file backend's snapshot: a JSON document with one row a line.

    {
      "version": 3,
      "last_batch": {"number": 7, "checksum": "5d1e0c7a"},
      "rows": {
        "b": 1,
        "c": {"d":[2,3]}
      },
      "checksum": "0be1f2c4"
    }

The last checksum is the CRC-32 of all lines up to the last row. A file in exactly this layout is
loaded by splitting lines. Any other is parsed and laid out again before the checksum is compared,
so the checksum guards the content and leaves the layout free.
"""

import codecs
import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from zlib import crc32

import orjson

from perdure.persist.backend import FIRST_FORMAT_VERSION, FORMAT_VERSION, Row
from perdure.persist.errors import DAMAGE_CURE, StoreDamaged, StoreTooNew
from perdure.persist.file.journal import Tip
from perdure.persist.memory import in_chunks

KNOWN_VERSIONS = range(FIRST_FORMAT_VERSION, FORMAT_VERSION + 1)

_HEAD = b'{\n  "version": %d,\n  "last_batch": {"number": %d, "checksum": "%08x"},\n  "rows": {'
_TAIL = b'  },\n  "checksum": "%08x"\n}\n'
_TIP = re.compile(rb'"number": (\d{1,20}), "checksum": "([0-9a-f]{8})"')
_VERSION = re.compile(rb'\s*\{\s*"version"\s*:\s*(\d{1,9})\s*[,}]')
_NOT_IN_A_KEY = re.compile(r'["\\\x00-\x1f]')

_READ_BYTES = 256 * 1024
# Small, because a thread that renders a piece keeps every commit waiting for the GIL.
_PIECE_BYTES = 16 * 1024


@dataclass
class Snapshot:
    rows: dict[str, bytes]
    tip: Tip
    size: int
    # Its checksum was set to null, to have an edit accepted.
    edited: bool = False
    version: int = FORMAT_VERSION


@dataclass
class Version1:
    """A snapshot that dal wrote."""

    text: bytes


class SnapshotWriter:
    """Lays out rows, which must come in key order, and hands the text to `write` in pieces."""

    def __init__(
        self, write: Callable[[bytes], object], tip: Tip, version: int = FORMAT_VERSION
    ) -> None:
        self._write = write
        self._checksum = 0
        self._separator = b"\n"
        self._emit(_HEAD % (version, *tip))

    def _emit(self, text: bytes) -> None:
        self._checksum = crc32(text, self._checksum)
        self._write(text)

    def add(self, rows: Iterable[Row]) -> None:
        for piece in in_chunks(rows, _PIECE_BYTES):
            lines = b",\n".join([b'    "%b": %b' % (key.encode(), value) for key, value in piece])
            if lines.count(b"\n") != len(piece) - 1:
                raise ValueError("a row is not compact JSON")
            self._emit(self._separator + lines)
            self._separator = b",\n"

    def finish(self) -> int:
        """End the document, and give its checksum."""
        self._emit(b"\n")
        self._write(_TAIL % self._checksum)
        return self._checksum


def write_snapshot(
    write: Callable[[bytes], object], tip: Tip, rows: Iterable[Row], version: int = FORMAT_VERSION
) -> int:
    writer = SnapshotWriter(write, tip, version)
    writer.add(rows)
    return writer.finish()


def read_snapshot(path: Path, file: BinaryIO, *, salvage: bool = False) -> Snapshot | Version1:
    """With `salvage`, a newer version is read as far as it looks like this one."""
    if snapshot := _split(file):
        return snapshot
    file.seek(0)
    return parse_snapshot(path, file.read(), salvage=salvage)


def _split(file: BinaryIO) -> Snapshot | None:
    """Load a snapshot that is byte for byte as it was written."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = b"".join(file.readline(100) for _ in range(4))
    stated, found = _VERSION.match(head), _TIP.search(head)
    if stated is None or found is None:
        return None
    version, tip = int(stated[1]), Tip(int(found[1]), int(found[2], 16))
    if version not in KNOWN_VERSIONS or head != _HEAD % (version, *tip) + b"\n":
        return None

    rows: dict[str, bytes] = {}
    checksum = crc32(head)
    end = size - len(_TAIL % 0)
    while (left := end - file.tell()) > 0:
        block = file.read(min(left, _READ_BYTES) - 1) + file.readline()
        if not block:
            return None
        checksum = crc32(block, checksum)
        for line in block[len(b'    "') :].rstrip(b",\n").split(b',\n    "'):
            key, _, value = line.partition(b'": ')
            rows[key.decode("utf-8", "replace")] = value
    return Snapshot(rows, tip, size, version=version) if file.read() == _TAIL % checksum else None


def parse_snapshot(path: Path, text: bytes, *, salvage: bool = False) -> Snapshot | Version1:
    text = text.removeprefix(codecs.BOM_UTF8)
    # A later format need not be JSON to its end.
    if not salvage and (stated := _VERSION.match(text)):
        refuse_newer(path, int(stated[1]))
    try:
        document = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        reason = f"it is not JSON at offset {error.pos} ({error.msg})" if text else "it is empty"
        raise _damage(path, reason) from None

    version = document.get("version") if isinstance(document, dict) else None
    if type(version) is not int or version < 0:
        raise _damage(path, "it states no format version")
    if version < FIRST_FORMAT_VERSION:
        return Version1(text)
    if not salvage:
        refuse_newer(path, version)
    try:
        return _verify(path, text, document, trusted=version > FORMAT_VERSION)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise _damage(path, f"it is not laid out as a snapshot ({error!r})") from None


def _verify(path: Path, text: bytes, document: dict[str, Any], *, trusted: bool) -> Snapshot:
    version, last = document["version"], document["last_batch"]
    tip = Tip(last["number"], int(last["checksum"], 16))
    if type(tip.batch) is not int or tip.batch < 0 or not 0 <= tip.checksum < 1 << 32:
        raise ValueError("last_batch is out of range")
    if trusted or document["checksum"] is None:
        rows = _compact(_with_numbers_as_written(text))
        return Snapshot(rows, tip, len(text), edited=True, version=version)

    # Some tools respell numbers, and so do some releases of orjson. Either spelling may be right.
    for parse in (lambda _: document, _with_numbers_as_written):
        rows = _compact(parse(text))
        if f"{write_snapshot(len, tip, rows.items(), version):08x}" == document["checksum"]:
            return Snapshot(rows, tip, len(text), version=version)
    raise StoreDamaged(
        f"{path} is damaged: its content does not match its checksum; {DAMAGE_CURE}. If you"
        ' edited it on purpose, set the "checksum" at its end to null'
    )


def _with_numbers_as_written(text: bytes) -> Any:
    return json.loads(text, parse_float=orjson.Fragment, parse_int=orjson.Fragment)


def _compact(document: dict[str, Any]) -> dict[str, bytes]:
    rows = {}
    for key, value in sorted(document["rows"].items()):
        if _NOT_IN_A_KEY.search(key):
            raise ValueError(f"{key!r} is not a valid key")
        # The copy lets go of the spare kilobytes that orjson allocates.
        rows[key] = bytes(memoryview(orjson.dumps(value)))
    return rows


def refuse_newer(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise StoreTooNew(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION};"
            " upgrade perdure"
        )


def _damage(path: Path, reason: str) -> StoreDamaged:
    return StoreDamaged(f"{path} is damaged: {reason}; {DAMAGE_CURE}")
