"""A turn's place in a shared limit."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from perdure.actors.core.checks import check_fields
from perdure.actors.limits import Enter, Leave
from perdure.actors.turns.working import Pause
from perdure.api.turns.attempt import Attempt
from perdure.api.turns.failures import final
from perdure.api.turns.parking import inside_limit
from perdure.api.turns.places import waiting_for_the_runtime
from perdure.links.link import shielded
from perdure.persist.errors import Error, Invalid, NotFound


class Slot:
    """A place in a shared limit. Get one from `Turn.limit`."""

    def __init__(self) -> None:
        self._cost: float | None = None

    def settle(self, cost: float) -> None:
        """Correct the cost, once it is known. It takes effect when the block ends."""
        check_fields(Leave("", "", "", cost))
        self._cost = cost


@asynccontextmanager
async def limited(attempt: Attempt, name: str, cost: float) -> AsyncIterator[Slot]:
    await attempt.ready()
    attempt.require_open()
    claimed, slot, is_live = attempt.claimed, Slot(), not attempt.is_replaying
    check_fields(enter := Enter(claimed.agent, claimed.lease, name, secrets.token_hex(10), cost, 0))
    outer = inside_limit.get()
    try:
        # A refusal is noted as a read is, since the behavior may have caught it and gone on.
        if is_live:
            await _enter(attempt, enter)
        else:
            attempt.replay(_asked(name), type(None))
        inside_limit.set(attempt)
        yield slot
    finally:
        inside_limit.set(outer)
        if is_live:
            # Should this fail, the end of the attempt frees the place.
            with shielded(attempt.link), suppress(Error):
                await attempt.link.call(Leave(enter.agent, name, enter.token, slot._cost))


def _asked(name: str) -> str:
    return f"limit {name!r}"


async def _enter(attempt: Attempt, enter: Enter) -> None:
    link, seat = attempt.link, attempt.seat
    try:
        is_granted = await link.call(enter)
    except (Invalid, NotFound) as error:
        refusal = final(error) if isinstance(error, Invalid) else error
        raise attempt.note(_asked(enter.name), refusal) from None
    attempt.note(_asked(enter.name), None)
    if is_granted:
        return
    attempt.limit_waits += 1
    try:
        if attempt.limit_waits == 1:
            if seat is not None:
                seat.scope.stop_clock(seat.pool.clock())
            await link.call(Pause(enter.agent, enter.lease, True, stops_clock=True))
        async with waiting_for_the_runtime(link):
            await link.call(replace(enter, timeout=None))
    finally:
        attempt.limit_waits -= 1
        if not attempt.limit_waits:
            if seat is not None:
                seat.scope.start_clock(seat.pool.clock())
            with shielded(link), suppress(Error):
                await link.call(Pause(enter.agent, enter.lease, False, stops_clock=True))
