"""Going through the dead letters by their numbers, which are never given twice.

An id may come back, and "all" may grow. A span of numbers stays what an operator was shown.
"""

from dataclasses import dataclass, replace

from perdure.actors.core.context import JobContext
from perdure.actors.core.dead_letters import (
    TALLY_KEY,
    Bury,
    DeadLetters,
    ForDeadLetters,
    PurgeSome,
    Sieve,
    Tally,
)
from perdure.actors.core.machine import read_record
from perdure.actors.core.operation import Continue, Operation, operation
from perdure.actors.core.records import DeadLetter
from perdure.actors.core.selecting import Part, select
from perdure.actors.turns.retry import RetrySome
from perdure.persist import keys
from perdure.persist.values.records import Encoded

_ITEMS = DeadLetters.prefix_of() + "item/"


@dataclass(frozen=True, kw_only=True)
class Numbered(DeadLetter[Encoded]):
    number: int
    timer: str | None
    topic: str | None
    # Whose history has its attempts.
    agent: str


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The numbers from `first` up to `end`, for a part of the receiver's name and of the reason."""

    first: int = 0
    end: int
    to: str = ""
    cause: str = ""

    @property
    def after(self) -> str | None:
        return keys.counter(self.first - 1) if self.first else None

    def sieve(self) -> Sieve:
        after = self.after and _ITEMS + self.after
        return Sieve(end=keys.counter(self.end), after=after, to=self.to, cause=self.cause)


def _numbered(key: str, burial: Bury) -> Numbered:
    item, message = burial.item, burial.message
    return Numbered(
        id=item.id,
        source=burial.source,
        to=burial.to,
        body=item.body,
        reason=burial.reason,
        sender=item.sender,
        attempts=burial.attempts,
        died_at=burial.at,
        number=int(key.removeprefix(_ITEMS)),
        timer=message.timer if message else None,
        topic=message.topic if message else None,
        agent=(burial.task.agent if burial.task else None) or burial.to,
    )


@operation("tally_dead_letters", "read-only", internal=True)
class TallyDeadLetters(Operation[Tally]):
    async def perform(self, system: JobContext) -> Tally:
        return read_record(TALLY_KEY, await system.backend.get(TALLY_KEY) or b"{}", Tally)


@operation("select_dead_letters", "read-only", internal=True)
class SelectDeadLetters(Operation[Part[Numbered]]):
    """The next part begins after the number that is given with this one."""

    selection: Selection
    limit: int

    async def perform(self, system: JobContext) -> Part[Numbered]:
        sieve, end = self.selection.sieve(), self.selection.end

        async def pick(key: str, text: bytes) -> Numbered | None:
            burial = read_record(key, text, Bury)
            return _numbered(key, burial) if sieve.passes(burial) else None

        part = await select(system.backend, _ITEMS, self.selection.after, self.limit, pick)
        goes_on = part.after is not None and int(part.after) + 1 < end
        return Part([row for row in part.rows if row.number < end], part.after if goes_on else None)


@operation("count_dead_letters", "read-only", internal=True)
class CountDeadLetters(Operation[int]):
    selection: Selection

    async def perform(self, system: JobContext) -> int:
        rest, count = self.selection, 0
        while True:
            part = await SelectDeadLetters(rest, 100).perform(system)
            count += len(part.rows)
            if part.after is None:
                return count
            rest = replace(rest, first=int(part.after) + 1)


@operation("retry_selected", "member", internal=True)
class RetrySelected(ForDeadLetters[int]):
    selection: Selection
    idempotency_key: str | None = None

    async def apply(self, dead_letters: DeadLetters) -> int | Continue:
        return await RetrySome(self.selection.sieve()).apply(dead_letters)


@operation("purge_selected", "admin", internal=True)
class PurgeSelected(ForDeadLetters[int]):
    selection: Selection
    idempotency_key: str | None = None

    async def apply(self, dead_letters: DeadLetters) -> int | Continue:
        return await PurgeSome(self.selection.sieve()).apply(dead_letters)
