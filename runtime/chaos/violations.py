"""What a check can find."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Self

from perdure.loading import describe

_EXAMPLES_MAX = 5


class Violation(AssertionError):
    def __init__(self, message: str, lost: int = 0, duplicated: int = 0) -> None:
        super().__init__(message)
        self.lost = lost
        self.duplicated = duplicated

    @classmethod
    def from_error(cls, what: str, error: BaseException) -> Self:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, cls):
            return error
        violation = cls(f"{what} failed: {describe(error)}")
        violation.__cause__ = error
        return violation


def assert_once(acknowledged: Iterable[Hashable], found: Iterable[Hashable]) -> None:
    """Fail unless all that was acknowledged is found, and nothing is found twice.

    More may be found than was acknowledged, since a kill can fall between a write and its reply.
    """
    counts = Counter(found)
    lost = [item for item in dict.fromkeys(acknowledged) if item not in counts]
    duplicated = [item for item, count in counts.items() if count > 1]
    if lost or duplicated:
        faults = {"lost": lost, "duplicated": duplicated}
        message = "; ".join(_listing(what, items) for what, items in faults.items() if items)
        raise Violation(message, len(lost), len(duplicated))


def _listing(what: str, items: Sequence[Hashable]) -> str:
    examples = ", ".join(f"{item!r:.80}" for item in items[:_EXAMPLES_MAX])
    return f"{len(items):,} {what}: {examples}" + ", ..." * (len(items) > _EXAMPLES_MAX)


def require(condition: bool, complaint: str) -> None:
    """Like `assert`, which `python -O` would remove."""
    if not condition:
        raise Violation(complaint)
