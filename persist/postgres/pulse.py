"""Tells the private loop, which nothing blocks, whether trio's still runs."""

import time
from contextlib import suppress

import trio


class Pulse:
    """Made in trio's thread."""

    def __init__(self) -> None:
        self._trio = trio.lowlevel.current_trio_token()
        self._asked_at: float | None = None

    def take(self) -> float:
        """For how many seconds trio's loop has been blocked, at least. Take it regularly."""
        if (asked_at := self._asked_at) is not None:
            return time.monotonic() - asked_at
        self._asked_at = time.monotonic()
        with suppress(trio.RunFinishedError):
            self._trio.run_sync_soon(self._answer)
        return 0

    def _answer(self) -> None:
        self._asked_at = None
