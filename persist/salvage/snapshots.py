"""The rows of a damaged snapshot."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, pairwise
from pathlib import Path
from typing import cast

import orjson

from perdure.persist.errors import StoreDamaged
from perdure.persist.file.journal import Tip
from perdure.persist.file.snapshot import KNOWN_VERSIONS, Snapshot, read_snapshot
from perdure.persist.salvage.findings import Findings, is_row, key_from
from perdure.persist.salvage.fragments import Fragment, Trail, fragments_of

_VERSION = re.compile(rb'(?<="version": )\d+')
_FRAME = ("version", "last_batch", "checksum")


def salvage_snapshot(path: Path, data: bytes, found: Findings) -> Tip | None:
    """Gives the batch that it ends with, if its checksum vouches for that."""
    # A damaged version reads as a later release's. The checksum tells which it is.
    for text in _with_each_version(data):
        with suppress(StoreDamaged):
            if isinstance(snapshot := read_snapshot(path, io.BytesIO(text)), Snapshot):
                if snapshot.edited and text != data:
                    continue
                found.rows = snapshot.rows
                return snapshot.tip

    ended = False
    for fragment, following in pairwise(chain(fragments_of(data, _is_whole), [None])):
        trail, offset, text, readable = cast(Fragment, fragment)
        if trail[0] in _FRAME:
            ended = ended or trail[0] == "checksum"
            continue
        key = key_from(trail[-1].encode()) if trail[-1] else None
        if key and readable and (value := _compact(text)):
            found.rows[key] = value
        else:
            # Rows are in the order of their keys, so the neighbours say which ones may be gone.
            before = next(reversed(found.rows), "the start")
            after = following and following.trail[0] not in _FRAME and following.trail[-1]
            reason = f"{len(text):,} bytes at offset {offset} are unreadable"
            reason += f", with all rows between {before} and {after or 'the next readable one'}"
            found.lose(key or f"{path.name} at offset {offset}", reason, text)
    if not ended:
        last = f"after {next(reversed(found.rows))}" if found.rows else "of the snapshot"
        found.lose(f"{path.name} from offset {len(data)}", f"its end is gone, with any rows {last}")
    found.warnings.append(
        f"{path.name} fails its checksum, so its rows are unverified: a value that was changed and"
        " is still valid goes unnoticed"
    )
    return None


def _with_each_version(data: bytes) -> Iterator[bytes]:
    for version in reversed(KNOWN_VERSIONS):
        yield _VERSION.sub(b"%d" % version, data, count=1)
    yield data


def _is_whole(trail: Trail) -> bool:
    return len(trail) == 2 or trail[0] in _FRAME


def _compact(text: bytes) -> bytes | None:
    if b"\n" in text or b"\t" in text:
        try:
            text = orjson.dumps(
                json.loads(text, parse_float=orjson.Fragment, parse_int=orjson.Fragment)
            )
        except (TypeError, ValueError, RecursionError):
            return None
    return text if is_row(text) else None
