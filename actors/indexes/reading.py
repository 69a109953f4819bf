"""Reading many rows by their keys."""

from collections.abc import Collection
from itertools import takewhile

import trio

from perdure.persist.backend import Backend
from perdure.persist.errors import Error
from perdure.persist.memory import MemoryBackend
from perdure.persist.store import PAGE_BYTES

_SCAN_FROM = 16


async def read_rows(backend: Backend, keys: Collection[str]) -> dict[str, bytes | None]:
    """Synced rows, in key order. Keys that lie together take one scan."""
    found: dict[str, bytes | None] = dict.fromkeys(left := sorted(keys))
    if len(left) >= _SCAN_FROM and not isinstance(backend, MemoryBackend):
        alike = takewhile(lambda pair: pair[0] == pair[1], zip(left[0], left[-1], strict=False))
        prefix = "".join(letter for letter, _ in alike)
        rows = await backend.scan(prefix, after=left[0], limit=len(left), bytes_max=PAGE_BYTES)
        is_cut = len(rows) == len(left) or sum(len(text) for _, text in rows) >= PAGE_BYTES
        found.update(row for row in rows if row[0] in found)
        left = [left[0], *(key for key in left if is_cut and key > rows[-1][0])]
    return found | await _get_all(backend, left)


async def _get_all(backend: Backend, keys: Collection[str]) -> dict[str, bytes | None]:
    """All at once, so that they share a query."""
    if len(keys) < 2 or isinstance(backend, MemoryBackend):
        return {key: await backend.get(key) for key in keys}
    found: dict[str, bytes | None] = {}
    errors: list[Error] = []

    async def get_one(key: str) -> None:
        try:
            found[key] = await backend.get(key)
        except Error as error:
            errors.append(error)

    async with trio.open_nursery() as nursery:
        for key in keys:
            nursery.start_soon(get_one, key)
    if errors:
        raise errors[0]
    return found
