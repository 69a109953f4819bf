"""What an error that leaves a behavior means for its input."""

import traceback
from collections.abc import Iterator
from typing import TypeVar

from perdure.actors.turns.claim import Claimed
from perdure.actors.turns.release import Release
from perdure.persist.errors import GiveUp, RetryAfter

E = TypeVar("E", bound=BaseException)

_REASON_CHARS_MAX = 4000
_FINAL = "_perdure_final"


def final(error: E) -> E:
    """Mark a fault that every attempt would meet."""
    setattr(error, _FINAL, True)
    return error


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from _leaves(inner)
    else:
        yield error


def reason_of(error: BaseException) -> str:
    text = "; ".join(
        (isinstance(leaf, GiveUp) and str(leaf))
        or "".join(traceback.format_exception_only(leaf)).strip()
        for leaf in _leaves(error)
    )
    return text.encode(errors="backslashreplace").decode()[:_REASON_CHARS_MAX]


def release_after(
    error: BaseException, claimed: Claimed, give_up_on: tuple[type[BaseException], ...] = ()
) -> Release:
    leaves = [*_leaves(error)]
    delays = [leaf.seconds for leaf in leaves if isinstance(leaf, RetryAfter)]
    if len(delays) == len(leaves):
        return Release(claimed.agent, claimed.lease, retry_after=max(delays))
    ends = any(isinstance(leaf, (GiveUp, *give_up_on)) or hasattr(leaf, _FINAL) for leaf in leaves)
    return Release(claimed.agent, claimed.lease, reason_of(error), give_up=ends)
