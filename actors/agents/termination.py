"""Stopping an agent, for a while or for good."""

from dataclasses import replace

from perdure.actors.agents import inbox, outcomes
from perdure.actors.agents.agent import (
    TERMINATED,
    TURN,
    Agent,
    ForAgent,
    awaited_key,
    profile_key,
    state_key,
)
from perdure.actors.core.operation import letter, operation
from perdure.actors.core.retention import SPANS, span_prefix
from perdure.actors.queues import tasks
from perdure.actors.queues.membership import Enroll
from perdure.actors.queues.task_queue import ForQueue, TaskQueue, queue_of
from perdure.actors.topics import Enlist
from perdure.actors.turns import handover
from perdure.actors.turns.release import interrupt
from perdure.persist import keys


def _stop_working(agent: Agent, *, for_good: bool) -> None:
    """A shared queue gets its task back. One of the agent's own stays, with its saved results."""
    interrupt(agent)
    held = agent.state.held
    if held and held.source == "task" and (for_good or queue_of(held.name) != agent.name):
        handover.hand_back(agent, held.name, held.failures)
        agent.let_go(held)
    agent.rows.wake(TURN)


def _set_status(agent: Agent, status: str) -> None:
    agent.set_profile(replace(agent.require(), status=status))
    agent.edit().counters.status_changes += 1


@operation("terminate_agent", "member", command="agent terminate")
class TerminateAgent(ForAgent[None]):
    """Stop an agent from taking turns. It keeps its state, and its inputs wait."""

    agent: str

    async def apply(self, agent: Agent) -> None:
        if agent.require().status != TERMINATED:
            _set_status(agent, TERMINATED)
            _stop_working(agent, for_good=False)


@operation("resume_agent", "member", command="agent resume")
class ResumeAgent(ForAgent[None]):
    """Let a terminated agent take turns again."""

    agent: str

    async def apply(self, agent: Agent) -> None:
        if agent.require().status == TERMINATED:
            _set_status(agent, "idle")


@letter("disband")
class Disband(ForQueue[None]):
    """The agent of the queue's name is gone. If others are members, they take the tasks."""

    queue: str

    async def apply(self, queue: TaskQueue) -> None:
        await queue.look_for_agent()
        if not queue.has_members:
            for task in await queue.read_many(list(queue.slots.values())):
                await tasks.bury(queue, task, f"the agent {queue.name!r} was deleted")
            queue.start_over()


@operation("delete_agent", "member", tool=True, command="agent delete")
class DeleteAgent(ForAgent[None]):
    """Remove an agent and all its state. Its waiting messages and tasks become dead letters."""

    agent: str
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> None:
        profile, rows = agent.require(), agent.rows
        owned = await rows.scan(agent.prefix) + await rows.scan(SPANS + span_prefix(agent))
        _stop_working(agent, for_good=True)
        for message in await inbox.waiting(agent):
            outcomes.bury(agent, message, f"the agent {agent.name!r} was deleted")
        awaited = awaited_key(agent.prefix, "")
        for key in (profile_key(agent.name), state_key(agent.name), *dict(owned)):
            rows.delete(key)
            if key.startswith(awaited):
                rows.wake(keys.unescape(key.removeprefix(awaited)))
        rows.letters += [Enlist(topic, agent.name, False) for topic in profile.topics]
        rows.letters += [Enroll(queue, agent.name, None) for queue in profile.queues]
        rows.send(Disband(agent.name))
        rows.tell("agent", agent=agent.name, status="deleted")
        agent.start_over()
        agent.node.scheduler.withdraw(agent.name, profile.kind, exists=False)
        agent.node.announce_room()
