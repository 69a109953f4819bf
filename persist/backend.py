"""What the persistence actor needs from a store."""

import logging
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Literal, Protocol

# A store is raised to this as it is opened for writing, so that no earlier release misreads it.
FORMAT_VERSION = 3
# Those before it are dal's. Rows of all formats since then are read as they are.
FIRST_FORMAT_VERSION = 2

Kind = Literal["file", "sqlite", "postgresql", "memory"]

# A key, and one JSON value as compact UTF-8 text.
Row = tuple[str, bytes]

# The rows of one commit. None deletes a row.
Writes = Mapping[str, bytes | None]

# Rows in key order, some at a time.
Chunks = AsyncIterator[list[Row]]

# Told how much of a long job is done, and of how much.
Progress = Callable[[int, int], None]


def within_budget(rows: Iterable[Row], bytes_max: int | None) -> list[Row]:
    if bytes_max is None:
        return list(rows)
    taken = []
    for row in rows:
        taken.append(row)
        if (bytes_max := bytes_max - len(row[1])) <= 0:
            break
    return taken


def log_raised_format(store: object) -> None:
    logging.getLogger("perdure").warning(
        "%s now has format %d, which earlier releases refuse", store, FORMAT_VERSION
    )


class Backend(Protocol):
    """An ordered map from keys to JSON text, used from one trio run.

    Reads may overlap each other and a commit. They see every commit that has returned, and never
    one that is not yet synced. A read that fails raises `StoreUnavailable` or `StoreDamaged`.
    `commit`, `recover` and `replace` are never called while another of the three runs.
    """

    kind: Kind

    def is_cached(self, key: str) -> bool:
        """Whether `get` would return without waiting."""

    async def get(self, key: str) -> bytes | None: ...

    async def scan(
        self,
        prefix: str,
        *,
        after: str | None = None,
        limit: int | None = None,
        bytes_max: int | None = None,
    ) -> list[Row]:
        """The rows under `prefix` whose keys follow `after`, in key order.

        They end with the row that brings their values to `bytes_max`.
        """

    async def count(self, prefix: str) -> int: ...

    async def commit(self, writes: Writes) -> None:
        """Store all of `writes` or none, and return once that is synced.

        A failure raises `OutcomeUnknown`, naming the cause. Later commits then raise
        `StoreUnavailable` until `recover` has returned.
        """

    async def recover(self) -> None:
        """Agree with the disk again after a failed commit, or raise `StoreUnavailable`."""

    async def compact(self) -> None:
        """Leave no trace in the store's files of rows that were deleted or replaced."""

    def everything(self) -> AbstractAsyncContextManager[Chunks]:
        """Every row as of one moment, while commits go on."""

    async def replace(self, chunks: Chunks) -> None:
        """Swap the whole content for `chunks`, atomically and durably. Fails as `commit` does."""
