"""What a check can find."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Self

from perdure.user_code import describe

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


def assert_once(acknowledged: Iterable[object], found: Iterable[object]) -> None:
    """Fail unless all that was acknowledged is found, and nothing is found twice.

    More may be found than was acknowledged, since a kill can fall between a write and its reply.
    """
    marked = [(_mark_of(item), item) for item in found]
    counts = Counter(mark for mark, _ in marked)
    expected = {_mark_of(item): item for item in acknowledged}
    lost = [item for mark, item in expected.items() if mark not in counts]
    duplicated = [item for mark, item in dict(marked).items() if counts[mark] > 1]
    if lost or duplicated:
        faults = {"lost": lost, "duplicated": duplicated}
        message = "; ".join(_listing(what, items) for what, items in faults.items() if items)
        raise Violation(message, len(lost), len(duplicated))


def _mark_of(item: object) -> Hashable:
    """Equal for equal items, and hashable even if they are dicts or lists, as most bodies are."""
    with suppress(TypeError):
        hash(item)
        return item
    if isinstance(item, dict):
        return dict, frozenset((key, _mark_of(value)) for key, value in item.items())
    if isinstance(item, list | tuple):
        return type(item), tuple(map(_mark_of, item))
    return frozenset(item) if isinstance(item, set) else item


def _listing(what: str, items: Sequence[object]) -> str:
    examples = ", ".join(f"{item!r:.80}" for item in items[:_EXAMPLES_MAX])
    return f"{len(items):,} {what}: {examples}" + ", ..." * (len(items) > _EXAMPLES_MAX)


def require(condition: bool, complaint: str) -> None:
    """Like `assert`, which `python -O` would remove."""
    if not condition:
        raise Violation(complaint)
