"""What this process has seen since it opened the store."""

from collections import Counter


class Meters:
    def __init__(self) -> None:
        self.commits = 0
        self.failed_commits = 0
        self.overflows: Counter[str] = Counter()

    def commit(self, rows: int, seconds: float) -> None:
        self.commits += 1
