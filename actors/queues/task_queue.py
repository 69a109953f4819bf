"""The task queue actor's state. Its operations are in `tasks`.

Each unfinished task has two rows: the task, and a small slot that gives its place in the order.
Only the slots are held in memory. A finished task moves to the retained results.
"""

import re
from collections import OrderedDict
from dataclasses import dataclass, replace
from typing import Any, TypeVar, get_args

from perdure.actors.agents.agent import KEPT_BYTES_MAX, MAILBOX_KIND, profile_key
from perdure.actors.agents.inbox import Deliver
from perdure.actors.agents.spawning import Summon
from perdure.actors.core.context import ActorContext
from perdure.actors.core.machine import ROOM, Machine, read_record
from perdure.actors.core.operation import Address, Operation
from perdure.actors.core.records import Message, Profile, Task, TaskPriority, TaskStatus
from perdure.actors.core.retention import Retained
from perdure.actors.core.steps import drop_steps
from perdure.actors.history.spending import lineage_after
from perdure.actors.scheduling import hints
from perdure.actors.scheduling.backlog import Backlog, Members
from perdure.actors.scheduling.context import SchedulingContext
from perdure.actors.scheduling.hints import QueueHint
from perdure.actors.streams import EndStream, stream_prefix
from perdure.actors.waits.records import Outcome
from perdure.persist import keys
from perdure.persist.errors import NotFound
from perdure.persist.values import codec, records
from perdure.persist.values.records import NULL, Encoded

R = TypeVar("R")

STATES = "queue-states/"

_KEPT_MAX = 256
_REF = re.compile(r"(task_[0-9a-f]{20})@(.*)", re.DOTALL)


def queue_of(task_id: str) -> str | None:
    """The queue that a task's ref names, or None for an id that an assigner chose."""
    match = _REF.fullmatch(task_id)
    return match and match[2]


def token_of(ref: str) -> str:
    return ref.partition("@")[0]


def state_key(name: str) -> str:
    return STATES + keys.escape(name)


def members_prefix(name: str) -> str:
    return TaskQueue.prefix_of(name) + "member/"


def alias_prefix(task_id: str) -> str:
    return f"task-ids/{keys.escape(task_id)}/"


def _alias_keys(task: Task[Encoded]) -> list[str]:
    return [] if task.id == task.ref else [alias_prefix(task.id) + keys.escape(task.ref)]


@dataclass(kw_only=True)
class QueueState:
    next_number: int = 0
    waiting: int = 0
    assigned: int = 0
    evicted: int = 0
    dropped: int = 0
    # Whether any agent has joined it. It then lasts while it has members or tasks.
    joined: bool = False


@dataclass
class Slot:
    number: int
    token: str
    priority: TaskPriority
    assigned_at: float
    # The agent that has been handed the task.
    taker: str | None = None
    attempts: int = 0
    seed: str | None = None
    # Whether its taker has committed a part of its turn.
    is_underway: bool = False
    has_stream: bool = False


def _slot_key(prefix: str, slot: Slot) -> str:
    return f"{prefix}slot/{keys.counter(slot.number)}"


def rows_of_new_task(task: Task[Encoded], number: int) -> tuple[Slot, dict[str, bytes]]:
    prefix = TaskQueue.prefix_of(task.queue)
    slot = Slot(number, token_of(task.ref), task.priority, task.assigned_at)
    return slot, {
        f"{prefix}task/{slot.token}": records.dump(task),
        _slot_key(prefix, slot): records.dump(slot),
        **dict.fromkeys(_alias_keys(task), NULL),
    }


def _changed(task: Task[Encoded], **fields: Any) -> Task[Encoded]:
    """Like `dataclasses.replace`, in a third of the time."""
    return Task(**vars(task) | fields)


def outcome_message(
    task_id: str, sender: str, status: str, outcome: Outcome, node: ActorContext
) -> Message[Encoded]:
    failure = {"status": status, "error": outcome.error}
    return Message(
        id=node.new_id("msg"),
        body=outcome.result if outcome.error is None else codec.encode(failure),
        sender=sender,
        type="task_result" if outcome.error is None else "task_failed",
        in_reply_to=task_id,
        sent_at=node.now(),
        metadata=NULL,
    )


class TaskQueue(Machine):
    table = "queue"
    node: SchedulingContext

    async def load(self) -> None:
        self.state = await self.rows.load(state_key(self.name), QueueState) or QueueState()
        self.slots: dict[str, Slot] = {}
        # Some small tasks, which would otherwise be parsed when handed out and when finished.
        self._recent: dict[str, Task[Encoded]] = {}
        self._waiting: dict[TaskPriority, OrderedDict[str, Slot]] = {
            priority: OrderedDict() for priority in reversed(get_args(TaskPriority))
        }
        if self.state.next_number:
            for key, text in await self.rows.scan(self.prefix + "slot/"):
                self._index(read_record(key, text, Slot))
        self._members = Members(self.node.owns)
        if self.state.joined:
            for key, text in await self.rows.scan(members_prefix(self.name)):
                agent = keys.unescape(key.rpartition("/")[2])
                self._members.add(agent, read_record(key, text, str))
        self._state_key, self._profile_key = state_key(self.name), profile_key(self.name)
        self._results = Retained(self, "result")
        self._backlog = Backlog(self.name)
        self._hint = await self.rows.load(hints.key(hints.QUEUES, self.name), QueueHint)
        self._profile_text: bytes | None = None
        self._kind: str | None = None
        self._changed = False
        # For those who were waiting for a task of which no result is kept.
        self.abandoned: dict[str, Task[Encoded]] = {}
        await self.look_for_agent()

    async def look_for_agent(self) -> None:
        """The agent of the queue's name is a member without joining."""
        key, self._must_report = self._profile_key, True
        if (text := await self.rows.get(key)) != self._profile_text:
            profile = await self.rows.peek(key, Profile[Encoded])
            self._profile_text, self._kind = text, profile.kind if profile else None
            self._members.discard(self.name)
            if self._kind is not None:
                self._members.add(self.name, self._kind)

    async def require(self, kind: str | None = None) -> None:
        """An agent's own queue exists because the agent does. With a `kind`, it is spawned."""
        await self.look_for_agent()
        if kind is not None and self._kind in (None, MAILBOX_KIND) and not self.state.joined:
            self.rows.send(Summon(self.name, kind))
        elif self._kind is None and not self.state.joined:
            self.rows.gate = self.node.store.newest
            raise NotFound(f"there is no agent or queue named {self.name!r}")

    def edit(self) -> QueueState:
        """The state, which will be saved with this change."""
        self._changed = True
        return self.state

    @property
    def unsettled(self) -> bool:
        return self._changed

    def settle(self) -> None:
        if not (self._changed or self._must_report):
            return
        if self.state.joined and not (self.slots or self._kind or self.is_shared):
            self.start_over()
        if self._changed:
            self.rows.save(self._state_key, self.state)
        self._changed = self._must_report = False
        first, scheduler = self.next_waiting(), self.node.scheduler
        hint = QueueHint(self._kind, self.state.joined, first.priority) if first else None
        if hint != self._hint:
            self._hint = hint
            self.rows.writes[hints.key(hints.QUEUES, self.name)] = hint and hints.text(hint)
        # The scheduler's backlog outlives a passivation, and knows what it has promised.
        backlog = self._backlog = scheduler.backlogs.get(self.name, self._backlog)
        backlog.members, backlog.waiting, backlog.guessed = self._members, self.state.waiting, False
        if first is not None:
            backlog.priority, backlog.since = first.priority, first.assigned_at
        scheduler.update_backlog(backlog)

    def start_over(self) -> None:
        """Once it is empty. Its retained results are left to expire."""
        self.state, self._changed = QueueState(), False
        self.rows.delete(state_key(self.name))

    @property
    def is_shared(self) -> bool:
        """Whether it has members beside the agent of its name."""
        members = self._members
        count = len(members.elsewhere) + sum(map(len, members.by_kind.values()))
        return count > (self._kind is not None)

    def set_member(self, agent: str, kind: str | None) -> None:
        key = members_prefix(self.name) + keys.escape(agent)
        if kind is None:
            self.rows.delete(key)
            self._members.discard(agent)
            self._must_report = True
        else:
            self.rows.save(key, kind)
            self._members.add(agent, kind)
            self.edit().joined = True

    def _index(self, slot: Slot) -> None:
        self.slots[slot.token] = slot
        if slot.taker is None:
            self._waiting[slot.priority][slot.token] = slot

    def next_waiting(self) -> Slot | None:
        for slots in self._waiting.values():
            if slots:
                return next(iter(slots.values()))
        return None

    def oldest_waiting(self) -> Slot:
        firsts = (next(iter(slots.values())) for slots in self._waiting.values() if slots)
        return min(firsts, key=lambda slot: slot.number)

    def set_taker(self, slot: Slot, agent: str | None) -> None:
        """Hand a task out, or put it back at the front of its priority."""
        waiting = self._waiting[slot.priority]
        slot.taker, slot.is_underway = agent, False
        if agent is None:
            waiting[slot.token] = slot
            waiting.move_to_end(slot.token, last=False)
        else:
            del waiting[slot.token]
            self.rows.wake(ROOM)
        self.edit().waiting += 1 if agent is None else -1
        self.save_slot(slot)

    def save_slot(self, slot: Slot) -> None:
        self.rows.save(_slot_key(self.prefix, slot), slot)

    def amend(self, slot: Slot, task: Task[Encoded]) -> None:
        self.rows.save(
            f"{self.prefix}task/{slot.token}", replace(task, status="pending", agent=None)
        )
        self._recent.pop(slot.token, None)

    def is_running(self, slot: Slot) -> bool:
        """An agent on another node is taken to be at work."""
        taker = slot.taker
        return taker is not None and (
            slot.is_underway or self.node.leases.is_working(taker) or not self.node.owns(taker)
        )

    def _as_it_stands(self, task: Task[Encoded], slot: Slot) -> Task[Encoded]:
        if slot.taker is None and not (slot.attempts or slot.seed):
            return task
        status: TaskStatus = "in_progress" if self.is_running(slot) else "pending"
        # The lease is another actor's, and may not be synced yet.
        self.rows.gate = self.node.store.newest
        seed = slot.seed or task.seed
        return _changed(task, status=status, agent=slot.taker, attempts=slot.attempts, seed=seed)

    async def read(self, slot: Slot) -> Task[Encoded]:
        task = self._recent.get(slot.token)
        if task is None:
            task = await self.rows.require(f"{self.prefix}task/{slot.token}", Task[Encoded])
            self._keep(slot, task)
        return self._as_it_stands(task, slot)

    def _keep(self, slot: Slot, task: Task[Encoded]) -> None:
        if len(self._recent) < _KEPT_MAX and len(task.body) + len(task.metadata) <= KEPT_BYTES_MAX:
            self._recent[slot.token] = task

    async def read_many(self, slots: list[Slot]) -> list[Task[Encoded]]:
        if len(slots) * 10 < len(self.slots):
            return [await self.read(slot) for slot in slots]
        # One scan costs less than a trip to the backend for each of many.
        prefix = self.prefix + "task/"
        found = dict(await self.rows.scan(prefix))
        task_keys = [prefix + slot.token for slot in slots]
        tasks = (read_record(key, found[key], Task[Encoded]) for key in task_keys)
        return list(map(self._as_it_stands, tasks, slots))

    async def read_finished(self, ref: str) -> Task[Encoded] | None:
        text = await self._results.get(token_of(ref))
        return None if text is None else records.load(text, Task[Encoded])

    async def forget_result(self, ref: str) -> None:
        await self._results.remove(token_of(ref))

    def add(self, task: Task[Encoded]) -> None:
        state = self.edit()
        slot, rows = rows_of_new_task(task, state.next_number)
        self.rows.writes.update(rows)
        self._index(slot)
        self._keep(slot, task)
        state.next_number += 1
        state.waiting += 1
        state.assigned += 1
        self.rows.tell("task", queue=self.name, id=task.id, status="pending")

    async def finish(
        self,
        task: Task[Encoded],
        status: TaskStatus,
        *,
        result: Encoded = NULL,
        error: str | None = None,
    ) -> None:
        task = _changed(
            task, status=status, result=result, error=error, finished_at=self.node.now()
        )
        slot = self.slots.get(token_of(task.ref))
        # One that was a dead letter may have a stream from before.
        has_stream = (slot is not None and slot.has_stream) or task.seed is not None
        self._remove(task)
        await self.keep_result(task, has_stream=has_stream)
        if has_stream:
            self.rows.send(EndStream(self.name, task.ref, Outcome(result, error)))

    async def keep_result(self, task: Task[Encoded], *, has_stream: bool) -> None:
        companions = [*_alias_keys(task), *[stream_prefix(self.name, task.ref)] * has_stream]
        await self._results.put(token_of(task.ref), records.dump(task), *companions)

    def abandon(self, task: Task[Encoded], error: str) -> None:
        """Fail a task, and keep no row of it."""
        now = self.node.now()
        task = _changed(
            task, status="failed", error=error, finished_at=now, body=NULL, metadata=NULL
        )
        self._remove(task)
        self.rows.writes.update(dict.fromkeys(_alias_keys(task)))
        self.abandoned[token_of(task.ref)] = task

    def _remove(self, finished: Task[Encoded]) -> None:
        token = token_of(finished.ref)
        if slot := self.slots.pop(token, None):
            self._recent.pop(token, None)
            self._must_report |= not self.slots
            self.rows.delete(f"{self.prefix}task/{token}")
            self.rows.delete(_slot_key(self.prefix, slot))
            if self._waiting[slot.priority].pop(token, None):
                self.edit().waiting -= 1
                self.rows.wake(ROOM)
        self.rows.wake(token)
        self.rows.tell("task", queue=self.name, id=finished.id, status=finished.status)
        if finished.notify and finished.sender is not None:
            outcome, by = Outcome(finished.result, finished.error), finished.agent or self.name
            told = outcome_message(finished.id, by, finished.status, outcome, self.node)
            lineage = lineage_after(finished.lineage, self.name, finished.ref)
            told = replace(told, trace=finished.trace, lineage=lineage)
            self.rows.send(Deliver(finished.sender, told, for_turn=finished.parent))

    async def discard(self, task: Task[Encoded], status: TaskStatus, error: str) -> None:
        """Finish a task that no dead letter will keep."""
        await self.finish(task, status, error=error)
        drop_steps(self.rows, task.seed)


class ForQueue(Operation[R]):
    queue: str

    def owner(self) -> Address:
        return TaskQueue, self.queue


class ForRef(Operation[R]):
    ref: str

    def owner(self) -> Address:
        return TaskQueue, self.ref.partition("@")[2]
