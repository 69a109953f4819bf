"""When each of an agent's timers is due."""

from sortedcontainers import SortedList


class TimerIndex:
    def __init__(self) -> None:
        self.by_name: dict[str, float] = {}
        self._in_order: SortedList[tuple[float, str]] = SortedList()

    def set(self, name: str, due: float | None) -> None:
        if name in self.by_name:
            self._in_order.remove((self.by_name.pop(name), name))
        if due is not None:
            self.by_name[name] = due
            self._in_order.add((due, name))

    @property
    def first_due(self) -> float | None:
        return self._in_order[0][0] if self.by_name else None

    @property
    def first_name(self) -> str:
        return self._in_order[0][1]
