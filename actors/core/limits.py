"""The settings that actors follow. Times are in seconds."""

from dataclasses import dataclass
from typing import Literal

Overflow = Literal["evict", "reject", "drop"]


@dataclass(frozen=True, kw_only=True)
class Limits:
    queue_cap: int = 10_000
    overflow: Overflow = "evict"
    dead_letter_cap: int = 100_000
    retention: float = 7 * 24 * 3600
    retention_count: int = 100_000
    retention_bytes: int = 256 * 1024**2
    # For each agent: how many entries, and how many bytes of them.
    history: int = 1000
    history_bytes: int = 16 * 1024**2
    passivate_after: float = 5
    max_attempts: int = 5
    retry_delay: float = 0.5
    turn_timeout: float = 900
    park_after: float = 2
    lease_time: float = 30
    prolog_timeout: float = 30
    # In MiB.
    prolog_memory: int = 1024
    # None suits the machine.
    prolog_processes: int | None = None
    # In MiB, for the indexes of searches.
    index_memory: int = 1024
    # In bytes.
    project_quota: int = 1024**3
