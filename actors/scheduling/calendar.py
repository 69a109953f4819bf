"""Reads the hints of future work as its time draws near, so that until then it costs nothing."""

import math
from collections.abc import Callable

from perdure.actors.core.alarms import Alarms
from perdure.actors.core.context import ActorContext
from perdure.actors.core.machine import read_record
from perdure.actors.scheduling import hints
from perdure.actors.scheduling.hints import AgentHint
from perdure.persist import keys

_AHEAD_S = 60
_PAGE_ROWS = 100


class Calendar:
    """`on_due` is called when it should read on."""

    def __init__(self, timers: Alarms, on_due: Callable[[], object]) -> None:
        # Every hint that is due before this has been read, or is being read.
        self.horizon = 0
        self.is_reading = False
        self._next = math.inf
        self._timers = timers
        self._on_due = on_due

    def note(self, due: float) -> None:
        """Of a hint beyond the horizon."""
        if due < self._next:
            self._next = due
            self._timers.set(self, due - _AHEAD_S / 2, self._ring)

    def _ring(self) -> None:
        if not self.is_reading:
            self.is_reading = True
            self._on_due()

    async def read_on(self, node: ActorContext, found: Callable[[str, AgentHint], object]) -> None:
        after = hints.later_key(self.horizon)[:-1]
        self.horizon, self._next = max(self.horizon, int(node.now()) + _AHEAD_S), math.inf
        # From here on agents report such hints themselves. The earlier ones must be in the store.
        await node.store.newest.wait_synced()
        while page := await node.backend.scan(hints.LATER, after=after, limit=_PAGE_ROWS):
            for after, text in page:
                hint, name = read_record(after, text, AgentHint), after.rpartition("/")[2]
                if hint.due >= self.horizon:
                    self._finish(hint.due)
                    return
                found(keys.unescape(name), hint)
        self._finish(math.inf)

    def _finish(self, next_due: float) -> None:
        self.is_reading, due, self._next = False, min(next_due, self._next), math.inf
        self.note(due)
