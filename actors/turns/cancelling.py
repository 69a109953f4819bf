"""Taking tasks away. Once an agent has one, that agent decides between a cancel and a commit."""

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.core.operation import Forward, letter, operation, step
from perdure.actors.core.records import Ref, Task
from perdure.actors.queues import tasks
from perdure.actors.queues.task_queue import ForQueue, ForRef, TaskQueue, token_of
from perdure.persist.values.records import Encoded

_CANCELLED = "it was cancelled"


def _drop(agent: Agent, ref: str) -> bool:
    held = agent.state.held
    if held is None or (held.source, held.name) != ("task", ref):
        return False
    agent.let_go(held)
    return True


@operation("cancel", "member", tool=True, command="agent task cancel")
class Cancel(tasks.ForTask[bool]):
    """Cancel a task, running or not. Returns false if it had already completed or failed."""

    task_id: Ref

    async def apply(self, queue: TaskQueue) -> bool | Forward:
        task = await self.find(queue)
        if task.finished_at is not None:
            return task.status == "cancelled"
        if task.agent is not None:
            return Forward(_Revoke(task.agent, task.ref))
        await queue.discard(task, "cancelled", _CANCELLED)
        return True


@step("cancel", writes=True)
class _Revoke(ForAgent[bool]):
    agent: str
    ref: str

    async def apply(self, agent: Agent) -> Forward:
        if _drop(agent, self.ref):
            agent.rows.send(Cancelled(self.ref))
        # Whichever letter tells of the task's fate is ahead of this on the bus.
        return Forward(_Confirm(self.ref, agent.name))


@step("cancel", writes=True)
class _Confirm(ForRef[bool]):
    ref: str
    asked: str

    async def apply(self, queue: TaskQueue) -> Forward:
        slot = queue.slots.get(token_of(self.ref))
        if slot and slot.taker == self.asked:
            # It was handed back and out again meanwhile, or a letter about it is a dead one.
            await queue.discard(await queue.read(slot), "cancelled", _CANCELLED)
            queue.rows.send(Drop(self.asked, self.ref))
        return Forward(Cancel(self.ref))


@letter("cancelled")
class Cancelled(ForRef[None]):
    ref: str

    async def apply(self, queue: TaskQueue) -> None:
        if slot := queue.slots.get(token_of(self.ref)):
            await queue.discard(await queue.read(slot), "cancelled", _CANCELLED)


@letter("drop")
class Drop(ForAgent[None]):
    """For a task whose turn has not started, so that no commit can be ahead of this."""

    agent: str
    ref: str

    async def apply(self, agent: Agent) -> None:
        _drop(agent, self.ref)


@operation("take_tasks", "member", tool=True)
class TakeTasks(ForQueue[list[Task[Encoded]]]):
    """Remove and return the tasks that wait in a queue, oldest first. They count as cancelled."""

    queue: str
    limit: int | None = None
    idempotency_key: str | None = None

    async def apply(self, queue: TaskQueue) -> list[Task[Encoded]]:
        listed = await tasks.waiting(queue, 0, self.limit)
        # A worker may have come for one while they were read.
        taken = [task for task in listed if task.agent not in queue.node.leases.by_agent]
        for task in taken:
            await queue.discard(task, "cancelled", "it was taken out of its queue")
            if task.agent is not None:
                queue.rows.send(Drop(task.agent, task.ref))
        return taken
