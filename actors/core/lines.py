"""A first-in, first-out line of rows, from which any row may also leave early."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from perdure.actors.core.machine import Rows
from perdure.persist import keys

T = TypeVar("T")


@dataclass
class Ends:
    head: int = 0
    tail: int = 0
    count: int = 0


class Line(Generic[T]):
    """An empty one has no rows. It never scans, so it costs the same in any batch."""

    def __init__(self, rows: Rows, prefix: str, item_type: type[T]) -> None:
        self._rows = rows
        self._prefix = prefix
        self._item_type = item_type

    def _key(self, number: int) -> str:
        return f"{self._prefix}item/{keys.counter(number)}"

    async def ends(self) -> Ends:
        return await self._rows.load(self._prefix + "ends", Ends) or Ends()

    async def get(self, number: int) -> T | None:
        return await self._rows.load(self._key(number), self._item_type)

    async def first(self) -> tuple[int, T] | None:
        ends = await self.ends()
        item = await self.get(ends.head) if ends.count else None
        return None if item is None else (ends.head, item)

    async def push(self, item: T) -> int:
        ends = await self.ends()
        self._rows.save(self._key(ends.tail), item)
        self._rows.save(self._prefix + "ends", Ends(ends.head, ends.tail + 1, ends.count + 1))
        return ends.tail

    async def remove(self, number: int) -> None:
        ends = await self.ends()
        self._rows.delete(self._key(number))
        ends.count -= 1
        if ends.count <= 0:
            self._rows.delete(self._prefix + "ends")
            return
        while ends.head < ends.tail and await self._rows.get(self._key(ends.head)) is None:
            ends.head += 1
        self._rows.save(self._prefix + "ends", ends)
