"""The message bus: the actor that carries every send and every letter, in the order given.

A letter is a row, written in its sender's change and deleted in the change that applies it. The
bus finds those rows again at boot. Its task also runs the actors that have none of their own.
"""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any

import orjson
import trio

from perdure.actors.core.dead_letters import bury_letter
from perdure.actors.core.mail import Letter, Mail
from perdure.actors.core.operation import LETTERS, Address, Operation
from perdure.actors.core.wakeup import Wakeup
from perdure.persist import keys
from perdure.persist.values import records
from perdure.persist.values.records import Encoded

if TYPE_CHECKING:
    from perdure.actors.core.actor import Actor
    from perdure.actors.core.context import ActorContext

PREFIX = "letter/"

# Mail that keeps causing more mail gives way to other tasks after so many hops.
_HOPS_MAX = 8


def letter_text(op: Operation[Any]) -> Encoded:
    return records.dump((op.spec.name, op))


class MessageBus:
    def __init__(self, node: ActorContext) -> None:
        self._node = node
        self._mailbox: deque[Mail] = deque()
        self._ready: deque[Actor] = deque()
        self._wakeup = Wakeup()
        self._next_number = 0
        # How many letters each receiver has yet to apply.
        self.in_transit: dict[Address | None, int] = {}

    async def load(self) -> None:
        for key, text in await self._node.backend.scan(PREFIX):
            # One that several nodes have left has more segments.
            self._next_number = int(key.split("/")[1]) + 1
            self.carry_letter(self.read(key, text))

    def read(self, key: str, text: bytes) -> Letter:
        try:
            name, fields = orjson.loads(text)
            op = records.structure(fields, LETTERS[name])
            return Letter(op, key, op.owner())
        except Exception as error:
            op = bury_letter(key, Encoded(text), f"unreadable: {error!r}", self._node.now())
            return Letter(op, key, op.owner())

    def seal(
        self, ops: list[Operation[Any]], writes: dict[str, bytes | None], awaited: bool
    ) -> list[Letter]:
        """Add the letters' rows to a change. They are `awaited` if a caller waits for them."""
        letters = []
        for op in ops:
            key = PREFIX + keys.counter(self._next_number)
            self._next_number += 1
            writes[key] = letter_text(op)
            letters.append(Letter(op, key, op.owner()))
        return letters

    def carry(self, mail: Mail) -> None:
        self._mailbox.append(mail)
        self._node.in_motion += 1
        self._wakeup.notify()

    def carry_letter(self, letter: Letter) -> None:
        self.in_transit[letter.to] = self.in_transit.get(letter.to, 0) + 1
        self.carry(letter)

    def delivered(self, letter: Letter) -> None:
        letter.done = True
        if left := self.in_transit.pop(letter.to) - 1:
            self.in_transit[letter.to] = left
            return
        self._node.announce_room()
        if not self.in_transit:
            self._node.announce_idle()

    def discharge(self, letter: Letter) -> None:
        """The call that caused the letter need wait for it no longer."""
        if call := letter.cause:
            letter.cause = None
            call.letters_out -= 1
            if not call.letters_out:
                store = self._node.store
                store.release(store.newest, call.release)

    def in_transit_to(self, receiver: Address | None) -> int:
        return self.in_transit.get(receiver, 0)

    def run_soon(self, actor: Actor) -> None:
        """Have an actor with no task of its own handle one piece of its mail."""
        self._ready.append(actor)
        self._wakeup.notify()

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        while True:
            for _ in range(_HOPS_MAX):
                await self._make_round()
                if not (self._mailbox or self._ready):
                    await self._wakeup.wait()
                    break
            else:
                await trio.lowlevel.checkpoint()

    async def _make_round(self) -> None:
        """Each piece is handled before the next is delivered, so a claim finds what was sent."""
        node, mailbox, ready = self._node, self._mailbox, self._ready
        for _ in range(len(ready)):
            await ready.popleft().handle_next()
        for _ in range(len(mailbox)):
            node.in_motion -= 1
            node.deliver(mailbox.popleft())
            for _ in range(len(ready)):
                await ready.popleft().handle_next()
