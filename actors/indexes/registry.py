"""A node's indexes, and the recent writes of the agents that have one."""

import secrets
from collections import OrderedDict, deque
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from itertools import islice
from typing import Any, Protocol, TypeVar

import trio

from perdure.persist.errors import Error

_INDEXES_MAX = 1000
# After more writes than this, an index reads all of its rows again.
_CHANGES_MAX = 4096


class Changes:
    """The keys that one agent has written, from when an index first asked."""

    __slots__ = ("count", "epoch", "keys")

    def __init__(self) -> None:
        self.epoch = secrets.token_hex(8)
        self.count = 0
        self.keys: deque[str] = deque(maxlen=_CHANGES_MAX)

    def add(self, key: str) -> None:
        self.keys.append(key)
        self.count += 1

    def since(self, epoch: str, count: int) -> set[str] | None:
        """None if they are not all known."""
        if epoch != self.epoch or self.count - count > len(self.keys):
            return None
        return set(islice(reversed(self.keys), self.count - count))


class Index(Protocol):
    @property
    def size_bytes(self) -> int: ...


T = TypeVar("T", bound=Index)


class _Held:
    def __init__(self, index: Any) -> None:
        self.index = index
        self.lock = trio.Lock()
        self.size_bytes = 0
        self.is_sound = True


class Indexes:
    """Those used longest ago make way. A restore starts a new node, and so has none of them."""

    def __init__(self, bytes_max: int) -> None:
        self.changes: dict[str, Changes] = {}
        self._bytes_max = bytes_max
        self._size_bytes = 0
        # By agent, or None for the pages, and then by what it is an index of.
        self._held: OrderedDict[tuple[str | None, Hashable], _Held] = OrderedDict()
        self._of_agent: dict[str | None, set[Hashable]] = {}

    def follow(self, agent: str) -> Changes:
        return self.changes.get(agent) or self.changes.setdefault(agent, Changes())

    def written_since(self, agent: str, epoch: str, count: int) -> set[str] | None:
        return self.changes[agent].since(epoch, count) if agent in self.changes else None

    def drop(self, agent: str | None) -> None:
        for what in list(self._of_agent.get(agent, ())):
            self._remove(agent, what)
        if agent is not None:
            self.changes.pop(agent, None)

    def keep_only(self, is_kept: Callable[[str], bool]) -> None:
        for agent in {*self.changes, *self._of_agent}:
            if agent is not None and not is_kept(agent):
                self.drop(agent)

    def clear(self) -> None:
        self.keep_only(lambda agent: False)
        self.drop(None)

    @asynccontextmanager
    async def using(
        self, agent: str | None, what: Hashable, make: Callable[[], T]
    ) -> AsyncIterator[T]:
        """One task at a time."""
        while True:
            if (held := self._held.get(key := (agent, what))) is None:
                held = self._held[key] = _Held(make())
                self._of_agent.setdefault(agent, set()).add(what)
            self._held.move_to_end(key)
            await held.lock.acquire()
            if held.is_sound:
                break
            held.lock.release()
        try:
            yield held.index
        except Exception as error:
            # A fault of ours may have left it half changed.
            held.is_sound = isinstance(error, Error)
            raise
        finally:
            held.lock.release()
            if self._held.get(key) is held:
                self._account(key, held)

    def _account(self, key: tuple[str | None, Hashable], held: _Held) -> None:
        self._size_bytes += (size := held.index.size_bytes) - held.size_bytes
        held.size_bytes = size
        if not held.is_sound:
            self._remove(*key)
        while self._size_bytes > self._bytes_max or len(self._held) > _INDEXES_MAX:
            idle = (k for k, each in self._held.items() if k != key and not each.lock.locked())
            # That of the pages is the dearest to build, and there is only one.
            if (oldest := next((k for k in idle if k[0] is not None), None)) is None:
                break
            self._remove(*oldest)

    def _remove(self, agent: str | None, what: Hashable) -> None:
        self._size_bytes -= self._held.pop((agent, what)).size_bytes
        self._of_agent[agent].remove(what)
        if not self._of_agent[agent]:
            del self._of_agent[agent]
            if agent is not None:
                self.changes.pop(agent, None)
