"""Any number of callbacks at set times, on one task."""

import heapq
import itertools
import math
from collections.abc import Callable, Hashable

import trio

# When it is due, and a number of its own.
_Slot = tuple[float, int]


class Alarms:
    """`nap_max_s` is for a clock that can jump, as wall time does when a laptop wakes."""

    def __init__(self, now: Callable[[], float], nap_max_s: float = math.inf) -> None:
        self._now = now
        self._nap_max_s = nap_max_s
        # The slot of an alarm that was cleared stays here until the next tidying.
        self._heap: list[_Slot] = []
        self._by_slot: dict[_Slot, tuple[Hashable, Callable[[], object]]] = {}
        self._by_key: dict[Hashable, _Slot] = {}
        self._numbers = itertools.count()
        self._napping_until = math.inf
        self._nap = trio.CancelScope()

    def set(self, key: Hashable, at: float, ring: Callable[[], object]) -> None:
        """Replaces any alarm with that key."""
        self.clear(key)
        slot = self._by_key[key] = at, next(self._numbers)
        self._by_slot[slot] = key, ring
        heapq.heappush(self._heap, slot)
        if len(self._heap) > 2 * len(self._by_key) + 64:
            self._heap = sorted(self._by_slot)
        if at < self._napping_until:
            self._napping_until = at
            self._nap.cancel()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._by_key

    def clear(self, key: Hashable) -> None:
        if key in self._by_key:
            del self._by_slot[self._by_key.pop(key)]

    def _next_time(self) -> float:
        while self._heap and self._heap[0] not in self._by_slot:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else math.inf

    def ring_due(self) -> None:
        now = self._now()
        while self._next_time() <= now:
            key, ring = self._by_slot.pop(heapq.heappop(self._heap))
            del self._by_key[key]
            ring()

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        while True:
            self.ring_due()
            self._napping_until = nap_s = self._next_time()
            if self._by_key:
                nap_s = min(max(self._napping_until - self._now(), 0), self._nap_max_s)
            with trio.move_on_after(nap_s) as self._nap:
                await trio.sleep_forever()
