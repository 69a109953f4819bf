"""What an operation works with: its owner's state, and the change that it is building."""

from __future__ import annotations

from collections.abc import AsyncIterator, Hashable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import trio

from perdure.actors.core.feed import Change
from perdure.actors.core.lazy import Registry
from perdure.actors.core.operation import Operation
from perdure.persist import keys
from perdure.persist.backend import Backend, Row
from perdure.persist.errors import DAMAGE_CURE, StoreDamaged
from perdure.persist.store import PAGE_ROWS, SYNCED, Batch, Page
from perdure.persist.values import records

if TYPE_CHECKING:
    from perdure.actors.core.context import ActorContext
    from perdure.actors.core.mail import Call

T = TypeVar("T")

# The topic of those who wait because a queue is full, and so are the dead letters.
ROOM = "room"

_PAGE_ROWS = 1000


def read_record(key: str, text: bytes, as_type: type[T]) -> T:
    try:
        return records.load(text, as_type)
    except Exception as error:
        raise StoreDamaged(
            f"the row {key} cannot be read: {error!r:.200}; {DAMAGE_CURE}"
        ) from error


async def read_named(
    backend: Backend,
    prefix: str,
    as_type: type[T],
    after: str | None = None,
    limit: int | None = None,
) -> AsyncIterator[tuple[str, T]]:
    """Synced records with their names, read a page at a time so that the actors run in between."""
    count = 0
    while size := _PAGE_ROWS if limit is None else min(_PAGE_ROWS, limit - count):
        page = await backend.scan(prefix, after=after, limit=size)
        for key, text in page:
            yield keys.unescape(key.removeprefix(prefix)), read_record(key, text, as_type)
        if len(page) < size:
            break
        after, count = page[-1][0], count + size
        await trio.lowlevel.checkpoint()


class Rows:
    """An actor's view of the store. It shows the change being built, and all that is staged."""

    __slots__ = ("_node", "gate", "letters", "told", "woken", "writes")

    def __init__(self, node: ActorContext) -> None:
        self._node = node
        # The newest batch that this actor's state depends on.
        self.gate: Batch = SYNCED
        self.begin()

    def begin(self) -> None:
        self.writes: dict[str, bytes | None] = {}
        self.letters: list[Operation[Any]] = []
        self.woken: list[Hashable] = []
        self.told: list[Change] = []

    async def get(self, key: str) -> bytes | None:
        if key in self.writes:
            return self.writes[key]
        return await self._node.store.get(key)

    async def load(self, key: str, as_type: type[T]) -> T | None:
        text = await self.get(key)
        return None if text is None else read_record(key, text, as_type)

    async def require(self, key: str, as_type: type[T]) -> T:
        if (record := await self.load(key, as_type)) is None:
            raise StoreDamaged(f"the row {key} is missing; {DAMAGE_CURE}")
        return record

    async def peek(self, key: str, as_type: type[T]) -> T | None:
        """Read another actor's row. Whatever is staged may have changed it, so wait for all."""
        text = self.writes[key] if key in self.writes else await self._node.store.peek(key)
        self.gate = self._node.store.newest
        return None if text is None else read_record(key, text, as_type)

    async def scan(
        self, prefix: str, *, after: str | None = None, limit: int | None = None
    ) -> list[Row]:
        """The rows under `prefix` as they were before this change."""
        return await self._node.store.scan(prefix, after=after, limit=limit, gate=self.gate)

    async def page(self, *prefixes: str, after: str | None, limit: int = PAGE_ROWS) -> Page:
        """Like `scan`, for one piece of a job. The prefixes are taken in key order."""
        rows: list[Row] = []
        for prefix in sorted(prefixes):
            if after is None or after < keys.end_of(prefix):
                found, last = await self._node.store.page(prefix, after, self.gate, limit)
                rows += found
                if last is not None:
                    return rows, last
        return rows, None

    def put(self, key: str, text: bytes) -> None:
        self.writes[key] = text

    def save(self, key: str, record: object) -> None:
        self.writes[key] = records.dump(record)

    def delete(self, key: str) -> None:
        self.writes[key] = None

    def send(self, letter: Operation[Any]) -> None:
        self.letters.append(letter)

    def wake(self, topic: Hashable) -> None:
        self.woken.append(topic)

    def tell(self, type: str, **about: str | None) -> None:
        """Have the change reported to those who watch, once it is synced."""
        if self._node.feed.wanted:
            self.told.append((type, about))


MACHINES = Registry["type[Machine]"]()


class Machine:
    """An actor's state. It can be dropped between any two operations and loaded again."""

    # The first segment of its rows' keys.
    table: ClassVar[str]
    # Whether its operations await anything but rows.
    may_wait: ClassVar[bool] = False
    # How many times the `retention` setting its retained rows last.
    retention_factor: ClassVar[int] = 1
    # Whether `record_change` must follow the operation under way.
    has_unrecorded = False
    # Whether `take_sequel` is worth asking after it.
    may_have_sequel = False

    def __init_subclass__(cls) -> None:
        if "table" in vars(cls):
            MACHINES[cls.table] = cls

    def __init__(self, name: str, rows: Rows, node: ActorContext) -> None:
        self.name = name
        self.rows = rows
        self.node = node
        self.prefix = self.prefix_of(name)

    @classmethod
    def prefix_of(cls, name: str) -> str:
        return f"{cls.table}/{keys.escape(name)}/"

    async def load(self) -> None:
        """Read what is kept in memory."""

    async def record_change(self) -> None:
        """Add to a change whatever must be read first."""

    def take_sequel(self, is_next: bool) -> Call | None:
        """A call that this change has made due. If it `is_next`, it can share the change."""
        return None

    async def expire_series(self, series: str) -> bool | None:
        """For a series that it keeps in a way of its own: whether more are left to expire."""
        return None

    def settle(self) -> None:
        """Finish a change that is about to be staged."""

    def end_change(self) -> None:
        """The change is settled, or was refused."""

    @property
    def unsettled(self) -> bool:
        """Whether memory is ahead of the rows, so that a refusal now calls for a reload."""
        return False

    @property
    def can_passivate(self) -> bool:
        return True


class Singleton(Machine):
    """An actor of which there is one, with an empty name."""

    @classmethod
    def prefix_of(cls, name: str = "") -> str:
        return f"{cls.table}/"
