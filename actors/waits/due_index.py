"""The parked turns of one agent that have a time to go on. Only the first few are in memory."""

from sortedcontainers import SortedDict

from perdure.actors.core.machine import Rows, read_record
from perdure.persist import keys

_KEPT_MAX = 1000


def due_key(prefix: str, turn: str, due: float) -> str:
    return f"{prefix}due/{keys.counter(int(due))}.{int(due % 1 * 1e6):06}/{keys.escape(turn)}"


class DueIndex:
    def __init__(self, rows: Rows, prefix: str, *, is_empty: bool) -> None:
        self._rows = rows
        self._agent_prefix = prefix
        self._prefix = prefix + "due/"
        self._known: SortedDict[str, float] = SortedDict()
        # The rows after this key are in the store alone. None if there are none.
        self._horizon = None if is_empty else self._prefix

    def add(self, turn: str, due: float) -> None:
        self._rows.save(key := due_key(self._agent_prefix, turn, due), due)
        if self._horizon is None or key <= self._horizon:
            self._known[key] = due
            if len(self._known) > _KEPT_MAX:
                self._known.popitem()
                self._horizon = self._known.peekitem()[0]

    def remove(self, turn: str, due: float) -> None:
        self._rows.delete(key := due_key(self._agent_prefix, turn, due))
        self._known.pop(key, None)

    async def first(self) -> tuple[str, float] | None:
        while not self._known and (after := self._horizon) is not None:
            page, last = await self._rows.page(self._prefix, after=after)
            unsaved = {
                key: text
                for key, text in self._rows.writes.items()
                if key.startswith(self._prefix) and after < key <= (last or key)
            }
            for key, text in (dict(page) | unsaved).items():
                if text is not None:
                    self._known[key] = read_record(key, text, float)
            self._horizon = last
        if not self._known:
            return None
        key, due = self._known.peekitem(0)
        return keys.unescape(key.rpartition("/")[2]), due
