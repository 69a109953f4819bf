"""Looking at agents, and changing their profiles."""

from collections.abc import Sequence
from dataclasses import replace

from perdure.actors.agents.agent import PROFILES, Agent, ForAgent, profile_key
from perdure.actors.core.context import JobContext
from perdure.actors.core.machine import read_named
from perdure.actors.core.operation import Operation, operation
from perdure.actors.core.records import AgentInfo, Profile, Text
from perdure.actors.queues import task_queue
from perdure.actors.queues.task_queue import QueueState
from perdure.persist.values.records import Encoded


@operation("update_agent", "member", tool=True)
class UpdateAgent(ForAgent[Profile[Encoded]]):
    """Change an agent's skills, role or label. What is left out stays."""

    agent: str
    skills: Sequence[str] | None = None
    role: Text | None = None
    label: str | None = None
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> Profile[Encoded]:
        old = agent.require()
        new = replace(
            old,
            skills=old.skills if self.skills is None else tuple(self.skills),
            role=old.role if self.role is None else self.role,
            label=old.label if self.label is None else self.label,
        )
        agent.set_profile(new)
        return new


@operation("get_agent", "read-only", tool=True, command="agent show")
class GetAgent(ForAgent[AgentInfo[Encoded]]):
    """Read an agent's profile and counters, and how much waits for it."""

    agent: str

    async def apply(self, agent: Agent) -> AgentInfo[Encoded]:
        profile, state = agent.require(), agent.state
        queue = await agent.rows.peek(task_queue.state_key(agent.name), QueueState) or QueueState()
        assigned = state.counters.tasks_assigned + queue.assigned
        processes, working = agent.node.processes, agent.node.leases.is_working(agent.name)
        return AgentInfo(
            **vars(replace(profile, status="active") if working else profile),
            last_active=state.last_active or profile.created_at,
            messages_waiting=state.inbox_size + state.holds_waiting("message", processes),
            tasks_waiting=queue.waiting + state.holds_waiting("task", processes),
            evicted=state.evicted + queue.evicted,
            dropped=state.dropped + queue.dropped,
            counters=replace(state.counters, tasks_assigned=assigned),
        )


@operation("list_agents", "read-only", tool=True, command="agent list")
class ListAgents(Operation[list[Profile[Encoded]]]):
    """List the agents. To read them in pages, pass the last name seen as `after`."""

    after: str | None = None
    limit: int | None = None

    async def perform(self, system: JobContext) -> list[Profile[Encoded]]:
        after = None if self.after is None else profile_key(self.after)
        found = read_named(system.backend, PROFILES, Profile[Encoded], after, self.limit)
        return [profile async for _, profile in found]
