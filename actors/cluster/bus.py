"""The bus of one node among several. A letter for another's shard is left in the store for it.

Its key says all that the receiver needs: `letter/<token>/<number>/<shard>`, and then the node
that is to hear once it has been applied, if a caller there waits for that.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from perdure.actors.core.bus import JOBS, MessageBus
from perdure.actors.core.letter_crashes import LetterCrashes
from perdure.actors.core.mail import Call, Letter
from perdure.actors.core.operation import Address
from perdure.persist import keys
from perdure.persist.backend import Row
from perdure.persist.errors import OutcomeUnknown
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
        # Whether jobs stop after their present piece, since the shards are about to change.
        self.suspending = False
        # How many letters have left for other nodes, or come from them.
        self.crossings = 0
        # Those that have left, and that a caller waits for.
        self.awaited: dict[str, Letter] = {}
        self._transport = transport
        # During a load, the letters that have come so far.
        self._found: list[Row] | None = None

    async def load(self) -> None:
        node = self._node
        self.in_transit.clear()
        self.blocked.clear()
        self._transport.rewind()
        jobs = await node.backend.scan(JOBS)
        self._found = [job for job in jobs if node.owns(keys.unescape(job[0].split("/")[2]))]
        await node.rpc.collect()
        found, self._found = self._found, None
        crashes = await LetterCrashes.load(node)
        if found:
            await crashes.apply(found, self.read, self._take_in)
        await crashes.tidy()

    def resume(self, job: Letter) -> None:
        if not (self.suspending or job.done):
            super().resume(job)

    def leave_jobs(self) -> None:
        """A shard's next holder finds each one's next piece in the store."""
        self.suspending = False
        while self.jobs:
            _, job = self.jobs.popitem()
            job.done = True
            if job.asker is not None:
                job.asker.fail(OutcomeUnknown("its shard has moved, and the work goes on there"))
            self.discharge(job)

    def _next_key(self, to: Address | None, awaited: bool) -> str:
        node, shard = self._node, _shard(to)
        key = f"{letters_of(node.lease.token)}/{keys.counter(self._next_number)}/{shard}"
        return f"{key}/{node.lease.id}" if awaited and shard not in node.shards else key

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
            letter = self.read(key, text)
            if self._found is not None and _shard(letter.to) in self._node.shards:
                self._found.append((key, text))
            else:
                self._take_in(letter)

    def _take_in(self, letter: Letter) -> None:
        address = letter.key.split("/")[3:]
        if _shard(letter.to) in self._node.shards:
            self._accept(letter, int(address[1]) if address[1:] else None)
        elif address or letter.key.startswith(JOBS):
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
        [burial] = self.seal({letter.key: None}, [letter.op], False)
        self.carry_letter(burial)

    def full_receivers(self) -> set[tuple[str, str]]:
        return super().full_receivers() | self._node.gossip.full_receivers()
