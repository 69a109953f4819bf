"""The task queue actor's state. Its operations are in `tasks`.

Each unfinished task has two rows: the task, and a small slot that gives its place in the order.
Only the slots are held in memory. A finished task moves to the retained results.
"""

import re
from collections import OrderedDict
from dataclasses import dataclass, replace
from typing import get_args

from perdure.actors.agent import profile_key
from perdure.actors.machine import Machine, read_record
from perdure.actors.records import Profile, Task, TaskPriority, TaskStatus
from perdure.actors.retention import Retained
from perdure.persist import keys, records
from perdure.persist.errors import NotFound
from perdure.persist.records import NULL, Encoded

STATES = "queue-states/"

_REF = re.compile(r"(task_[0-9a-f]{20})@(.*)", re.DOTALL)


def queue_of(task_id: str) -> str | None:
    """The queue that a task's ref names, or None for an id that an assigner chose."""
    match = _REF.fullmatch(task_id)
    return match and match[2]


def token_of(ref: str) -> str:
    return ref.partition("@")[0]


def state_key(name: str) -> str:
    return STATES + keys.escape(name)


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


@dataclass
class Slot:
    number: int
    token: str
    priority: TaskPriority


def _slot_key(prefix: str, slot: Slot) -> str:
    return f"{prefix}slot/{keys.counter(slot.number)}"


def rows_of_new_task(task: Task[Encoded], number: int) -> tuple[Slot, dict[str, bytes]]:
    prefix, slot = TaskQueue.prefix_of(task.queue), Slot(number, token_of(task.ref), task.priority)
    return slot, {
        f"{prefix}task/{slot.token}": records.dump(task),
        _slot_key(prefix, slot): records.dump(slot),
        **dict.fromkeys(_alias_keys(task), NULL),
    }


class TaskQueue(Machine):
    table = "queue"

    async def load(self) -> None:
        self.state = await self.rows.load(state_key(self.name), QueueState) or QueueState()
        self.slots: dict[str, Slot] = {}
        self._waiting: dict[TaskPriority, OrderedDict[str, Slot]] = {
            priority: OrderedDict() for priority in reversed(get_args(TaskPriority))
        }
        if self.state.next_number:
            for key, text in await self.rows.scan(self.prefix + "slot/"):
                self._index(read_record(key, text, Slot))
        self._results = Retained(self, "result")
        self._agent: Profile[Encoded] | None = None
        self._changed = False

    async def require(self) -> None:
        """An agent's own queue exists because the agent does."""
        self._agent = self._agent or await self.rows.peek(profile_key(self.name), Profile[Encoded])
        if self._agent is None:
            raise NotFound(f"there is no agent or queue named {self.name!r}")

    def edit(self) -> QueueState:
        """The state, which will be saved with this change."""
        self._changed = True
        return self.state

    @property
    def unsettled(self) -> bool:
        return self._changed

    def settle(self) -> None:
        if self._changed:
            self._changed = False
            self.rows.save(state_key(self.name), self.state)

    def _index(self, slot: Slot) -> None:
        self.slots[slot.token] = self._waiting[slot.priority][slot.token] = slot

    def oldest_waiting(self) -> Slot:
        firsts = (next(iter(slots.values())) for slots in self._waiting.values() if slots)
        return min(firsts, key=lambda slot: slot.number)

    async def read(self, slot: Slot) -> Task[Encoded]:
        return await self.rows.require(f"{self.prefix}task/{slot.token}", Task[Encoded])

    async def read_many(self, slots: list[Slot]) -> list[Task[Encoded]]:
        if len(slots) * 10 < len(self.slots):
            return [await self.read(slot) for slot in slots]
        # One scan costs less than a trip to the backend for each of many.
        prefix = self.prefix + "task/"
        found = dict(await self.rows.scan(prefix))
        task_keys = [prefix + slot.token for slot in slots]
        return [read_record(key, found[key], Task[Encoded]) for key in task_keys]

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
        state.next_number += 1
        state.waiting += 1
        state.assigned += 1

    async def finish(
        self,
        task: Task[Encoded],
        status: TaskStatus,
        *,
        result: Encoded = NULL,
        error: str | None = None,
    ) -> Task[Encoded]:
        token = token_of(task.ref)
        if slot := self.slots.pop(token, None):
            del self._waiting[slot.priority][token]
            self.edit().waiting -= 1
            self.rows.delete(f"{self.prefix}task/{token}")
            self.rows.delete(_slot_key(self.prefix, slot))
            self.node.announce_room()
        task = replace(task, status=status, result=result, error=error, finished_at=self.node.now())
        await self._results.put(token, records.dump(task), *_alias_keys(task))
        self.rows.wake(token)
        return task
