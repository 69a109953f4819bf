"""Shared queues: agents join one, and compete for its tasks."""

from dataclasses import replace

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.core.operation import letter, operation
from perdure.actors.queues.task_queue import ForQueue, TaskQueue


@letter("enroll")
class Enroll(ForQueue[None]):
    """With no kind, the agent leaves."""

    queue: str
    agent: str
    kind: str | None

    async def apply(self, queue: TaskQueue) -> None:
        await queue.look_for_agent()
        if self.agent != queue.name:
            queue.set_member(self.agent, self.kind)


@operation("join", "member", tool=True)
class Join(ForAgent[None]):
    """Have an agent take tasks from a shared queue, which exists from then on."""

    agent: str
    queue: str

    async def apply(self, agent: Agent) -> None:
        profile = agent.require()
        if self.queue not in agent.queues:
            agent.set_profile(replace(profile, queues=(*profile.queues, self.queue)))
            agent.rows.send(Enroll(self.queue, agent.name, profile.kind))


@operation("leave", "member", tool=True)
class Leave(ForAgent[None]):
    """Have an agent take no more tasks from a shared queue."""

    agent: str
    queue: str

    async def apply(self, agent: Agent) -> None:
        profile = agent.require()
        if self.queue in profile.queues:
            others = tuple(queue for queue in profile.queues if queue != self.queue)
            agent.set_profile(replace(profile, queues=others))
            agent.rows.send(Enroll(self.queue, agent.name, None))
