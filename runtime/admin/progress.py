"""What the long operations on a store share: their progress, and their report."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from perdure.actors.core.operation import Operation, operation
from perdure.engine import Engine, Work
from perdure.persist.backend import Progress
from perdure.persist.errors import StoreUnavailable


@dataclass(frozen=True)
class Report:
    path: str
    rows: int
    warnings: list[str]
    # After a restore: where the state that it replaced was saved.
    previous: str | None = None


@contextmanager
def reporting(engine: Engine, what: str) -> Iterator[Progress]:
    def progress(done: int, total: int) -> None:
        engine.work = Work(what, done, total)

    try:
        yield progress
    finally:
        engine.work = None


def require_in_use(engine: Engine) -> None:
    if engine.opened.degraded:
        raise StoreUnavailable(f"the store is not in use: {engine.opened.degraded}")


@operation("get_progress", "read-only")
class GetProgress(Operation[Work | None]):
    """Report how far a check, backup or restore has come, if one is running."""

    async def perform(self, engine: Engine) -> Work | None:
        return engine.work
