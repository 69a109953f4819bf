"""The second half of a turn: consuming the input and applying every effect, as one change."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any

from perdure.actors.agents import logs, memory, outcomes, timers
from perdure.actors.agents.agent import Agent, ForAgent, Held, Input
from perdure.actors.agents.inbox import Deliver
from perdure.actors.agents.timers import NewTimer
from perdure.actors.core import caps
from perdure.actors.core.dead_letters import Bury
from perdure.actors.core.machine import ROOM
from perdure.actors.core.operation import Forward, Operation, Refuse, Wait, operation
from perdure.actors.core.records import Message, Task, Text
from perdure.actors.core.retention import Retained
from perdure.actors.kb.changes import ChangeByTurn
from perdure.actors.queues.tasks import Enqueue
from perdure.actors.registry.kinds import note_migration
from perdure.actors.topics import Announce
from perdure.actors.turns.claim import Claim, Claimed
from perdure.actors.turns.effects import (
    NewEdits,
    NewEntry,
    NewEvolution,
    NewMessage,
    NewTask,
    NewTrim,
    chosen_token,
)
from perdure.actors.turns.handover import Finish
from perdure.actors.turns.release import interrupt, record, rerun
from perdure.persist.errors import Conflict
from perdure.persist.values.records import NULL, Encoded

_HOT_KEYS_MAX = 16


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
    trim: Sequence[NewTrim] = ()
    # What the behavior has itself changed outside its turn.
    own_writes: Sequence[Text] = ()
    # Whether a migration has kept its steps and ids apart from those of the input.
    apart: bool = False

    @property
    def is_patient(self) -> bool:
        return self.wait_for_room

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
            await rerun(agent, held, stale, stale.intersection(self.own_writes))
            return Refuse(Conflict(f"{min(stale)} changed during the turn, which must run again"))
        item = await agent.read_input(held)
        result, letters = self._outgoing(agent, held, item)
        if letters and (full := caps.full_among(agent, letters)):
            lease.deadline = math.inf
            if self.wait_for_room:
                return Wait(ROOM, "commit")
            return Refuse(caps.backpressure(full))
        await self._write(agent)
        agent.rows.letters += letters
        if self.repeatable:
            await Retained(agent, "commit").put(self.lease, NULL)
        if self.state_version is None:
            await _consume(agent, held, item, result)
        else:
            await _migrated(agent, held, self.state_version, apart=self.apart)
        return self.go_on()

    def go_on(self) -> Forward | None:
        if self.next is None:
            return None
        if self.next.lease is not None or not self.repeatable:
            return Forward(self.next, optional=True)
        # The same token each time, so that a repeat finds the turn that the first one opened.
        successor = hashlib.sha256(self.lease.encode()).hexdigest()[:20]
        return Forward(replace(self.next, lease=successor), optional=True)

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
        told, answer = None, self._last_reply() if has_result else None
        if answer is not None and result == NULL:
            result = self.send[answer].body
            # The assigner hears of the result anyway, and once is enough.
            told = answer if isinstance(item, Task) and item.notify else None
        for index, new in enumerate(self.send):
            message = Message(
                id="msg_" + chosen_token(new.token, held.seed, index),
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
                is_asked = isinstance(item, Message) and item.awaited
                is_copy = is_asked and index == answer and result.find(new.body) >= 0
                letters.append(Deliver(item.sender, message, open_mailbox=True, is_copy=is_copy))
            elif not has_result:
                reason = f"it is a reply to {item.id}, which has no sender"
                letters.append(Bury("", "message", reason, now, message))
        for index, job in enumerate(self.assign):
            ref = f"task_{chosen_token(job.token, held.seed, index)}@" + job.to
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
            await logs.append(agent, entry.log, entry.value)
        for trim in self.trim:
            await logs.trim(agent, trim.log, trim.keep)
        if self.evolve is not None:
            memory.evolve(agent, self.evolve.data)
        for name in self.cancel_timers:
            await timers.change(agent, name, None)
        for timer in self.set_timers:
            await timers.change(agent, timer.name, timer)
        state = agent.edit()
        state.last_active, state.failing = agent.node.now(), 0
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


async def _migrated(agent: Agent, held: Held, version: int, *, apart: bool) -> None:
    """The input's own turn is still to come."""
    agent.set_profile(profile := replace(agent.require(), state_version=version))
    await note_migration(profile.kind, version, agent)
    if not apart:
        agent.drop_steps(held)
        held.seed, held.stepped = agent.node.new_token(), False
    held.failures = 0
    record(agent, "migrated")
    interrupt(agent)
