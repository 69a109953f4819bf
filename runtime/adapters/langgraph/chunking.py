"""Cuts serialized bytes into chunks, at places that depend only on the content nearby.

So an append, an edit or a removal anywhere in a value leaves its other chunks as they were.
MessagePack is cut between its items, which keeps a message whole. Nothing here runs any code
that the bytes name.
"""

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple
from zlib import crc32

import ormsgpack

# A value up to this size stays whole, and smaller items are grouped into runs of about this size.
RUN_BYTES = 1024
# An object or a text up to this size stays whole.
_ITEM_BYTES_MAX = 8 * 1024
_CHUNK_BYTES_MAX = 64 * 1024
_DEPTH_MAX = 32

# Raw bytes are each mapped to a bit, and cut where the bits spell a pattern: every 4 KB or so.
_BIT_OF = bytes(hashlib.sha256(bytes([byte])).digest()[0] & 1 for byte in range(256))
_PATTERN = bytes([0, 0, 1, 0, 1, 1, 0, 0, 0, 1, 1, 1])

# The sizes of the headers of longer arrays and maps, and of extensions, by their first bytes.
_ARRAYS, _MAPS = {0xDC: 3, 0xDD: 5}, {0xDE: 3, 0xDF: 5}
_EXTENSIONS = {0xC7: 3, 0xC8: 4, 0xC9: 6}


class Chunk(NamedTuple):
    data: bytes
    # How many whole MessagePack items it consists of. With none, it is raw bytes.
    items: int = 0


def _as_array(chunk: Chunk) -> bytes:
    return b"\xdd" + chunk.items.to_bytes(4) + chunk.data


def unpack_run(chunk: Chunk, ext_hook: Any = ormsgpack.Ext) -> list[Any]:
    items: list[Any] = ormsgpack.unpackb(
        _as_array(chunk), ext_hook=ext_hook, option=ormsgpack.OPT_NON_STR_KEYS
    )
    return items


def pack(item: Any) -> bytes:
    return ormsgpack.packb(item, option=ormsgpack.OPT_NON_STR_KEYS)


def _header(data: bytes) -> tuple[int, int] | None:
    """Of an array or a map: the size of its header, and its items, of which each key is one."""
    first = data[0]
    if 0x80 <= first <= 0x9F:
        size, count = 1, first & 0x0F
    elif size := _ARRAYS.get(first) or _MAPS.get(first, 0):
        count = int.from_bytes(data[1:size])
    else:
        return None
    return size, 2 * count if first <= 0x8F or first in _MAPS else count


def _split(body: bytes, count: int) -> list[bytes] | None:
    try:
        items = [pack(item) for item in unpack_run(Chunk(body, count))]
    except (ValueError, TypeError):
        return None
    return items if b"".join(items) == body else None


def open_container(data: bytes) -> tuple[bytes, list[bytes]] | None:
    """The header and the items of an array, or of a map, whose keys and values alternate."""
    if (header := _header(data)) is None:
        return None
    items = _split(data[header[0] :], header[1])
    return None if items is None else (data[: header[0]], items)


def _appended(before: bytes, data: bytes) -> tuple[int, int, Chunk] | None:
    """If `data` only adds items to `before`: the sizes of its header and old items, and the new."""
    if not (old := _header(before)) or not (new := _header(data)) or new[1] < old[1]:
        return None
    shared = memoryview(before)[old[0] :]
    if not data.startswith(shared, new[0]):
        return None
    return new[0], len(shared), Chunk(data[new[0] + len(shared) :], new[1] - old[1])


def new_in(data: bytes, before: bytes) -> bytes:
    """One item that holds all that `data` adds to `before`."""
    found = _appended(before, data)
    return data if found is None else _as_array(found[2])


def cut_appended(before: bytes, data: bytes) -> tuple[Chunk, int, list[Chunk]] | None:
    """If `data` only adds items to `before`: its header, the size of the old items, and the new."""
    if (found := _appended(before, data)) is None or (items := _split(*found[2])) is None:
        return None
    return Chunk(data[: found[0]]), found[1], list(_cut_items(items, 1))


def cut(type: str, data: bytes) -> list[Chunk]:
    """The chunks, joined, are `data`."""
    return list(_cut_item(data, 0) if type == "msgpack" and data else _cut_raw(data))


def _cut_item(data: bytes, depth: int) -> Iterator[Chunk]:
    if depth > _DEPTH_MAX:
        yield from _cut_raw(data)
    elif len(data) > RUN_BYTES and (opened := open_container(data)):
        yield Chunk(opened[0])
        yield from _cut_items(opened[1], depth + 1)
    elif len(data) <= _ITEM_BYTES_MAX:
        yield Chunk(data, 1)
    elif size := _EXTENSIONS.get(data[0]):
        yield Chunk(data[:size])
        yield from _cut_item(data[size:], depth + 1)
    else:
        yield from _cut_raw(data)


def _cut_items(items: list[bytes], depth: int) -> Iterator[Chunk]:
    run: list[bytes] = []
    size = 0
    for item in items:
        if is_small := len(item) <= RUN_BYTES:
            run.append(item)
            size += len(item)
        if run and (not is_small or crc32(item) % RUN_BYTES < len(item) or size > _ITEM_BYTES_MAX):
            yield Chunk(b"".join(run), len(run))
            run, size = [], 0
        if not is_small:
            yield from _cut_item(item, depth)
    if run:
        yield Chunk(b"".join(run), len(run))


def _cut_raw(data: bytes) -> Iterator[Chunk]:
    bits, start = data.translate(_BIT_OF), 0
    while start < len(data):
        end = bits.find(_PATTERN, start + RUN_BYTES, start + _CHUNK_BYTES_MAX)
        if end < 0:
            end = start + _CHUNK_BYTES_MAX
        # Not inside a character of UTF-8, so that text stays text.
        for _ in range(3):
            end += end < len(data) and data[end] & 0xC0 == 0x80
        yield Chunk(data[start:end])
        start = end
