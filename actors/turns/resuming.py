"""Tells a new node's scheduler of the work that waited in the store."""

from perdure.actors.core.machine import read_named
from perdure.actors.queues.task_queue import members_prefix
from perdure.actors.scheduling import hints
from perdure.actors.scheduling.backlog import Backlog, Members
from perdure.actors.scheduling.context import SchedulingContext


async def read_calendar(node: SchedulingContext) -> None:
    scheduler = node.scheduler

    def remind(agent: str, hint: hints.AgentHint) -> None:
        if node.owns(agent):
            scheduler.remind(agent, hint, node.now())

    await scheduler.calendar.read_on(node, remind)
    scheduler.notify_idle()


async def resume(node: SchedulingContext) -> None:
    async for agent, hint in read_named(node.backend, hints.AGENTS, hints.AgentHint):
        if node.owns(agent):
            node.scheduler.remind(agent, hint, node.now())
    await read_calendar(node)
    async for queue, waiting in read_named(node.backend, hints.QUEUES, hints.QueueHint):
        if not node.owns(queue):
            continue
        # The first fetch loads the queue, which then reports how many there really are.
        backlog = Backlog(
            queue, Members(node.owns), waiting=1, priority=waiting.priority, guessed=True
        )
        if waiting.kind is not None:
            backlog.members.add(queue, waiting.kind)
        if waiting.joined:
            async for member, kind in read_named(node.backend, members_prefix(queue), str):
                backlog.members.add(member, kind)
        node.scheduler.update_backlog(backlog)
