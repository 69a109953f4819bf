"""Taking tasks away. Once an agent has one, that agent decides between a cancel and a commit."""

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.agents.outcomes import CANCELLED
from perdure.actors.agents.retraction import Retract
from perdure.actors.core.operation import (
    Address,
    Continue,
    Forward,
    Operation,
    letter,
    operation,
    step,
)
from perdure.actors.core.records import Ref, Task
from perdure.actors.core.retention import Retained
from perdure.actors.queues import tasks
from perdure.actors.queues.task_queue import ForQueue, ForRef, TaskQueue, queue_of, token_of
from perdure.actors.waits import cancellation
from perdure.actors.waits.cancellation import Cancellation
from perdure.actors.waits.parked import cancel_all
from perdure.actors.waits.records import Outcome
from perdure.persist.values import records
from perdure.persist.values.records import Encoded


async def _revoke(agent: Agent, turn: str) -> Forward | None:
    """None if the turn is over at once, since it has begun nothing."""
    held = await cancellation.doom(agent, turn)
    if held is None or not (held.course and held.course.has_children):
        await cancellation.end(agent, turn)
        return None
    return Forward(_AfterCancellation(cancel_all(agent, [(agent.name, turn)]), turn, agent.name))


@step("cancel", writes=True)
class _AfterCancellation(Operation[bool]):
    """It waits behind the job, as all mail does."""

    name: str
    turn: str
    agent: str

    def owner(self) -> Address:
        return Cancellation, self.name

    async def apply(self, _: Cancellation) -> Forward | bool:
        return True if queue_of(self.turn) is None else Forward(_Confirm(self.turn, self.agent))


@operation("cancel_message", "member", tool=True)
class CancelMessage(ForAgent[bool]):
    """Cancel a message's turn, with all that it began. Returns false if it was already over."""

    agent: str
    message_id: str

    async def apply(self, agent: Agent) -> bool | Forward | Continue:
        agent.require()
        if await cancellation.doom(agent, self.message_id):
            return await _revoke(agent, self.message_id) or True
        text = await Retained(agent, "outcome").get(self.message_id)
        if text and records.load(text, Outcome).error == CANCELLED:
            return True
        return await Retract(agent.name, ids=[self.message_id]).apply(agent)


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
        await queue.discard(task, "cancelled", CANCELLED)
        return True


@step("cancel", writes=True)
class _Revoke(ForAgent[bool]):
    agent: str
    ref: str

    async def apply(self, agent: Agent) -> Forward:
        # Whichever letter tells of the task's fate is ahead of this on the bus.
        return await _revoke(agent, self.ref) or Forward(_Confirm(self.ref, agent.name))


@step("cancel", writes=True)
class _Confirm(ForRef[bool]):
    ref: str
    asked: str

    async def apply(self, queue: TaskQueue) -> Forward:
        slot = queue.slots.get(token_of(self.ref))
        if slot and slot.taker == self.asked:
            # It was handed back and out again meanwhile, or a letter about it is a dead one.
            await queue.discard(await queue.read(slot), "cancelled", CANCELLED)
            queue.rows.send(Drop(self.asked, self.ref))
        return Forward(Cancel(self.ref))


@letter("drop")
class Drop(ForAgent[None]):
    """For a task whose turn has not started, so that no commit can be ahead of this."""

    agent: str
    ref: str

    async def apply(self, agent: Agent) -> None:
        if held := cancellation.held_as(agent, self.ref):
            agent.let_go(held)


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
