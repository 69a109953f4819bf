"""Sending dead letters back to where they were bound."""

from dataclasses import replace
from typing import Any

import orjson

from perdure.actors.agents.inbox import Deliver
from perdure.actors.core.dead_letters import Bury, DeadLetters, ForDeadLetters
from perdure.actors.core.operation import LETTERS, Operation, operation
from perdure.actors.core.records import Ref
from perdure.actors.queues.tasks import Enqueue
from perdure.persist.values import records


def _revive(burial: Bury) -> Operation[Any] | None:
    if burial.task is not None:
        return Enqueue(replace(burial.task, status="pending", agent=None, attempts=0))
    if burial.message is not None and burial.source != "letter":
        return Deliver(burial.to, burial.message)
    try:
        name, fields = orjson.loads(burial.item.body)
        return records.structure(fields, LETTERS[name])
    except Exception:
        # Still unreadable, so it stays where it is.
        return None


@operation("retry_dead_letters", "member", tool=True, command="agent dead-letters retry")
class RetryDeadLetters(ForDeadLetters[int]):
    """Queue one dead letter again, or all of them. Returns how many were queued."""

    id: Ref | None = None
    idempotency_key: str | None = None

    async def apply(self, dead_letters: DeadLetters) -> int:
        count = 0
        for number, burial in (await dead_letters.find(self.id)).items():
            if revived := _revive(burial):
                dead_letters.remove(number, burial)
                dead_letters.rows.send(revived)
                count += 1
        return count
