"""What happens to one more item at an inbox or a task queue that is full."""

import logging
from collections.abc import Iterable
from typing import Any, Literal

from perdure.actors.core import dead_letters
from perdure.actors.core.limits import Overflow
from perdure.actors.core.machine import Machine
from perdure.actors.core.operation import Operation
from perdure.persist.errors import QueueFull

logger = logging.getLogger("perdure")

# "evict" and "drop" remove the oldest item; the others decide the fate of the new one.
Verdict = Literal["evict", "drop", "reject", "bury", "wait"]

_EXPLANATIONS: dict[Verdict, str] = {
    "evict": "its oldest item went to the dead letters",
    "drop": "its oldest item was dropped",
    "reject": "a new item was refused",
    "bury": "a new item went to the dead letters",
}


def decide(overflow: Overflow, *, dead_letters_full: bool, by_letter: bool) -> Verdict:
    """A letter comes from a change that is already committed, so it cannot be refused."""
    if dead_letters_full:
        return "wait" if by_letter else "reject"
    return "bury" if by_letter and overflow == "reject" else overflow


async def overflow(owner: Machine, what: str, *, by_letter: bool) -> Verdict:
    """Decide, count and log. Raises `QueueFull` in place of returning "reject"."""
    node, no_room = owner.node, await dead_letters.are_full(owner)
    verdict = decide(node.limits.overflow, dead_letters_full=no_room, by_letter=by_letter)
    if verdict == "wait":
        return verdict
    node.meters.overflows[verdict] += 1
    count, state = node.meters.overflows[verdict], reason(owner, what)
    # A flood must not become a flood of log lines.
    if count <= 10 or count % 1000 == 0:
        logger.warning("%s: %s (%d so far)", state, _EXPLANATIONS[verdict], count)
    if verdict == "reject":
        raise QueueFull(state + (", and so are the dead letters; purge or retry them" * no_room))
    return verdict


def full_among(sender: Machine, letters: Iterable[Operation[Any]]) -> str | None:
    """The first receiver at which letters already wait. The sender's own turns make its room."""
    if full := sender.node.bus.full_receivers():
        for letter in letters:
            to = letter.owner()
            if to and (to[0].table, to[1]) in full and to != (type(sender), sender.name):
                return to[1]
    return None


def backpressure(receiver: str) -> QueueFull:
    return QueueFull(f"{receiver!r} is full, and so are the dead letters; purge or retry them")


def reason(owner: Machine, what: str) -> str:
    return f"the {what} of {owner.name!r} is full at {owner.node.limits.queue_cap:,} items"
