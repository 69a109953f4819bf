"""The message bus: the actor that carries every send and every letter, in the order given.

A letter is a row, written in its sender's change and deleted in the change that applies it. The
bus knows which of those rows exist, staged changes counted, and finds them again at boot.
"""

from __future__ import annotations

from collections import Counter, deque
from typing import TYPE_CHECKING, Any

import orjson
import trio

from perdure.actors.bell import Bell
from perdure.actors.dead_letters import bury_letter
from perdure.actors.mail import Letter, Mail
from perdure.actors.operation import LETTERS, Address, Operation
from perdure.persist import keys, records
from perdure.persist.records import Encoded

if TYPE_CHECKING:
    from perdure.actors.node import Node

PREFIX = "letter/"


def letter_text(op: Operation[Any]) -> Encoded:
    return records.dump((op.spec.name, op))


class MessageBus:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._mailbox: deque[Mail] = deque()
        self._bell = Bell()
        self._next_number = 0
        self._per_receiver: Counter[Address | None] = Counter()
        self.in_transit: set[str] = set()

    async def load(self) -> None:
        for key, text in await self._node.backend.scan(PREFIX):
            self._next_number = int(key.removeprefix(PREFIX)) + 1
            try:
                name, fields = orjson.loads(text)
                op = records.structure(fields, LETTERS[name])
            except Exception as error:
                op = bury_letter(key, Encoded(text), f"unreadable: {error!r}", self._node.now())
            self.carry(Letter(op, key))

    def seal(self, op: Operation[Any], writes: dict[str, bytes | None]) -> Letter:
        """Add a letter's row to a change."""
        key = PREFIX + keys.counter(self._next_number)
        self._next_number += 1
        writes[key] = letter_text(op)
        return Letter(op, key)

    def carry(self, mail: Mail) -> None:
        if type(mail) is Letter:
            self.in_transit.add(mail.key)
            self._per_receiver[mail.op.owner()] += 1
        self._bell.ring()
        self._mailbox.append(mail)
        self._node.in_motion += 1

    def delivered(self, letter: Letter) -> None:
        self.in_transit.remove(letter.key)
        receiver = letter.op.owner()
        self._per_receiver[receiver] -= 1
        if not self._per_receiver[receiver]:
            del self._per_receiver[receiver]
            self._node.announce_room()
        if not self.in_transit:
            self._node.scheduler.lull()

    def in_transit_to(self, receiver: Address | None) -> int:
        return self._per_receiver[receiver]

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        while True:
            while self._mailbox:
                self._node.in_motion -= 1
                self._node.deliver(self._mailbox.popleft())
            await self._bell.wait()
