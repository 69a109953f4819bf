"""Rows that are kept for a time, or until enough newer ones have come."""

from dataclasses import dataclass

from perdure.actors.machine import Machine
from perdure.persist import keys
from perdure.persist.records import Encoded

# Each new row removes this many old ones at most, so a backlog shrinks with no long pause.
_REMOVALS_MAX = 16


@dataclass
class _Kept:
    number: int
    at: float
    value: Encoded


@dataclass
class _Place:
    """An entry in the order of expiry, with the rows that go when it does."""

    at: float
    keys: list[str]


class Retained:
    def __init__(self, owner: Machine, shelf: str) -> None:
        self._rows = owner.rows
        self._node = owner.node
        self._prefix = owner.prefix + shelf

    def _key(self, name: str) -> str:
        return f"{self._prefix}/{keys.escape(name)}"

    def _place_key(self, number: int) -> str:
        return f"{self._prefix}-order/{keys.counter(number)}"

    def _is_stale(self, at: float) -> bool:
        return at + self._node.limits.retention <= self._node.now()

    async def get(self, name: str) -> Encoded | None:
        kept = await self._rows.load(self._key(name), _Kept)
        return None if kept is None or self._is_stale(kept.at) else kept.value

    async def remove(self, name: str) -> None:
        if kept := await self._rows.load(self._key(name), _Kept):
            self._rows.delete(self._key(name))
            self._rows.delete(self._place_key(kept.number))

    async def put(self, name: str, value: Encoded, *companions: str) -> None:
        """Keep `value`. The rows `companions` are deleted together with it."""
        rows, now, span_key = self._rows, self._node.now(), f"{self._prefix}-span"
        await self.remove(name)
        head, tail = await rows.load(span_key, tuple[int, int]) or (0, 0)
        for _ in range(min(_REMOVALS_MAX, tail - head)):
            if place := await rows.load(self._place_key(head), _Place):
                if tail - head < self._node.limits.retention_count and not self._is_stale(place.at):
                    break
                for key in (*place.keys, self._place_key(head)):
                    rows.delete(key)
            head += 1
        rows.save(self._key(name), _Kept(tail, now, value))
        rows.save(self._place_key(tail), _Place(now, [self._key(name), *companions]))
        rows.save(span_key, (head, tail + 1))
