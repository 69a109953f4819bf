"""What a turn that waits tells the queues of its own task, and of those that it waits for."""

from dataclasses import replace

from perdure.actors.core.operation import letter
from perdure.actors.queues.task_queue import ForRef, TaskQueue, token_of
from perdure.actors.waits.children import Answer
from perdure.actors.waits.records import Outcome


@letter("underway")
class Underway(ForRef[None]):
    """A part of the task's turn has committed, so no retry may start it from the top."""

    ref: str
    seed: str

    async def apply(self, queue: TaskQueue) -> None:
        if slot := queue.slots.get(token_of(self.ref)):
            slot.seed, slot.is_underway = self.seed, True
            queue.save_slot(slot)


@letter("watch")
class Watch(ForRef[None]):
    """Have a task's outcome sent to a turn, now or when it has one."""

    ref: str
    agent: str
    turn: str

    async def apply(self, queue: TaskQueue) -> None:
        if slot := queue.slots.get(token_of(self.ref)):
            task = await queue.read(slot)
            queue.amend(slot, replace(task, sender=self.agent, notify=True, parent=self.turn))
            return
        finished = await queue.read_finished(self.ref)
        outcome = Outcome(error="its result has expired, or its agent was deleted")
        if finished is not None:
            outcome = Outcome(finished.result, finished.error)
        queue.rows.send(Answer(self.agent, self.turn, self.ref, outcome))
