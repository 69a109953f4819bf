"""The bus of one node among several. A letter for another's shard is left in the store for it.

Its key says all that the receiver needs: `letter/<token>/<number>/<shard>`, and then the node
that is to hear once it has been applied, if a caller there waits for that.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from perdure.actors.core.bus import MessageBus, letter_text
from perdure.actors.core.mail import Call, Letter
from perdure.actors.core.operation import Address, Operation
from perdure.persist import keys
from perdure.persist.backend import Row
from perdure.persist.postgres.roster import shard_of
from perdure.persist.postgres.transport import Transport, letters_of

if TYPE_CHECKING:
    from perdure.actors.cluster.node import ClusterNode


def _shard(to: Address | None) -> int:
    return shard_of("" if to is None else to[1])


class ClusterBus(MessageBus):
    _node: ClusterNode

    def __init__(self, node: ClusterNode, transport: Transport) -> None:
        super().__init__(node)
        self.closed = False
        # How many letters have left for other nodes, or come from them.
        self.crossings = 0
        # Those that have left, and that a caller waits for.
        self.awaited: dict[str, Letter] = {}
        self._transport = transport

    async def load(self) -> None:
        self.in_transit.clear()
        self._transport.rewind()
        await self._node.rpc.collect()

    def seal(
        self, ops: list[Operation[Any]], writes: dict[str, bytes | None], awaited: bool
    ) -> list[Letter]:
        node, letters = self._node, []
        prefix = letters_of(node.lease.token)
        for op in ops:
            shard = _shard(to := op.owner())
            key = f"{prefix}/{keys.counter(self._next_number)}/{shard}"
            if awaited and not op.background and shard not in node.shards:
                key += f"/{node.lease.id}"
            self._next_number += 1
            writes[key] = letter_text(op)
            letters.append(Letter(op, key, to))
        return letters

    def carry_letter(self, letter: Letter) -> None:
        node = self._node
        if (shard := _shard(letter.to)) in node.shards:
            super().carry_letter(letter)
            return
        self.crossings += 1
        letter.batch.then(partial(node.nudge_holder, shard))
        if letter.cause is not None:
            self.awaited[letter.key] = letter
            # The change is safe either way, and the receiver may die before it can tell us.
            at = node.clock() + node.patience_s
            node.alarms.set(letter, at, partial(self.hear_applied, letter.key))

    def hear_applied(self, key: str) -> None:
        if letter := self.awaited.pop(key, None):
            self._node.alarms.clear(letter)
            self.discharge(letter)

    def take_in(self, rows: list[Row]) -> None:
        for key, text in () if self.closed else rows:
            letter, address = self.read(key, text), key.split("/")[3:]
            if _shard(letter.to) in self._node.shards:
                self._accept(letter, int(address[1]) if address[1:] else None)
            elif address:
                self._pass_on(letter)

    def _accept(self, letter: Letter, waiting: int | None) -> None:
        if waiting is not None:
            tell = partial(self._node.rpc.tell, waiting, "applied", letter.key)
            letter.cause = Call(letter.op, lambda _: tell())
            letter.cause.letters_out = 1
        self.crossings += 1
        self.in_transit[letter.to] = self.in_transit.get(letter.to, 0) + 1
        # Straight to its actor, ahead of the calls that came with it.
        self._node.deliver(letter)

    def _pass_on(self, letter: Letter) -> None:
        """It could not be read, and the dead letters are another node's."""
        writes: dict[str, bytes | None] = {letter.key: None}
        [burial] = self.seal([letter.op], writes, False)
        burial.batch = self._node.store.stage(writes)
        self.carry_letter(burial)

    def in_transit_to(self, receiver: Address | None) -> int:
        return super().in_transit_to(receiver) + self._node.gossip.is_full(receiver)
