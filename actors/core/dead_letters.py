"""The actor that keeps what was given up, so that nothing disappears silently."""

from dataclasses import dataclass
from typing import TypeVar

from perdure.actors.core.machine import Machine, Singleton, read_record
from perdure.actors.core.operation import Address, Operation, letter, operation
from perdure.actors.core.records import DeadLetter, DeadSource, Message, Ref, Task
from perdure.persist import keys
from perdure.persist.errors import NotFound
from perdure.persist.values.records import NULL, Encoded

R = TypeVar("R")


@dataclass
class Tally:
    count: int = 0
    next_number: int = 0


class DeadLetters(Singleton):
    table = "dead-letters"

    async def load(self) -> None:
        self.tally = await self.rows.load(TALLY_KEY, Tally) or Tally()

    def _key(self, number: str) -> str:
        return f"{self.prefix}item/{number}"

    def _index_prefix(self, item_id: str) -> str:
        return f"{self.prefix}id/{keys.escape(item_id)}/"

    def add(self, burial: "Bury") -> None:
        number = keys.counter(self.tally.next_number)
        self.rows.save(self._key(number), burial)
        self.rows.put(self._index_prefix(burial.item.id) + number, NULL)
        self.tally.next_number += 1
        self.tally.count += 1
        self.rows.tell("dead_letter", id=burial.item.id, to=burial.to, status="added")
        self.rows.save(TALLY_KEY, self.tally)

    async def read(self, offset: int = 0, limit: int | None = None) -> "dict[str, Bury]":
        end = None if limit is None else offset + limit
        found = (await self.rows.scan(self._key(""), limit=end))[offset:]
        return {key.rpartition("/")[2]: read_record(key, text, Bury) for key, text in found}

    async def find(self, item_id: str | None) -> "dict[str, Bury]":
        """Those with one id, which the sender may have repeated, or else all."""
        if item_id is None:
            return await self.read()
        index = await self.rows.scan(self._index_prefix(item_id))
        if not index:
            raise NotFound(f"there is no dead letter with the id {item_id!r}")
        numbers = [key.rpartition("/")[2] for key, _ in index]
        return {number: await self.rows.require(self._key(number), Bury) for number in numbers}

    def remove(self, number: str, burial: "Bury") -> None:
        self.rows.delete(self._key(number))
        self.rows.delete(self._index_prefix(burial.item.id) + number)
        self.tally.count -= 1
        self.rows.tell("dead_letter", id=burial.item.id, to=burial.to, status="removed")
        self.rows.save(TALLY_KEY, self.tally)
        self.node.announce_room()


ADDRESS: Address = (DeadLetters, "")
TALLY_KEY = DeadLetters.prefix_of() + "tally"


async def are_full(asker: Machine) -> bool:
    tally = await asker.rows.peek(TALLY_KEY, Tally) or Tally()
    return tally.count + asker.node.bus.in_transit_to(ADDRESS) >= asker.node.limits.dead_letter_cap


class ForDeadLetters(Operation[R]):
    def owner(self) -> Address:
        return ADDRESS


@letter("bury")
class Bury(ForDeadLetters[None]):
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

    async def apply(self, dead_letters: DeadLetters) -> int:
        found = await dead_letters.find(self.id)
        for number, burial in found.items():
            dead_letters.remove(number, burial)
        return len(found)
