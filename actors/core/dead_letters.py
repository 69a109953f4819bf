"""The actor that keeps what was given up, so that nothing disappears silently."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from perdure.actors.core.machine import Machine, Singleton, read_record
from perdure.actors.core.operation import Address, Continue, Operation, letter, operation
from perdure.actors.core.records import DeadLetter, DeadSource, Message, Ref, Task
from perdure.actors.core.steps import drop_steps
from perdure.persist import keys
from perdure.persist.errors import NotFound
from perdure.persist.store import PAGE_BYTES
from perdure.persist.values.records import NULL, Encoded

R = TypeVar("R")


@dataclass
class Tally:
    count: int = 0
    next_number: int = 0


@dataclass(frozen=True)
class Sieve:
    """Which dead letters a job is about, and how far it has come."""

    # Several may have one id, as the copies of a publication do.
    id: str | None = None
    # The receiver or the sender.
    agent: str | None = None
    # The first number that was not yet given when the job began.
    end: str | None = None
    after: str | None = None
    count: int = 0
    # Parts of the receiver's name and of the reason, in any case.
    to: str = ""
    cause: str = ""

    def passes(self, burial: "Bury") -> bool:
        return (
            self.agent in (None, burial.to, burial.item.sender)
            and self.to.casefold() in burial.to.casefold()
            and self.cause.casefold() in burial.reason.casefold()
        )


def _number(key: str) -> str:
    return key.rpartition("/")[2]


def _index_prefix(item_id: str) -> str:
    return f"{DeadLetters.prefix_of()}id/{keys.escape(item_id)}/"


class DeadLetters(Singleton):
    table = "dead-letters"

    async def load(self) -> None:
        self.tally = await self.rows.load(TALLY_KEY, Tally) or Tally()

    def _key(self, number: str) -> str:
        return f"{self.prefix}item/{number}"

    def add(self, burial: "Bury") -> None:
        number = keys.counter(self.tally.next_number)
        self.rows.save(self._key(number), burial)
        self.rows.put(_index_prefix(burial.item.id) + number, NULL)
        self.tally.next_number += 1
        self.tally.count += 1
        self.rows.tell("dead_letter", id=burial.item.id, to=burial.to, status="added")
        self.rows.save(TALLY_KEY, self.tally)

    async def read(self, offset: int = 0, limit: int | None = None) -> "dict[str, Bury]":
        end = None if limit is None else offset + limit
        found = (await self.rows.scan(self._key(""), limit=end))[offset:]
        return {_number(key): read_record(key, text, Bury) for key, text in found}

    async def sift(self, sieve: "Sieve", takes: "Callable[[Bury], bool]") -> "Sieve | int":
        """Remove those of the next piece that it `takes`. Gives the rest, or else the count."""
        end = keys.counter(self.tally.next_number) if sieve.end is None else sieve.end
        found, last = await self._next_piece(sieve)
        count = sieve.count
        for number, burial in found.items():
            if number >= end:
                return count
            if sieve.passes(burial) and takes(burial):
                self.remove(number, burial)
                count += 1
        return count if last is None else replace(sieve, end=end, after=last, count=count)

    async def _next_piece(self, sieve: "Sieve") -> "tuple[dict[str, Bury], str | None]":
        if sieve.id is None:
            page, last = await self.rows.page(self._key(""), after=sieve.after)
            return {_number(key): read_record(key, text, Bury) for key, text in page}, last
        index, last = await self.rows.page(_index_prefix(sieve.id), after=sieve.after)
        if not index and sieve.after is None:
            raise NotFound(f"there is no dead letter with the id {sieve.id!r}")
        found, size = {}, 0
        for key, _ in index:
            found[_number(key)] = burial = await self.rows.require(self._key(_number(key)), Bury)
            if (size := size + len(burial.item.body)) >= PAGE_BYTES:
                return found, key
        return found, last

    def remove(self, number: str, burial: "Bury") -> None:
        self.rows.delete(self._key(number))
        self.rows.delete(_index_prefix(burial.item.id) + number)
        self.tally.count -= 1
        self.rows.tell("dead_letter", id=burial.item.id, to=burial.to, status="removed")
        self.rows.save(TALLY_KEY, self.tally)
        self.node.announce_room()


ADDRESS: Address = (DeadLetters, "")
TALLY_KEY = DeadLetters.prefix_of() + "tally"


async def are_full(asker: Machine) -> bool:
    tally = await asker.rows.peek(TALLY_KEY, Tally) or Tally()
    coming = asker.node.bus.in_transit.get(ADDRESS, 0) - (ADDRESS in asker.node.bus.jobs)
    return tally.count + coming >= asker.node.limits.dead_letter_cap


async def peek(asker: Machine, item_id: str) -> "Bury | None":
    asker.rows.gate = asker.node.store.newest
    for key, _ in await asker.rows.scan(_index_prefix(item_id), limit=1):
        return await asker.rows.peek(f"{DeadLetters.prefix_of()}item/{_number(key)}", Bury)
    return None


class ForDeadLetters(Operation[R]):
    def owner(self) -> Address:
        return ADDRESS


@letter("bury")
class Bury(ForDeadLetters[None]):
    bulky = True
    # A retry waits for its deliveries, and they may evict.
    overtakes = True

    to: str
    source: DeadSource
    reason: str
    at: float
    message: Message[Encoded] | None = None
    task: Task[Encoded] | None = None
    attempts: int = 0

    @property
    def item(self) -> Message[Encoded] | Task[Encoded]:
        item = self.message or self.task
        if item is None:
            raise ValueError("a dead letter holds a message or a task")
        return item

    async def apply(self, dead_letters: DeadLetters) -> None:
        dead_letters.add(self)


def bury_letter(key: str, text: Encoded, reason: str, at: float) -> Bury:
    """For a letter that could not be applied: its whole row becomes the body."""
    return Bury("", "letter", reason, at, Message(id=key, body=text, sent_at=at, metadata=NULL))


@operation("list_dead_letters", "read-only", tool=True, command="agent dead-letters list")
class ListDeadLetters(ForDeadLetters[list[DeadLetter[Encoded]]]):
    """List the dead letters, oldest first."""

    offset: int = 0
    limit: int | None = None

    async def apply(self, dead_letters: DeadLetters) -> list[DeadLetter[Encoded]]:
        found = await dead_letters.read(self.offset, self.limit)
        return [
            DeadLetter(
                id=burial.item.id,
                source=burial.source,
                to=burial.to,
                body=burial.item.body,
                reason=burial.reason,
                sender=burial.item.sender,
                attempts=burial.attempts,
                died_at=burial.at,
            )
            for burial in found.values()
        ]


@operation("purge_dead_letters", "admin", command="agent dead-letters purge")
class PurgeDeadLetters(ForDeadLetters[int]):
    """Delete one dead letter for good, or all of them. Returns how many went."""

    id: Ref | None = None
    idempotency_key: str | None = None

    async def apply(self, dead_letters: DeadLetters) -> int | Continue:
        return await PurgeSome(Sieve(self.id)).apply(dead_letters)


@letter("purge_some")
class PurgeSome(ForDeadLetters[int]):
    sieve: Sieve

    async def apply(self, dead_letters: DeadLetters) -> int | Continue:
        def purge(burial: Bury) -> bool:
            drop_steps(dead_letters.rows, burial.item.seed)
            return True

        rest = await dead_letters.sift(self.sieve, purge)
        return rest if isinstance(rest, int) else Continue(PurgeSome(rest))
