"""Asking for a lease, and giving one back."""

from contextlib import suppress
from typing import Any

from perdure.actors.core.checks import NUMBER_MAX
from perdure.actors.turns.claim import Claim
from perdure.actors.turns.release import Release
from perdure.links.link import Link, shielded
from perdure.persist.errors import OutcomeUnknown, StoreUnavailable


def local_claim(*, timeout: float | None = None, **fields: Any) -> Claim:
    """A worker in the runtime's own process lives as long as the leases do, however busy it is."""
    return Claim(timeout=timeout, lease_time=NUMBER_MAX, prefetch=True, **fields)


async def give_back(link: Link, release: Release) -> None:
    # If the store is away, its recovery releases the lease.
    with shielded(link), suppress(StoreUnavailable, OutcomeUnknown):
        await link.call(release)
