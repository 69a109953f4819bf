"""The second half of a turn: consuming the input and applying every effect, as one change."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from perdure.actors.agents import memory, outcomes, timers
from perdure.actors.agents.agent import Agent, ForAgent, Held, Input
from perdure.actors.agents.inbox import Deliver
from perdure.actors.agents.timers import NewTimer
from perdure.actors.core import caps
from perdure.actors.core.dead_letters import Bury
from perdure.actors.core.machine import ROOM
from perdure.actors.core.operation import Forward, Operation, Refuse, Wait, operation
from perdure.actors.core.records import Message, Task, TaskPriority
from perdure.actors.core.retention import Retained
from perdure.actors.kb.changes import ChangeByTurn
from perdure.actors.kb.records import Edit
from perdure.actors.queues.tasks import Enqueue
from perdure.actors.topics import Announce
from perdure.actors.turns.claim import Claim, Claimed
from perdure.actors.turns.handover import Finish
from perdure.actors.turns.release import interrupt, record, rerun
from perdure.persist.errors import Conflict, QueueFull
from perdure.persist.values.records import NULL, Encoded

_HOT_KEYS_MAX = 16


def _number(seed: str, index: int) -> str:
    return f"{(int(seed, 16) + index) % 16**20:020x}" if index else seed


def message_id(seed: str, index: int) -> str:
    return f"msg_{_number(seed, index)}"


def task_ref(seed: str, index: int, queue: str) -> str:
    return f"task_{_number(seed, index)}@" + queue


@dataclass
class NewMessage:
    """For an agent, for a topic, or with neither a reply to the input's sender."""

    body: Encoded
    to: str | None = None
    topic: str | None = None
    type: str = "user"
    metadata: Encoded = NULL

    @property
    def is_reply(self) -> bool:
        return self.to is None and self.topic is None


@dataclass
class NewTask:
    to: str
    body: Encoded
    priority: TaskPriority = "medium"
    metadata: Encoded = NULL


@dataclass
class NewEntry:
    log: str
    value: Encoded


@dataclass
class NewEvolution:
    data: Encoded


@dataclass
class NewEdits:
    kb: str
    edits: Sequence[Edit]


@operation("commit", "member")
class Commit(ForAgent[Claimed | None]):
    """End a turn: consume its input and apply its effects, all or none. Then claim `next`.

    It is a `Conflict` if what the turn read has changed, and the input is then to be claimed
    again. `reads` names the prefetched keys that it used. With a `state_version`, it is a
    migration, and the input stays.
    """

    agent: str
    lease: str
    result: Encoded = NULL
    reads: Sequence[str] = ()
    remember: dict[str, Encoded] = field(default_factory=dict)
    forget: Sequence[str] = ()
    append: Sequence[NewEntry] = ()
    evolve: NewEvolution | None = None
    set_timers: Sequence[NewTimer] = ()
    cancel_timers: Sequence[str] = ()
    send: Sequence[NewMessage] = ()
    assign: Sequence[NewTask] = ()
    edit_kbs: Sequence[NewEdits] = ()
    state_version: int | None = None
    next: Claim | None = None
    trace: str | None = None
    # A worker that cannot lose the reply saves the receipt.
    repeatable: bool = True
    # Without it, a receiver that has no room gives `QueueFull`, and the turn stays open.
    wait_for_room: bool = True

    async def apply(self, agent: Agent) -> Forward | Wait | Refuse | None:
        if self.repeatable and await Retained(agent, "commit").get(self.lease):
            return self.go_on()
        lease, held = agent.require_lease(self.lease)
        if self.next is not None:
            self.next.check()
        if self.set_timers:
            await self._check_timers(agent)
        if lease.changed and (
            stale := lease.changed & lease.read.union(map(memory.key_mark, self.reads))
        ):
            rerun(agent, held, min(stale))
            return Refuse(Conflict(f"{min(stale)} changed during the turn, which must run again"))
        item = await agent.read_input(held)
        result, letters = self._outgoing(agent, held, item)
        if agent.node.backpressure and await caps.has_backpressure(agent, letters):
            lease.deadline = math.inf
            if self.wait_for_room:
                return Wait(ROOM)
            return Refuse(QueueFull("a receiver is full, and so are the dead letters"))
        await self._write(agent)
        agent.rows.letters += letters
        if self.repeatable:
            await Retained(agent, "commit").put(self.lease, NULL)
        if self.state_version is None:
            await _consume(agent, held, item, result)
        else:
            _migrated(agent, held, self.state_version)
        return self.go_on()

    def go_on(self) -> Forward | None:
        if self.next is None:
            return None
        if self.next.lease is not None or not self.repeatable:
            return Forward(self.next)
        # The same token each time, so that a repeat finds the turn that the first one opened.
        successor = hashlib.sha256(self.lease.encode()).hexdigest()[:20]
        return Forward(replace(self.next, lease=successor))

    async def _check_timers(self, agent: Agent) -> None:
        for timer in self.set_timers:
            timers.check_period(timer.every)
        names = (timer.name for timer in self.set_timers)
        await timers.require_room(agent, names, self.cancel_timers)

    def _outgoing(
        self, agent: Agent, held: Held, item: Input
    ) -> tuple[Encoded, list[Operation[Any]]]:
        """The turn's result, which is its last reply unless it has another, and its letters."""
        # A worker with no tracer passes on the trace that it was given.
        now, result, trace = agent.node.now(), self.result, self.trace or item.trace
        letters: list[Operation[Any]] = []
        has_result = isinstance(item, Task) or item.awaited
        told = None
        if has_result and result == NULL and (last := self._last_reply()) is not None:
            result = self.send[last].body
            # The assigner hears of the result anyway, and once is enough.
            told = last if isinstance(item, Task) and item.notify else None
        for index, new in enumerate(self.send):
            message = Message(
                id=message_id(held.seed, index),
                body=new.body,
                sender=agent.name,
                type=new.type,
                topic=None if new.to is not None else new.topic,
                in_reply_to=item.id if new.is_reply else None,
                sent_at=now,
                metadata=new.metadata,
                trace=trace,
            )
            if new.to is not None:
                letters.append(Deliver(new.to, message))
            elif new.topic is not None:
                letters.append(Announce(new.topic, message))
            elif item.sender is not None and index != told:
                letters.append(Deliver(item.sender, message, open_mailbox=True))
            elif not has_result:
                reason = f"it is a reply to {item.id}, which has no sender"
                letters.append(Bury("", "message", reason, now, message))
        for index, job in enumerate(self.assign):
            ref = task_ref(held.seed, index, job.to)
            task = Task(
                id=ref,
                ref=ref,
                queue=job.to,
                body=job.body,
                priority=job.priority,
                sender=agent.name,
                notify=True,
                assigned_at=now,
                result=NULL,
                metadata=job.metadata,
                trace=trace,
            )
            letters.append(Enqueue(task))
        if self.edit_kbs:
            letters += [ChangeByTurn(new.kb, new.edits) for new in self.edit_kbs if new.edits]
        return result, letters

    def _last_reply(self) -> int | None:
        return max((index for index, new in enumerate(self.send) if new.is_reply), default=None)

    async def _write(self, agent: Agent) -> None:
        for key in self.forget:
            memory.write(agent, key, None)
        for key, value in self.remember.items():
            memory.write(agent, key, value)
        for entry in self.append:
            await memory.append(agent, entry.log, entry.value)
        if self.evolve is not None:
            memory.evolve(agent, self.evolve.data)
        for name in self.cancel_timers:
            await timers.change(agent, name, None)
        for timer in self.set_timers:
            await timers.change(agent, timer.name, timer)
        state = agent.edit()
        state.last_active = agent.node.now()
        state.counters.messages_sent += len(self.send)
        state.counters.coordination_events += len(self.assign)
        agent.hot_keys = tuple(self.reads[:_HOT_KEYS_MAX])


async def _consume(agent: Agent, held: Held, item: Input, result: Encoded) -> None:
    if isinstance(item, Task):
        agent.rows.send(Finish(held.name, held.failures + 1, result))
        agent.state.counters.tasks_completed += 1
    elif item.awaited:
        await outcomes.conclude(agent, item, result)
    if held.source == "timer":
        await timers.advance(agent, held)
    record(agent, "committed")
    agent.let_go(held)


def _migrated(agent: Agent, held: Held, version: int) -> None:
    agent.set_profile(replace(agent.require(), state_version=version))
    # The input's own turn is still to come, with ids and saved results of its own.
    for name in held.once:
        agent.rows.delete(agent.once_key(name))
    held.seed, held.once, held.failures = agent.node.new_token(), (), 0
    record(agent, "migrated")
    interrupt(agent)
