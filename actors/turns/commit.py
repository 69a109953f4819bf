"""The second half of a turn: consuming the input and applying every effect, as one change."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any

from perdure.actors.agents import logs, memory, outcomes, timers
from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.agents.schedules import NewTimer
from perdure.actors.agents.state import Held, Input
from perdure.actors.core import caps
from perdure.actors.core.machine import ROOM
from perdure.actors.core.operation import Forward, Refuse, Wait, operation
from perdure.actors.core.records import Ref, Task, Text
from perdure.actors.core.retention import Retained
from perdure.actors.history import spending
from perdure.actors.history.records import Amounts
from perdure.actors.queues.task_queue import queue_of
from perdure.actors.registry.kinds import note_migration
from perdure.actors.turns.claim import Claim
from perdure.actors.turns.claimed import Claimed
from perdure.actors.turns.effects import (
    Expected,
    NewAgent,
    NewEdits,
    NewEntry,
    NewEvolution,
    NewMessage,
    NewSignal,
    NewTask,
    NewTrim,
    digest_of,
)
from perdure.actors.turns.handover import Finish
from perdure.actors.turns.outgoing import Outgoing, outgoing_of
from perdure.actors.turns.release import interrupt, record, rerun, rerun_with_stale
from perdure.actors.turns.streaming import emit
from perdure.actors.waits import parking
from perdure.actors.waits.parked import cancel_all
from perdure.actors.waits.records import NewWait, Outcome
from perdure.persist.errors import Conflict, Invalid
from perdure.persist.values.records import NULL, Encoded

_HOT_KEYS_MAX = 16


@operation("commit", "member")
class Commit(ForAgent[Claimed | None]):
    """End a turn: consume its input and apply its effects, all or none. Then claim `next`.

    It is a `Conflict` if what the turn read has changed, and the input is then to be claimed
    again. `reads` names the prefetched keys that it used. With a `state_version`, it is a
    migration, and the input stays. With a `wait`, the turn is parked.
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
    spawn: Sequence[NewAgent] = ()
    signal: Sequence[NewSignal] = ()
    cancel: Sequence[Ref] = ()
    # How many parts of the turn are finished, and the wait that ends this one.
    part: int = 0
    wait: NewWait | None = None
    expect: Sequence[Expected] = ()
    # The last events, and how many the attempt has emitted before them.
    emit: Sequence[Encoded] = ()
    emitted: int = 0
    # What the attempt has spent in all, and what of that no step has recorded.
    spent: Amounts | None = None
    unrecorded: Amounts | None = None
    # For the release that takes its place if it is refused.
    lineage: str = ""

    @property
    def is_patient(self) -> bool:
        return self.wait_for_room

    async def apply(self, agent: Agent) -> Forward | Wait | Refuse | None:
        if self.repeatable and await Retained(agent, "commit").get(self.lease):
            return self.go_on()
        lease, held = agent.require_lease(self.lease)
        if self.next is not None:
            self.next.check()
        if self.part != held.part and self.state_version is None:
            raise Invalid(
                f"the turn has {held.part} finished parts, which this worker does not know"
            )
        if self.wait is not None:
            parking.check(self.wait)
        if self.expect and (outdated := await self._outdated(agent)):
            await rerun_with_stale(agent, held, outdated)
            return Refuse(Conflict("what the turn read before a wait has changed since"))
        if self.set_timers:
            await self._check_timers(agent)
        if lease.changed and (
            stale := lease.changed
            & lease.read.union(map(memory.key_mark, self.reads), [memory.STATE_VERSION])
        ):
            await rerun(agent, held, stale, stale.intersection(self.own_writes))
            return Refuse(Conflict(f"{min(stale)} changed during the turn, which must run again"))
        item = await agent.read_input(held)
        out = outgoing_of(self, agent, held, item)
        if out.letters and (full := caps.full_among(agent, out.letters)):
            lease.deadline = math.inf
            if self.wait_for_room:
                return Wait(ROOM, "commit")
            return Refuse(caps.backpressure(full))
        await self._write(agent)
        agent.rows.letters += out.letters
        if self.cancel:
            cancel_all(agent, [(queue_of(ref) or "", ref) for ref in self.cancel])
        if self.repeatable:
            await Retained(agent, "commit").put(self.lease, NULL)
        if self.unrecorded:
            await spending.add_for(agent, held, self.unrecorded)
        if self.state_version is None:
            await self._record(agent, held, out)
            if self.emit or self.wait or held.streaming or out.events:
                waiting = parking.as_event(agent, held, self.wait) if self.wait else None
                events = [*self.emit, *out.events]
                await emit(agent, lease, held, self.emitted, events, waiting=waiting, commits=True)
                item = await agent.read_input(held)
        if self.wait is not None:
            record(agent, "waiting")
            await parking.park(agent, held, item, self.wait, out.children)
            agent.rejoining = self.next.rejoin if self.next else None
        elif self.state_version is None:
            await _consume(agent, held, item, out.result)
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

    async def _record(self, agent: Agent, held: Held, out: Outgoing) -> None:
        entry: dict[str, Any] = {"sent": out.sent} if out.sent else {}
        if self.spent:
            entry["spent"] = self.spent
        if self.wait is not None:
            entry |= {"outcome": "waiting", "waits": (self.wait.kind, self.wait.name)}
        elif out.result != NULL:
            entry["result"] = out.result
        await agent.record_attempt(held, entry, last=self.wait is None)

    async def _outdated(self, agent: Agent) -> list[str]:
        outdated = []
        for each in self.expect:
            prefix = agent.prefix
            row = (
                memory.evolution_key(prefix)
                if each.key is None
                else memory.memory_key(prefix, each.key)
            )
            if (
                digest_of(await agent.rows.get(row) or (NULL if each.key is None else None))
                != each.digest
            ):
                outdated.append(memory.EVOLUTION if each.key is None else memory.key_mark(each.key))
        return outdated

    async def _check_timers(self, agent: Agent) -> None:
        for timer in self.set_timers:
            timer.build(agent.node.now())
        names = (timer.name for timer in self.set_timers)
        await timers.require_room(agent, names, self.cancel_timers)

    async def _write(self, agent: Agent) -> None:
        for key in self.forget:
            memory.write(agent, key, None, by_turn=True)
        for key, value in self.remember.items():
            memory.write(agent, key, value, by_turn=True)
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
        if self.assign:
            state.counters.coordination_events += len(self.assign)
        agent.hot_keys = tuple(self.reads[:_HOT_KEYS_MAX])


async def _consume(agent: Agent, held: Held, item: Input, result: Encoded) -> None:
    course = held.course
    if course is not None:
        await parking.close(agent, held)
    if course is not None and course.is_cancelled:
        pass
    elif isinstance(item, Task):
        agent.rows.send(Finish(held.name, held.failures + 1, result))
        agent.state.counters.tasks_completed += 1
    elif item.awaited or item.parent is not None:
        await outcomes.conclude(agent, item, result)
    elif result != NULL and item.timer is None and not agent.node.limits.history:
        await outcomes.keep(agent, item.id, Outcome(result))
    if held.source == "timer":
        await timers.advance(agent, held)
    record(agent, "committed")
    agent.let_go(held)


async def _migrated(agent: Agent, held: Held, version: int, *, apart: bool) -> None:
    """The input's own turn is still to come."""
    former = agent.require()
    agent.set_profile(profile := replace(former, state_version=version))
    await agent.record_entry({"was_version": former.state_version})
    await note_migration(profile.kind, version, agent)
    if not apart:
        agent.drop_steps(held)
        held.seed, held.stepped = agent.node.new_token(), False
    held.failures = 0
    record(agent, "migrated")
    interrupt(agent)
