"""Carries calls between nodes, and their replies, as mail in the database.

So a node opens no port, and only who may write the store's tables can call one. A call is taken
at most once, and never before the letters that were synced when it was sent.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import orjson
import trio

from perdure.actors.core.actor import as_reply
from perdure.actors.core.mail import Call
from perdure.actors.core.operation import DECLARED, Operation
from perdure.actors.core.wakeup import Wakeup
from perdure.persist.errors import (
    Error,
    Invalid,
    OutcomeUnknown,
    StoreUnavailable,
    TooLarge,
    error_named,
)
from perdure.persist.postgres.transport import Transport
from perdure.persist.values import records

if TYPE_CHECKING:
    from perdure.actors.cluster.node import ClusterNode

# How long mail waits if its notification is lost.
POLL_S = 0.25
_NOTE_BYTES_MAX = 256 * 1024 * 1024
_SENDING_BYTES = 32 * 1024 * 1024

# Takes a call's value, and its error or None.
Answered = Callable[[Any, Exception | None], object]


@dataclass(slots=True, eq=False)
class OutgoingCall:
    number: int
    peer: int
    op: Operation[Any]
    answered: Answered
    abandoned: bool = False


class IncomingCall(Call):
    """A call that another node has sent."""

    __slots__ = ()


def _read_reply(op: Operation[Any], value: Any) -> tuple[Any, Exception | None]:
    try:
        return records.structure(value, op.spec.result_type), None
    except Exception as error:
        return None, Error(f"the node that performed {op.spec.key} runs another release: {error!r}")


class Rpc:
    def __init__(self, node: ClusterNode, transport: Transport) -> None:
        self.outgoing_calls: dict[int, OutgoingCall] = {}
        # Held to keep letters from coming in.
        self.receiving = trio.Lock()
        self._node = node
        self._transport = transport
        self._numbers = itertools.count()
        self._serving: defaultdict[int, dict[int, Call]] = defaultdict(dict)
        self._outbox: list[tuple[int, bytes]] = []
        self._nudged: set[int] = set()
        self._gone: set[int] = set()
        self._wakeup = Wakeup()
        self._sending = trio.Lock()
        self._hinted = trio.Event()

    def ask(self, peer: int, op: Operation[Any], answered: Answered) -> OutgoingCall:
        """If the peer goes away, the error says whether it had taken the call."""
        outgoing = OutgoingCall(next(self._numbers), peer, op, answered)
        self.outgoing_calls[outgoing.number] = outgoing
        try:
            self.tell(peer, "call", outgoing.number, op.spec.key, op)
        except Exception as error:
            self._settle(outgoing.number, None, as_reply(error, op.spec.name))
        return outgoing

    def abandon(self, outgoing: OutgoingCall) -> None:
        """An answer still comes, since it may hold something that must be given back."""
        if outgoing.number in self.outgoing_calls:
            outgoing.abandoned = True
            self.tell(outgoing.peer, "abandon", outgoing.number)

    def tell(self, peer: int, *note: object) -> None:
        if len(text := records.dump_arguments(note)) > _NOTE_BYTES_MAX:
            raise TooLarge(f"{_NOTE_BYTES_MAX >> 20} MiB is the most that passes between nodes")
        self._outbox.append((peer, text))
        self._wakeup.notify()

    def nudge(self, peer: int) -> None:
        self._nudged.add(peer)
        self._wakeup.notify()

    def hint(self) -> None:
        self._hinted.set()

    @trio.lowlevel.enable_ki_protection
    async def keep_sending(self) -> None:
        while True:
            while not (self._outbox or self._nudged or self._gone):
                await self._wakeup.wait()
            gone, self._gone = self._gone, set()
            stranded = [
                outgoing for outgoing in self.outgoing_calls.values() if outgoing.peer in gone
            ]
            await self.flush()
            for peer in gone:
                await self._give_up(
                    peer, [outgoing for outgoing in stranded if outgoing.peer == peer]
                )
            await trio.lowlevel.checkpoint()

    async def flush(self) -> None:
        async with self._sending:
            notes, self._outbox = self._outbox, []
            nudged, self._nudged = self._nudged, set()
            bundles: defaultdict[int, list[bytes]] = defaultdict(list)
            size = 0
            for peer, text in notes:
                bundles[peer].append(text)
                if (size := size + len(text)) > _SENDING_BYTES:
                    await self._send(bundles, set())
                    bundles, size = defaultdict(list), 0
            if bundles or nudged:
                await self._send(bundles, nudged)

    async def _send(self, bundles: dict[int, list[bytes]], nudged: set[int]) -> None:
        mail = [(peer, b"[%b]" % b",".join(texts)) for peer, texts in bundles.items()]
        await self._transport.send(mail, nudged)

    async def _give_up(self, peer: int, outgoing_calls: list[OutgoingCall]) -> None:
        bodies = await self._transport.withdraw(peer)
        untaken = {note[1] for body in bodies for note in orjson.loads(body) if note[0] == "call"}
        # One that was asked just now may have gone out, and come back, with the rest.
        for number in sorted(untaken.union(outgoing.number for outgoing in outgoing_calls)):
            error = StoreUnavailable if number in untaken else OutcomeUnknown
            self._settle(number, None, error("the node that had the call is gone"))

    @trio.lowlevel.enable_ki_protection
    async def keep_receiving(self) -> None:
        while True:
            with trio.move_on_after(POLL_S):
                await self._hinted.wait()
            self._hinted = trio.Event()
            async with self.receiving:
                await self.collect()

    async def collect(self) -> None:
        # Noted first, since a node that joins meanwhile is not among the live ones either.
        peers = {outgoing.peer for outgoing in self.outgoing_calls.values()} | self._serving.keys()
        delivery = await self._transport.receive(self._node.shards)
        self._node.bus.take_in(delivery.letters)
        for sender, body in delivery.mail:
            for kind, *content in orjson.loads(body):
                # A call from a node that is gone has failed for its caller, who may have moved on.
                if kind != "call" or sender in delivery.live:
                    self._open(sender, kind, content)
        for peer in peers - delivery.live:
            for call in self._serving.pop(peer, {}).values():
                call.abandon()
            self._node.remote_turns.recall(peer)
            self._gone.add(peer)
            self._wakeup.notify()

    def _open(self, sender: int, kind: str, content: list[Any]) -> None:
        match kind, content:
            case "call", [number, key, fields]:
                self._serve(sender, number, key, fields)
            case "value", [number, value] if outgoing := self.outgoing_calls.get(number):
                self._settle(number, *_read_reply(outgoing.op, value))
            case "error", [number, name, message]:
                self._settle(number, None, error_named(name)(message))
            case "abandon", [number] if call := self._serving[sender].pop(number, None):
                call.abandon()
                self._refuse(sender, number, StoreUnavailable("the call was abandoned"))
            case "applied", [key]:
                self._node.bus.hear_applied(key)
            case "events", [changes]:
                self._node.feed.hear([(type, about) for type, about in changes])

    def _settle(self, number: int, value: Any, error: Exception | None) -> None:
        if outgoing := self.outgoing_calls.pop(number, None):
            outgoing.answered(value, error)

    def _serve(self, sender: int, number: int, key: str, fields: Any) -> None:
        try:
            op = records.structure(fields, DECLARED[key])
        except Exception as error:
            reason = f"the node that must perform {key} runs another release: {error!r}"
            self._refuse(sender, number, Invalid(reason))
            return
        call = self._serving[sender][number] = IncomingCall(
            op, partial(self._reply, sender, number)
        )
        self._node.take_call(call)

    def _reply(self, sender: int, number: int, call: Call) -> None:
        self._serving[sender].pop(number, None)
        try:
            self.tell(sender, "value", number, call.result())
        except Exception as error:
            reply = as_reply(error, call.op.spec.name)
            if call.error is None and call.wrote is not None:
                reply = Error(f"the change is stored, but its reply cannot be sent: {reply}")
            self._refuse(sender, number, reply)
        else:
            self._node.remote_turns.note(sender, call.value)

    def _refuse(self, sender: int, number: int, error: Exception) -> None:
        # The message may quote text that is not valid Unicode.
        message = str(error).encode(errors="backslashreplace").decode()
        self.tell(sender, "error", number, type(error).__name__, message)
