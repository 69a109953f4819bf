"""One turn, on the caller's side of the link, so that no actor ever runs a user's code."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from inspect import isawaitable
from types import CoroutineType
from typing import Any

from perdure.actors.core.checks import NUMBER_MAX
from perdure.actors.registry.kinds import too_old
from perdure.actors.turns.claim import Claim, Claimed
from perdure.actors.turns.release import Release
from perdure.api.turns.behaviors import Behavior
from perdure.api.turns.failures import release_after
from perdure.api.turns.places import waiting_for_the_runtime
from perdure.api.turns.tracing import span_of
from perdure.api.turns.turn import Turn, close, commit_of
from perdure.links.link import Link, shielded
from perdure.persist.errors import OutcomeUnknown, RetryAfter, StoreUnavailable, TimedOut

# How long an input of newer state waits, before a worker that may be newer is asked again.
_TOO_NEW_S = 5


def local_claim(*, timeout: float | None = None, **fields: Any) -> Claim:
    """A worker in the runtime's own process lives as long as the leases do, however busy it is."""
    return Claim(timeout=timeout, lease_time=NUMBER_MAX, prefetch=True, **fields)


async def give_back(link: Link, release: Release) -> None:
    # If the store is away, its recovery releases the lease.
    with shielded(link), suppress(StoreUnavailable, OutcomeUnknown):
        await link.call(release)


@asynccontextmanager
async def take_turn(link: Link, claim: Claim, deps: Any = None) -> AsyncIterator[Turn]:
    async with waiting_for_the_runtime(link):
        claimed = await link.call(claim)
    if claimed is None:
        raise TimedOut(f"the agent {claim.agent!r} had no input within {claim.timeout:g} s")
    turn = Turn(link, claimed, deps)
    try:
        with span_of(claimed):
            yield turn
            await link.call(await commit_of(turn))
    except BaseException as error:
        close(turn)
        stop = Release(claimed.agent, claimed.lease)
        await give_back(
            link, release_after(error, claimed) if isinstance(error, Exception) else stop
        )
        raise


def turn_for(link: Link, claimed: Claimed, behavior: Behavior, deps: Any) -> Turn:
    is_outdated = behavior.migrate is not None and claimed.state_version < behavior.version
    return Turn(link, claimed, deps, behavior.version if is_outdated else None)


async def behave(turn: Turn, behavior: Behavior) -> None:
    claimed = turn._claimed
    if claimed.state_version > behavior.version:
        cause = too_old(claimed.kind, claimed.state_version, behavior.version, repr(claimed.agent))
        raise RetryAfter(_TOO_NEW_S) from cause
    if turn._migration is None or behavior.migrate is None:
        if (result := await _finished(behavior.handle(turn))) is not None:
            turn.set_result(result)
        return
    try:
        await _finished(behavior.migrate(turn, claimed.state_version))
    except Exception as error:
        error.add_note(f"(in the migration from state version {claimed.state_version})")
        raise


def _finished(returned: Any) -> Awaitable[Any]:
    # The first test only spares the usual case a call.
    waits = type(returned) is CoroutineType or isawaitable(returned)
    return returned if waits else _as_it_is(returned)


async def _as_it_is(value: Any) -> Any:
    return value
