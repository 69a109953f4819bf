"""Sending dead letters back to where they were bound."""

from dataclasses import replace
from typing import Any

import orjson

from perdure.actors.agents.inbox import Deliver
from perdure.actors.core.dead_letters import Bury, DeadLetters, ForDeadLetters, Sieve
from perdure.actors.core.operation import LETTERS, Continue, Operation, letter, operation
from perdure.actors.core.records import Ref
from perdure.actors.queues.tasks import Enqueue
from perdure.actors.streams import ReopenStream
from perdure.persist.values import records


def _revive(burial: Bury) -> Operation[Any] | None:
    if burial.task is not None:
        # Its assigner has heard that it failed, and a task has one outcome.
        return Enqueue(
            replace(
                burial.task, status="pending", agent=None, attempts=0, notify=False, parent=None
            )
        )
    if burial.message is not None and burial.source != "letter":
        return Deliver(burial.to, burial.message)
    try:
        name, fields, *_ = orjson.loads(burial.item.body)
        return records.structure(fields, LETTERS[name])
    except Exception:
        # Still unreadable, so it stays where it is.
        return None


@operation("retry_dead_letters", "member", tool=True, command="agent dead-letters retry")
class RetryDeadLetters(ForDeadLetters[int]):
    """Queue one dead letter again, or all of them. Returns how many were queued."""

    id: Ref | None = None
    idempotency_key: str | None = None

    async def apply(self, dead_letters: DeadLetters) -> int | Continue:
        return await RetrySome(Sieve(self.id)).apply(dead_letters)


@letter("retry_some")
class RetrySome(ForDeadLetters[int]):
    sieve: Sieve

    async def apply(self, dead_letters: DeadLetters) -> int | Continue:
        def retry(burial: Bury) -> bool:
            if revived := _revive(burial):
                if burial.source != "letter":
                    item_id = burial.task.ref if burial.task else burial.item.id
                    dead_letters.rows.send(ReopenStream(burial.to, item_id))
                dead_letters.rows.send(revived)
            return revived is not None

        rest = await dead_letters.sift(self.sieve, retry)
        return rest if isinstance(rest, int) else Continue(RetrySome(rest))
