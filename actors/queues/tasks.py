"""Tasks: assigning them to a queue, and following them."""

from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar, cast

from perdure.actors.agents.agent import state_key
from perdure.actors.agents.state import AgentState
from perdure.actors.core import caps, dead_letters
from perdure.actors.core.context import JobContext
from perdure.actors.core.dead_letters import Bury
from perdure.actors.core.machine import ROOM
from perdure.actors.core.operation import (
    Address,
    Forward,
    Operation,
    Wait,
    letter,
    letter_named,
    operation,
)
from perdure.actors.core.records import Ref, Task, TaskPriority
from perdure.actors.core.retention import Retained
from perdure.actors.core.selecting import Part
from perdure.actors.queues.task_queue import ForQueue, TaskQueue, alias_prefix, queue_of, token_of
from perdure.persist import keys
from perdure.persist.errors import Conflict, Invalid, NotFound
from perdure.persist.values import records
from perdure.persist.values.records import NULL, Encoded

R = TypeVar("R")


def burial(queue: TaskQueue, task: Task[Encoded], reason: str) -> Bury:
    return Bury(queue.name, "task", reason, queue.node.now(), None, task, task.attempts)


async def bury(queue: TaskQueue, task: Task[Encoded], reason: str) -> None:
    await queue.finish(task, "failed", error=reason)
    queue.rows.send(burial(queue, task, reason))


async def _with_attempts(queue: TaskQueue, task: Task[Encoded]) -> Task[Encoded]:
    """The agent that has a task counts its attempts."""
    if task.agent is None or task.finished_at is not None:
        return task
    state = await queue.rows.peek(state_key(task.agent), AgentState)
    if not (state and (held := state.held) and held.name == task.ref):
        return task
    # A crash is stored only with that agent's next change.
    crashed = held.holder is not None and held.holder not in queue.node.processes
    return replace(task, attempts=held.failures + crashed)


async def _accept(queue: TaskQueue, task: Task[Encoded], *, by_letter: bool) -> Wait | None:
    if queue.state.waiting >= queue.node.limits.queue_cap:
        verdict = await caps.overflow(queue, "task queue", by_letter=by_letter)
        full = caps.reason(queue, "task queue")
        if verdict == "wait":
            return Wait(ROOM)
        if verdict == "bury":
            await bury(queue, task, f"rejected: {full}")
            return None
        oldest = await queue.read(queue.oldest_waiting())
        if verdict == "evict":
            await bury(queue, oldest, f"evicted: {full}")
            queue.edit().evicted += 1
        else:
            await queue.discard(oldest, "failed", f"dropped: {full}")
            queue.edit().dropped += 1
    queue.add(task)
    return None


class ForTask(Operation[R]):
    """A ref leads straight to its queue. An id that the assigner chose is looked up first."""

    task_id: str

    def owner(self) -> Address | None:
        queue = queue_of(self.task_id)
        return None if queue is None else (TaskQueue, queue)

    async def perform(self, system: JobContext) -> Forward:
        prefix = alias_prefix(self.task_id)
        found = await system.backend.scan(prefix, limit=5)
        refs = [keys.unescape(key[len(prefix) :]) for key, _ in found]
        if not refs:
            raise self.unknown()
        if len(refs) > 1:
            raise Conflict(
                f"several tasks have the id {self.task_id!r}; name one by its ref: {refs}"
            )
        return Forward(replace(cast(Any, self), task_id=refs[0]))

    async def find(self, queue: TaskQueue) -> Task[Encoded]:
        if slot := queue.slots.get(token_of(self.task_id)):
            return await queue.read(slot)
        if task := await queue.read_finished(self.task_id):
            return task
        # The results of a deleted agent are gone, but not the dead letters of its tasks.
        if (dead := await dead_letters.peek(queue, self.task_id)) and dead.task:
            return replace(dead.task, status="failed", error=dead.reason, finished_at=dead.at)
        raise self.unknown()

    def unknown(self) -> NotFound:
        return NotFound(f"there is no task {self.task_id!r}, or its result has expired")


@operation("assign", "member", tool=True, command="agent task assign")
class Assign(Operation[str]):
    """Put a task in a queue. Returns its ref, which is also its id unless `task_id` gives one.

    With a `kind`, an agent that is absent is spawned.
    """

    to: str
    body: Encoded
    priority: TaskPriority = "medium"
    sender: str | None = None
    task_id: str | None = None
    metadata: Encoded = NULL
    idempotency_key: str | None = None
    trace: str | None = None
    kind: str | None = None

    def owner(self) -> Address:
        return TaskQueue, self.to

    async def apply(self, queue: TaskQueue) -> str:
        if self.task_id is not None and queue_of(self.task_id) is not None:
            raise Invalid("task_id has the form of a ref, which only the runtime can give")
        await queue.require(self.kind)
        ref = queue.node.new_id("task") + "@" + queue.name
        task = Task(
            id=self.task_id or ref,
            ref=ref,
            queue=queue.name,
            body=self.body,
            priority=self.priority,
            sender=self.sender,
            assigned_at=queue.node.now(),
            result=NULL,
            metadata=self.metadata,
            trace=self.trace,
        )
        await _accept(queue, task, by_letter=False)
        return ref


@letter("enqueue")
class Enqueue(Operation[None]):
    bulky = True

    task: Task[Encoded]
    kind: str | None = None

    def owner(self) -> Address:
        return TaskQueue, self.task.queue

    async def apply(self, queue: TaskQueue) -> Wait | None:
        try:
            await queue.require(self.kind)
        except NotFound as error:
            await bury(queue, self.task, str(error))
            return None
        # After a repair, a turn that has lost its finished parts assigns its tasks again.
        if token_of(self.task.ref) in queue.slots:
            return None
        # A dead letter that is retried has failed before.
        await queue.forget_result(self.task.ref)
        queue.abandoned.pop(token_of(self.task.ref), None)
        if self.task.parent is not None:
            state = await queue.rows.load(state_key(queue.name), AgentState)
            if state and state.holding:
                queue.rows.send(letter_named("suspect", queue.name))
        return await _accept(queue, self.task, by_letter=True)


async def waiting(queue: TaskQueue, offset: int, limit: int | None) -> list[Task[Encoded]]:
    await queue.require()
    slots = (slot for slot in queue.slots.values() if not queue.is_running(slot))
    page = list(islice(slots, offset, None if limit is None else offset + limit))
    # What is left out for running may not be synced yet.
    queue.rows.gate = queue.node.store.newest
    return [await _with_attempts(queue, task) for task in await queue.read_many(page)]


@operation("list_tasks", "read-only", tool=True, command="agent task list")
class ListTasks(ForQueue[list[Task[Encoded]]]):
    """List the tasks that wait in a queue, oldest first. Removes nothing."""

    queue: str
    offset: int = 0
    limit: int | None = None

    async def apply(self, queue: TaskQueue) -> list[Task[Encoded]]:
        return await waiting(queue, self.offset, self.limit)


@operation("list_finished_tasks", "read-only", internal=True)
class ListFinishedTasks(ForQueue[Part[Task[Encoded]]]):
    """Those whose results are still kept, newest first."""

    queue: str
    limit: int
    before: int | None = None

    async def apply(self, queue: TaskQueue) -> Part[Task[Encoded]]:
        kept, rest = await Retained(queue, "result").newest(self.before, self.limit)
        tasks = [records.load(each.value, Task[Encoded]) for each in kept]
        return Part(tasks, None if rest is None else str(rest))


@operation("get_task", "read-only", tool=True, command="agent task show")
class GetTask(ForTask[Task[Encoded]]):
    """Read a task, with its status and any result."""

    task_id: Ref

    async def apply(self, queue: TaskQueue) -> Task[Encoded]:
        return await _with_attempts(queue, await self.find(queue))


@operation("find_tasks", "read-only", internal=True)
class FindTasks(Operation[list[str]]):
    """The refs of the tasks whose assigners gave them ids that begin in one way."""

    start_of_id: str

    async def perform(self, system: JobContext) -> list[str]:
        found = await system.backend.scan(alias_prefix(self.start_of_id).removesuffix("/"))
        return [keys.unescape(key.rpartition("/")[2]) for key, _ in found]


@operation("wait_for_task", "read-only", tool=True)
class WaitForTask(ForTask[Task[Encoded] | None]):
    """Wait until a task has completed, failed or been cancelled. Null means the timeout passed."""

    task_id: Ref
    timeout: float | None = None

    async def apply(self, queue: TaskQueue) -> Task[Encoded] | Wait:
        token = token_of(self.task_id)
        if token in queue.slots:
            return Wait(token)
        return queue.abandoned.get(token) or await self.find(queue)
