"""Counts the boots that die while applying a letter, so that none keeps a store from opening."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self
from zlib import crc32

from perdure.actors.core.machine import read_named
from perdure.actors.core.mail import Letter
from perdure.persist import keys
from perdure.persist.backend import Row
from perdure.persist.values import records

if TYPE_CHECKING:
    from perdure.actors.core.context import ActorContext

PREFIX = "letter-crashes/"


@dataclass(frozen=True)
class Tries:
    count: int
    # Of the letter's row. A job's row changes with each piece, so its progress clears it.
    checksum: int


def _key(letter_key: str) -> str:
    return PREFIX + keys.escape(letter_key)


class LetterCrashes:
    """A try is stored before it is made and removed after, so one that is found was fatal."""

    def __init__(self, node: ActorContext, found: dict[str, Tries]) -> None:
        self._node = node
        self._found = found
        self.has_suspects = bool(found)

    @classmethod
    async def load(cls, node: ActorContext) -> Self:
        return cls(node, {key: n async for key, n in read_named(node.backend, PREFIX, Tries)})

    def _count(self, row: Row) -> int:
        tries = self._found.get(row[0])
        return tries.count if tries and tries.checksum == crc32(row[1]) else 0

    async def apply(
        self,
        rows: list[Row],
        read: Callable[[str, bytes, str | None], Letter],
        deliver: Callable[[Letter], object],
    ) -> None:
        """Suspects go one at a time, so that only the guilty one becomes a dead letter."""
        node = self._node
        # The process that wrote it has died too. The second crash is the first that it had alone.
        fatal = max(2, node.limits.max_attempts - 1)
        for group in [[row] for row in rows] if any(map(self._count, rows)) else [rows]:
            tries = {
                _key(row[0]): records.dump(Tries(self._count(row) + 1, crc32(row[1])))
                for row in group
            }
            await node.store.stage(tries).wait_synced()
            for row in group:
                count = self._count(row)
                fault = f"the process died {count} times while applying it"
                deliver(read(*row, fault if count >= fatal else None))
            await node.wait_settled()
            node.store.stage(dict.fromkeys(tries))

    async def tidy(self) -> None:
        """A crash may have come between a letter's effect and the removal of its try."""
        store = self._node.store
        if gone := [_key(key) for key in self._found if await store.peek(key) is None]:
            store.stage(dict.fromkeys(gone))
