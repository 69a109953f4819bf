"""Keeps the leases of running turns, and cancels those that are out of time or have lost theirs."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress

import anyio

from perdure.actors.turns.working import Renew
from perdure.api.turns.cancel_scope import TurnScope
from perdure.links.link import Link
from perdure.persist.errors import Error

# While a server is away, the time limits of the other turns must still be set.
_PATIENCE_S = 5


async def renew_while(
    is_needed: Callable[[], object],
    link: Link,
    running: Mapping[str, TurnScope],
    every_s: float,
    clock: Callable[[], float],
) -> None:
    """Renewing is also how a turn learns that its task was cancelled or its agent deleted."""
    while True:
        # The sleep comes first, or each short turn would start a renewer of its own.
        first = min((scope.deadline for scope in [*running.values()]), default=math.inf)
        await anyio.sleep(min(every_s, left_s if (left_s := first - clock()) > 0 else every_s))
        if not is_needed():
            return
        # No turn has a deadline of its own, since one costs as much as a short turn's code.
        for scope in [*running.values()]:
            if scope.deadline <= clock():
                scope.cancel()
        with anyio.move_on_after(_PATIENCE_S), suppress(Error):
            for lost in await link.call(Renew(list(running))):
                if lost in running:
                    running[lost].cancel()
