"""Any number of callbacks at set times, on one task."""

import itertools
import math
from collections.abc import Callable, Hashable

import trio
from sortedcontainers import SortedList

_Alarm = tuple[float, int, Hashable, Callable[[], object]]


class Alarms:
    """`nap_max_s` is for a clock that can jump, as wall time does when a laptop wakes."""

    def __init__(self, now: Callable[[], float], nap_max_s: float = math.inf) -> None:
        self._now = now
        self._nap_max_s = nap_max_s
        self._in_order: SortedList[_Alarm] = SortedList()
        self._by_key: dict[Hashable, _Alarm] = {}
        self._numbers = itertools.count()
        self._napping_until = math.inf
        self._nap = trio.CancelScope()

    def set(self, key: Hashable, at: float, ring: Callable[[], object]) -> None:
        """Replaces any alarm with that key."""
        self.clear(key)
        alarm = self._by_key[key] = (at, next(self._numbers), key, ring)
        self._in_order.add(alarm)
        if at < self._napping_until:
            self._napping_until = at
            self._nap.cancel()

    def clear(self, key: Hashable) -> None:
        if alarm := self._by_key.pop(key, None):
            self._in_order.remove(alarm)

    def ring_due(self) -> None:
        now = self._now()
        while self._by_key and self._in_order[0][0] <= now:
            _, _, key, ring = self._in_order.pop(0)
            del self._by_key[key]
            ring()

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        while True:
            self.ring_due()
            self._napping_until = nap_s = math.inf
            if self._by_key:
                self._napping_until = self._in_order[0][0]
                nap_s = min(max(self._napping_until - self._now(), 0), self._nap_max_s)
            with trio.move_on_after(nap_s) as self._nap:
                await trio.sleep_forever()
