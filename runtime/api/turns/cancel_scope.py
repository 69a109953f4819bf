"""What stops a worker's turn: one cancel scope for many, as a new one costs a tenth of a turn."""

import math
from types import TracebackType

import anyio


class TurnScope:
    """Wraps each turn of one task. The scope stays open between turns, until one has used it."""

    def __init__(self) -> None:
        # When the turn's time is up. Whoever renews its lease sees to that.
        self.deadline = math.inf
        self._scope: anyio.CancelScope | None = None
        self._used = False
        self._left_s = math.inf

    def __enter__(self) -> None:
        if self._scope is None:
            self._scope, self._used = anyio.CancelScope().__enter__(), False

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        if self._scope is None or (error is None and not self._used):
            return False
        scope, self._scope = self._scope, None
        return scope.__exit__(kind, error, traceback)

    def stop_clock(self, now: float) -> None:
        self._left_s, self.deadline = self.deadline - now, math.inf

    def start_clock(self, now: float) -> None:
        self.deadline = now + self._left_s

    def cancel(self) -> None:
        """Only during a turn."""
        if self._scope is not None:
            self._used = True
            self._scope.cancel()

    def close(self) -> None:
        self._used = True
        self.__exit__(None, None, None)
