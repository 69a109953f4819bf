"""Removing the queue of an agent that was deleted, with its tasks, results and keys."""

from dataclasses import replace
from itertools import islice

from perdure.actors.core.machine import read_record
from perdure.actors.core.operation import Continue, letter
from perdure.actors.core.retention import SPANS, Place, span_prefix
from perdure.actors.core.steps import drop_steps
from perdure.actors.queues import tasks
from perdure.actors.queues.task_queue import ForQueue, TaskQueue
from perdure.persist.store import PAGE_BYTES, PAGE_ROWS


@letter("disband")
class Disband(ForQueue[None]):
    """If other agents have joined the queue, it is theirs and stays."""

    queue: str
    purge: bool = False
    after: str | None = None

    async def apply(self, queue: TaskQueue) -> Continue | None:
        await queue.look_for_agent()
        if queue.is_shared:
            return None
        if queue.slots:
            await self._give_up_some(queue)
            return Continue(self)
        rows = queue.rows
        queue.start_over()
        found, last = await rows.page(queue.prefix, SPANS + span_prefix(queue), after=self.after)
        for key, text in found:
            rows.delete(key)
            if key.startswith(queue.prefix + "result-order/"):
                companions = read_record(key, text, Place).keys
                rows.writes.update({row: None for row in companions if row.startswith("task-ids/")})
        return None if last is None else Continue(replace(self, after=last))

    async def _give_up_some(self, queue: TaskQueue) -> None:
        size, reason = 0, f"the agent {queue.name!r} was deleted"
        for slot in list(islice(queue.slots.values(), PAGE_ROWS)):
            queue.abandon(task := await queue.read(slot), reason)
            if self.purge:
                drop_steps(queue.rows, task.seed)
            else:
                queue.rows.send(tasks.burial(queue, task, reason))
            if (size := size + len(task.body) + len(task.metadata)) >= PAGE_BYTES:
                return
