"""How a task moves between its queue and an agent: by letters, so that a lease has one owner."""

from typing import Any, ClassVar

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.agents.state import TERMINATED, Held
from perdure.actors.core.operation import Forward, Operation, letter, step
from perdure.actors.core.records import Task
from perdure.actors.core.steps import drop_steps
from perdure.actors.queues import tasks
from perdure.actors.queues.task_queue import ForQueue, ForRef, TaskQueue, queue_of, token_of
from perdure.persist.values.records import NULL, Encoded


@step("claim")
class Fetch(ForQueue[Any]):
    """Hand the queue's next task to an agent, if one is left, and go on with the claim."""

    queue: str
    # With none, the queue only reports how long its first task has waited.
    agent: str | None
    then: Operation[Any]

    async def apply(self, queue: TaskQueue) -> Forward:
        await hand_over(queue, self.agent)
        return Forward(self.then)


async def hand_over(queue: TaskQueue, agent: str | None) -> bool:
    await queue.look_for_agent()
    if agent is None or (slot := queue.next_waiting()) is None:
        return False
    queue.rows.send(Hand(agent, await queue.read(slot)))
    queue.set_taker(slot, agent)
    return True


@letter("hand")
class Hand(ForAgent[None]):
    # The claim that has caused it follows it to the agent anyway.
    background: ClassVar[bool] = True

    agent: str
    task: Task[Encoded]

    async def apply(self, agent: Agent) -> None:
        if (
            agent.profile is None
            or agent.profile.status == TERMINATED
            or agent.state.held
            or agent.state.holding
        ):
            agent.rows.send(HandBack(self.task.ref, self.task.attempts))
            return
        agent.hold("task", self.task.ref, self.task).failures = self.task.attempts
        # Its own queue counts the tasks that it is given.
        agent.edit().counters.tasks_assigned += self.task.queue != agent.name


def hand_back(agent: Agent, held: Held) -> None:
    agent.rows.send(HandBack(held.name, held.failures, held.seed))
    agent.edit().counters.tasks_assigned -= queue_of(held.name) != agent.name
    agent.pass_on(held)


@letter("hand_back")
class HandBack(ForRef[None]):
    ref: str
    attempts: int
    seed: str | None = None

    async def apply(self, queue: TaskQueue) -> None:
        if slot := queue.slots.get(token_of(self.ref)):
            slot.attempts, slot.seed = self.attempts, self.seed or slot.seed
            queue.set_taker(slot, None)
        else:
            drop_steps(queue.rows, self.seed)


@letter("finish")
class Finish(ForRef[None]):
    """With an error, the task has failed for good."""

    ref: str
    attempts: int
    result: Encoded = NULL
    error: str | None = None
    seed: str | None = None

    async def apply(self, queue: TaskQueue) -> None:
        if slot := queue.slots.get(token_of(self.ref)):
            slot.attempts, slot.seed = self.attempts, self.seed or slot.seed
            task = await queue.read(slot)
            if self.error is None:
                await queue.finish(task, "completed", result=self.result)
            else:
                await tasks.bury(queue, task, self.error)
        else:
            drop_steps(queue.rows, self.seed)
