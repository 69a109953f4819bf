"""Rows that are kept for a time, or until newer ones are too many or too large.

Each new row removes old ones from its own series. A sweep, which such work also sets off, removes
them from the series that are no longer written to.
"""

from dataclasses import dataclass
from typing import ClassVar

from perdure.actors.core.machine import MACHINES, Machine, Singleton, read_record
from perdure.actors.core.operation import Address, Continue, Operation, letter
from perdure.persist import keys
from perdure.persist.values.records import Encoded

SPANS = "shelves/"
SWEPT_KEY = "sweeper/last"

# Each new row removes this many old ones at most, so a backlog shrinks with no long pause.
_REMOVALS_MAX = 16
_SWEEP_STEP = 1000
_SWEEPS_PER_RETENTION = 8


@dataclass
class Kept:
    number: int
    at: float
    value: Encoded


@dataclass
class Place:
    """An entry in the order of expiry, with the rows that go when it does."""

    at: float
    keys: list[str]
    size_bytes: int = 0


@dataclass
class Span:
    head: int = 0
    tail: int = 0
    # No row of the series is older.
    oldest: float = 0
    size_bytes: int = 0


def span_prefix(owner: Machine) -> str:
    return f"{owner.table}/{keys.escape(owner.name)}/"


def is_stale(at: float, owner: Machine) -> bool:
    return at + owner.node.limits.retention * owner.retention_factor <= owner.node.now()


def sweep_if_due(owner: Machine, now: float) -> None:
    node = owner.node
    if now - node.swept_at > node.limits.retention / _SWEEPS_PER_RETENTION:
        node.swept_at = now
        owner.rows.send(Sweep())


class Retained:
    def __init__(self, owner: Machine, series: str) -> None:
        self._owner = owner
        self._rows = owner.rows
        self._series = series
        self._prefix = owner.prefix + series
        self._span_key = SPANS + span_prefix(owner) + series

    def _key(self, name: str) -> str:
        return f"{self._prefix}/{keys.escape(name)}"

    def _place_key(self, number: int) -> str:
        return f"{self._prefix}-order/{keys.counter(number)}"

    async def get(self, name: str) -> Encoded | None:
        kept = await self._rows.load(self._key(name), Kept)
        return None if kept is None or is_stale(kept.at, self._owner) else kept.value

    async def newest(self, before: int | None, count: int) -> tuple[list[Kept], int | None]:
        """Newest first, from the `count` places before a number. Also where the rest ends."""
        span, found = await self._rows.load(self._span_key, Span) or Span(), []
        end = span.tail if before is None else min(before, span.tail)
        first = max(span.head, end - count)
        for number in reversed(range(first, end)):
            place = await self._rows.load(self._place_key(number), Place)
            if place and not is_stale(place.at, self._owner):
                found.append(await self._rows.require(place.keys[0], Kept))
        return found, first if first > span.head else None

    async def remove(self, name: str) -> None:
        if kept := await self._rows.load(self._key(name), Kept):
            self._rows.delete(self._key(name))
            place = await self._rows.load(self._place_key(kept.number), Place)
            self._rows.delete(self._place_key(kept.number))
            if place and (span := await self._rows.load(self._span_key, Span)):
                span.size_bytes -= place.size_bytes
                self._rows.save(self._span_key, span)

    async def put(self, name: str, value: Encoded, *companions: str) -> None:
        """Keep `value`. The rows `companions` go with it, or all under one that ends in `/`."""
        rows, node = self._rows, self._owner.node
        now = node.now()
        await self.remove(name)
        span = await rows.load(self._span_key, Span) or Span(oldest=now)
        span.size_bytes += len(value)
        if await self._shorten(span, node.limits.retention_count - 1, _REMOVALS_MAX):
            rows.send(Expire(self._owner.table, self._owner.name, self._series))
        rows.save(self._key(name), Kept(span.tail, now, value))
        rows.save(
            self._place_key(span.tail), Place(now, [self._key(name), *companions], len(value))
        )
        span.tail += 1
        rows.save(self._span_key, span)
        sweep_if_due(self._owner, now)

    async def expire(self) -> bool:
        """Returns whether more are left to expire."""
        if (span := await self._rows.load(self._span_key, Span)) is None:
            return False
        too_large = await self._shorten(span, span.tail, _SWEEP_STEP)
        if span.head == span.tail:
            self._rows.delete(self._span_key)
            return False
        self._rows.save(self._span_key, span)
        return too_large or is_stale(span.oldest, self._owner)

    async def _shorten(self, span: Span, count_max: int, removals_max: int) -> bool:
        """Returns whether older rows must still go to make room."""
        bytes_max = self._owner.node.limits.retention_bytes
        for _ in range(min(removals_max, span.tail - span.head)):
            surplus = span.tail - span.head > count_max or span.size_bytes > bytes_max
            if not (surplus or is_stale(span.oldest, self._owner)):
                return False
            if place := await self._rows.load(self._place_key(span.head), Place):
                span.oldest = place.at
                if not (surplus or is_stale(place.at, self._owner)):
                    return False
                for key in (*place.keys, self._place_key(span.head)):
                    if key.endswith("/") and key != place.keys[0]:
                        self._rows.send(Erase(key))
                    else:
                        self._rows.delete(key)
                span.size_bytes -= place.size_bytes
            span.head += 1
        return span.size_bytes > bytes_max and span.head < span.tail


class Sweeper(Singleton):
    table = "sweeper"


@letter("sweep")
class Sweep(Operation[None]):
    background: ClassVar[bool] = True

    after: str | None = None

    def owner(self) -> Address:
        return Sweeper, ""

    async def apply(self, sweeper: Sweeper) -> None:
        page = await sweeper.rows.scan(SPANS, after=self.after, limit=_SWEEP_STEP)
        for key, text in page:
            if is_stale(read_record(key, text, Span).oldest, sweeper):
                sweeper.rows.send(Expire(*map(keys.unescape, key.split("/")[1:])))
        if len(page) == _SWEEP_STEP:
            sweeper.rows.send(Sweep(page[-1][0]))
        else:
            sweeper.rows.save(SWEPT_KEY, sweeper.node.swept_at)


@letter("expire")
class Expire(Operation[None]):
    table: str
    name: str
    # The series, under the name that stored letters have.
    shelf: str

    def owner(self) -> Address:
        return MACHINES[self.table], self.name

    async def apply(self, owner: Machine) -> None:
        more = await owner.expire_series(self.shelf)
        if await Retained(owner, self.shelf).expire() if more is None else more:
            owner.rows.send(self)


@letter("erase")
class Erase(Operation[None]):
    """Of all the rows under a prefix, which begins with their owner's."""

    background: ClassVar[bool] = True

    prefix: str
    after: str | None = None

    def owner(self) -> Address:
        table, name, _ = self.prefix.split("/", 2)
        return MACHINES[table], keys.unescape(name)

    async def apply(self, owner: Machine) -> Continue | None:
        found, last = await owner.rows.page(self.prefix, after=self.after)
        for key, _ in found:
            owner.rows.delete(key)
        return None if last is None else Continue(Erase(self.prefix, last))
