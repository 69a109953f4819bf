"""Gets that wait at the same time share one query."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

import trio

# An error in place of a value is for those alone who asked for that key.
Found = Mapping[str, bytes | Exception]


@dataclass
class _Lookup:
    keys: set[str]
    done: trio.Event = field(default_factory=trio.Event)
    found: Found = field(default_factory=dict)
    error: Exception | None = None


class Lookups:
    def __init__(self, query: Callable[[set[str]], Awaitable[Found]]) -> None:
        self._query = query
        self._gathering: _Lookup | None = None
        self._lock = trio.Lock()

    async def get(self, key: str) -> bytes | None:
        # Only a query that has not begun is sure to see every commit that has returned.
        if lookup := self._gathering:
            lookup.keys.add(key)
            await lookup.done.wait()
        else:
            lookup = self._gathering = _Lookup({key})
            with trio.CancelScope(shield=True):  # Others are waiting for it.
                await self._look_up(lookup)
        if isinstance(outcome := lookup.error or lookup.found.get(key), Exception):
            raise outcome
        return outcome

    @trio.lowlevel.enable_ki_protection
    async def _look_up(self, lookup: _Lookup) -> None:
        async with self._lock:
            self._gathering = None
            try:
                lookup.found = await self._query(lookup.keys)
            except Exception as error:
                lookup.error = error
            finally:
                lookup.done.set()
