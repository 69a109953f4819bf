"""One turn, on the caller's side of the link, so that no actor ever runs a user's code."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from inspect import isawaitable
from types import CoroutineType
from typing import Any

from perdure.actors.registry.kinds import too_old
from perdure.actors.turns.claim import Claim
from perdure.actors.turns.claimed import Claimed
from perdure.actors.turns.release import Release
from perdure.api.turns.attempt import Attempt, Unwound
from perdure.api.turns.behaviors import Behavior
from perdure.api.turns.failures import leaves_of, release_after
from perdure.api.turns.leasing import give_back
from perdure.api.turns.places import waiting_for_the_runtime
from perdure.api.turns.tracing import span_of
from perdure.api.turns.turn import Turn
from perdure.links.link import Link
from perdure.persist.errors import (
    RetryAfter,
    TimedOut,
    TurnCancelled,
)

# How long an input of newer state waits, before a worker that may be newer is asked again.
_TOO_NEW_S = 5


@asynccontextmanager
async def take_turn(link: Link, claim: Claim, deps: Any = None) -> AsyncIterator[Turn]:
    async with waiting_for_the_runtime(link):
        claimed = await link.call(claim)
    if claimed is None:
        raise TimedOut(f"the agent {claim.agent!r} had no input within {claim.timeout:g} s")
    attempt = Attempt(link, claimed, deps)
    try:
        with span_of(claimed):
            try:
                yield Turn(attempt)
            except BaseException as error:
                if not is_way_out(error, attempt):
                    raise
            ending: Any = attempt.ending if attempt.is_parked else await attempt.finish()
            if ending is not None:
                await link.call(ending)
    except BaseException as error:
        attempt.is_over, claimed = True, attempt.claimed
        stop = Release(claimed.agent, claimed.lease)
        release = release_after(error, claimed) if isinstance(error, Exception) else stop
        await give_back(link, attempt.releasing(release))
        raise


def is_way_out(error: BaseException, attempt: Attempt) -> bool:
    """Whether the error only takes a parked or cancelled turn off the stack."""
    expected = (Unwound, Exception, TurnCancelled) if attempt.is_parked else (TurnCancelled,)
    return all(isinstance(leaf, expected) for leaf in leaves_of(error))


def attempt_at(link: Link, claimed: Claimed, behavior: Behavior, deps: Any) -> Attempt:
    is_outdated = behavior.migrate is not None and claimed.state_version < behavior.version
    return Attempt(link, claimed, deps, behavior.version, migrates=is_outdated)


async def behave(turn: Turn, behavior: Behavior) -> None:
    attempt = turn._attempt
    claimed = attempt.claimed
    if claimed.state_version > behavior.version:
        cause = too_old(claimed.kind, claimed.state_version, behavior.version, repr(claimed.agent))
        raise RetryAfter(_TOO_NEW_S) from cause
    if attempt.migration is not None and behavior.migrate is not None:
        try:
            await _finished(behavior.migrate(turn, claimed.state_version))
        except Exception as error:
            error.add_note(f"(in the migration from state version {claimed.state_version})")
            raise
        return
    try:
        result = await _finished(behavior.handle(turn))
    except BaseException as error:
        if not is_way_out(error, attempt):
            raise
    else:
        if result is not None and not attempt.is_parked:
            turn.set_result(result)


def _finished(returned: Any) -> Awaitable[Any]:
    # The first test only spares the usual case a call.
    waits = type(returned) is CoroutineType or isawaitable(returned)
    return returned if waits else _as_it_is(returned)


async def _as_it_is(value: Any) -> Any:
    return value
