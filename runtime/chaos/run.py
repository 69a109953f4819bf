"""A workload's view of the test."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any


class Life:
    """One run of a workload, from the opening of its store to the kill."""

    def __init__(self, random: Random, earlier: list[Any], record: Callable[[Any], None]) -> None:
        self._random = random
        self._acknowledged = earlier
        self._record = record

    @property
    def random(self) -> Random:
        """Follows from `--seed`, and differs from one life to the next."""
        return self._random

    @property
    def acknowledged(self) -> Sequence[Any]:
        """All that was acknowledged on this store, in this life and before, oldest first."""
        return self._acknowledged

    def acknowledge(self, value: Any) -> None:
        """Note, where no kill can reach it, that a call has returned. Takes any storable value."""
        self._record(value)
        self._acknowledged.append(value)
