"""What this process has seen since it opened the store."""

from bisect import bisect_left
from collections import Counter
from typing import Literal

TurnOutcome = Literal[
    "committed", "waiting", "conflict", "failed", "released", "dead_letter", "migrated"
]


class Histogram:
    def __init__(self, *bounds: float) -> None:
        self.bounds = bounds
        # One more than the bounds, for what is past the last.
        self.counts = [0] * (len(bounds) + 1)
        self.total = 0.0

    def add(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value


class Meters:
    def __init__(self) -> None:
        self.commits = 0
        self.failed_commits = 0
        self.claims = 0
        self.overflows: Counter[str] = Counter()
        self.turns: Counter[TurnOutcome] = Counter()
        self.batch_rows = Histogram(1, 4, 16, 64, 256, 1024, 4096, 16384)
        self.sync_seconds = Histogram(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)

    def commit(self, rows: int, seconds: float) -> None:
        self.commits += 1
        self.batch_rows.add(rows)
        self.sync_seconds.add(seconds)
