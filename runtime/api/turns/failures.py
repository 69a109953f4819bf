"""What an error that leaves a behavior means for its input."""

import traceback
from collections.abc import Iterator
from typing import TypeVar

from perdure.actors.turns.claimed import Claimed
from perdure.actors.turns.release import Release
from perdure.persist.errors import GiveUp, RetryAfter

E = TypeVar("E", bound=BaseException)

_REASON_CHARS_MAX = 4000
_TRACEBACK_CHARS_MAX = 16_000
_FINAL, _PART = "_perdure_final", "_perdure_part"


def final(error: E) -> E:
    """Mark a fault that every attempt would meet."""
    setattr(error, _FINAL, True)
    return error


def from_wait(error: E, part: int) -> E:
    """Mark the outcome of the wait before that part. If it is not caught, a retry waits afresh."""
    setattr(error, _PART, part)
    return final(error)


def leaves_of(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from leaves_of(inner)
    else:
        yield error


def reason_of(error: BaseException) -> str:
    text = "; ".join(
        (isinstance(leaf, GiveUp) and str(leaf))
        or "".join(traceback.format_exception_only(leaf)).strip()
        for leaf in leaves_of(error)
    )
    return text.encode(errors="backslashreplace").decode()[:_REASON_CHARS_MAX]


def traceback_of(error: BaseException) -> str:
    """Its end, if it is long. It holds lines of code, and no variables."""
    # It starts at the behavior, and not at the worker that has called that.
    start = error.__traceback__
    while start and start.tb_next and start.tb_frame.f_globals.get("__package__") == __package__:
        start = start.tb_next
    text = "".join(traceback.format_exception(type(error), error, start))
    return text.encode(errors="backslashreplace").decode()[-_TRACEBACK_CHARS_MAX:]


def release_after(
    error: BaseException, claimed: Claimed, give_up_on: tuple[type[BaseException], ...] = ()
) -> Release:
    leaves = [*leaves_of(error)]
    delays = [leaf.seconds for leaf in leaves if isinstance(leaf, RetryAfter)]
    if len(delays) == len(leaves):
        return Release(claimed.agent, claimed.lease, retry_after=max(delays))
    ends = any(isinstance(leaf, (GiveUp, *give_up_on)) or hasattr(leaf, _FINAL) for leaf in leaves)
    afresh = any(getattr(leaf, _PART, None) == claimed.part for leaf in leaves)
    reason = reason_of(error)
    return Release(
        claimed.agent,
        claimed.lease,
        reason,
        give_up=ends,
        wait_afresh=afresh,
        traceback=traceback_of(error),
    )
