"""Picking one part of a long list out of synced rows, with a bound on how many are read."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import trio

from perdure.persist.backend import Backend
from perdure.persist.store import PAGE_BYTES

T = TypeVar("T")

ROWS_READ_MAX = 100_000

_PAGE_ROWS = 1000


@dataclass(frozen=True)
class Part(Generic[T]):
    rows: list[T]
    # Where the list goes on, if it may. A part can be short, or empty, and still not be the last.
    after: str | None = None


async def select(
    backend: Backend,
    prefix: str,
    after: str | None,
    limit: int,
    pick: Callable[[str, bytes], Awaitable[T | None]],
) -> Part[T]:
    """What `pick` makes of the rows under `prefix`. `after` is a key without that prefix."""
    rows: list[T] = []
    last, size, read = None if after is None else prefix + after, min(limit + 1, _PAGE_ROWS), 0
    while page := await backend.scan(prefix, after=last, limit=size, bytes_max=PAGE_BYTES):
        for key, text in page:
            if (row := await pick(key, text)) is not None:
                if len(rows) == limit:
                    return Part(rows, last and last.removeprefix(prefix))
                rows.append(row)
            last = key
        if (read := read + len(page)) > ROWS_READ_MAX:
            return Part(rows, page[-1][0].removeprefix(prefix))
        size = _PAGE_ROWS
        await trio.lowlevel.checkpoint()
    return Part(rows)
