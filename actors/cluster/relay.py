"""Takes a call to the node that holds its actor, wherever that has moved meanwhile."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from perdure.actors.core.mail import Call
from perdure.actors.core.operation import OPERATIONS, Address, Operation, step
from perdure.actors.queues.task_queue import ForQueue, TaskQueue
from perdure.actors.turns.claim import Claim, Open
from perdure.actors.turns.commit import Commit
from perdure.actors.turns.handover import Fetch, hand_over
from perdure.persist.errors import OutcomeUnknown, StoreUnavailable
from perdure.persist.store import SYNCED

if TYPE_CHECKING:
    from perdure.actors.cluster.node import ClusterNode

_DELAYS_S = (0.005, 0.1)


@step("claim")
class Take(ForQueue[bool]):
    """Hand the queue's next task to an agent on another node. False if there is none."""

    queue: str
    agent: str | None

    async def apply(self, queue: TaskQueue) -> bool:
        return await hand_over(queue, self.agent)


def _split(op: Operation[Any]) -> tuple[Operation[Any] | None, Operation[Any] | None]:
    """The part for the other node, and the part that follows here: a worker stays with its node."""
    match op:
        case Commit() if forward := op.go_on():
            return replace(op, next=None), forward.to
        case Fetch():
            return Take(op.queue, op.agent), op.then
        case Open():
            return (None, op.claim) if op.claim.agent is None else (op.claim, None)
    return op, None


def _can_repeat(op: Operation[Any]) -> bool:
    """A claim's lease has died with the node."""
    return not op.spec.writes or op.idempotency_key is not None or isinstance(op, Claim)


class Relay:
    def __init__(self, node: ClusterNode, call: Call, address: Address) -> None:
        self._node = node
        self._call = call
        self._name = address[1]
        self._op, self._then = _split(call.op)
        self._wrote = call.wrote
        self._in_doubt = False
        self._delay_s = _DELAYS_S[0]
        self._give_up_at: float | None = None
        self._asked_at = node.clock()
        self._gossip_seen = node.gossip.updates

    def start(self) -> None:
        node, call = self._node, self._call
        node.start_timeout(call)
        spec = call.op.spec
        if spec.key in OPERATIONS or spec.internal or isinstance(call.op, Open | Fetch):
            self._attempt()
        else:
            # A step rests on what the one before has read, and follows the letters it has sent.
            node.store.release(node.store.newest, self._attempt)

    def _attempt(self) -> None:
        node, call, op = self._node, self._call, self._op
        if call.done:
            return
        if op is None:
            self._go_on()
        elif node.owns(self._name):
            node.deliver(call)
        elif (peer := node.holder_of(self._name)) is None:
            self._try_later("no node holds its shard")
        else:
            if op.timeout and call.deadline is not None:
                op = replace(op, timeout=max(0, call.deadline - node.clock()))  # type: ignore[type-var]
            if op.spec.writes and not isinstance(op, Claim):
                # If this node fails now, the outcome is unknown.
                call.wrote = call.wrote or SYNCED
            self._asked_at = node.clock()
            outgoing = node.rpc.ask(peer, op, self._answered)
            call.on_abandon = lambda: node.rpc.abandon(outgoing)

    def _answered(self, value: Any, error: Exception | None) -> None:
        node, call = self._node, self._call
        if isinstance(error, OutcomeUnknown) and self._op and _can_repeat(self._op):
            self._in_doubt = self._op.idempotency_key is not None
            self._try_later(str(error))
        elif isinstance(error, StoreUnavailable):
            if not self._in_doubt:
                call.wrote = self._wrote
            self._try_later(str(error))
        elif error is None and self._then is not None:
            if isinstance(self._op, Take) and not value:
                node.gossip.note_empty(self._op.queue, self._gossip_seen)
            self._go_on()
        else:
            node.remote_turns.conclude(call, value, error, wrote_here=self._wrote is not None)

    def _go_on(self) -> None:
        if self._then is not None and not self._call.done:
            if isinstance(self._op, Commit):
                self._call.stored = SYNCED
            self._call.op, self._call.on_abandon = self._then, None
            self._node.deliver(self._call)

    def _try_later(self, reason: str) -> None:
        node, call, now = self._node, self._call, self._node.clock()
        # A call that has waited at a node for long starts afresh.
        if self._give_up_at is None or now - self._asked_at > node.lease.seconds:
            self._give_up_at = now + node.patience_s
        self._asked_at = now
        if now < self._give_up_at:
            node.alarms.set(self, now + self._delay_s, self._attempt)
            self._delay_s = min(2 * self._delay_s, _DELAYS_S[1])
            return
        unsure = call.wrote is not None
        call.fail((OutcomeUnknown if unsure else StoreUnavailable)(f"{self._name!r}: {reason}"))
        call.abandon()
