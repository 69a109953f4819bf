"""An agent's conversation: a log with an entry for each finished run.

Whole runs are what is trimmed, so a tool's result never loses its call.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from perdure.actors.agents.logs import ReadExcerpt
from perdure.actors.waits.listing import ListPending, Pending
from perdure.adapters.durable.run import text_of
from perdure.api.turns.turn import Turn
from perdure.persist.errors import TooLarge
from perdure.persist.values.codec import decode

LOG = "conversation"

_PENDING_MAX = 20
_PENDING_CHARS_MAX = 500


@dataclass(frozen=True)
class Conversation:
    entries: list[dict[str, Any]]
    # What the model is to be told of the runs that are parked.
    pending: str

    @property
    def messages(self) -> list[Any]:
        return [message for entry in self.entries for message in entry["messages"]]


async def read(turn: Turn, framework: str, last: int | None) -> Conversation:
    """A part that ends in a wait notes only how long the log was, and not all that it held."""
    attempt, excerpt = turn._attempt, ReadExcerpt(turn.agent_name, LOG, last)
    await attempt.ready()
    found = await attempt.link.call(excerpt)

    async def measure() -> int:
        return found.length

    if skip := found.length - await attempt.read(f"the length of {LOG}", int, measure):
        found = await attempt.link.call(replace(excerpt, skip=max(0, skip)))
    entries: list[dict[str, Any]] = []
    for entry in map(decode, found.entries):
        # Any program may append to the log, and trim it between the pieces of an entry.
        is_ours = isinstance(entry, dict) and entry.get("framework") == framework
        if is_ours and (entries or not entry.get("continued")):
            entries.append(entry)
    return Conversation(entries, await pending(turn))


def join(turn: Turn, framework: str, messages: Sequence[Any], **more: Any) -> None:
    """A run that is too large for one entry gets one for each message."""
    head = {"framework": framework, "input": turn.id}
    try:
        turn.append(LOG, {**head, "messages": messages, **more})
    except TooLarge:
        turn.append(LOG, {**head, "messages": messages[:1], **more})
        for message in messages[1:]:
            turn.append(LOG, {**head, "continued": True, "messages": [message]})


async def pending(turn: Turn) -> str:
    attempt = turn._attempt

    async def describe() -> str:
        if not (parked := await attempt.link.call(ListPending(turn.agent_name, _PENDING_MAX))):
            return ""
        opening = (
            "These earlier requests are still pending, and are not in the conversation yet. "
            "Each goes on by itself once its wait is over, so do not begin it again."
        )
        return "\n".join([opening, *map(_line, parked)])

    return await attempt.read("pending runs", str, describe)


def _line(parked: Pending) -> str:
    wait = parked.wait
    what = {
        "approval": f"a person's approval of {_shown(parked.request)}",
        "ask": f"an answer from {wait.target}",
        "signal": f"the signal {wait.target}",
        "sleep": "a later time",
    }.get(wait.kind, "the work of other agents")
    return f'- "{_shown(parked.body)}" waits for {what}'


def _shown(stored: bytes) -> str:
    return text_of(decode(stored))[:_PENDING_CHARS_MAX]
