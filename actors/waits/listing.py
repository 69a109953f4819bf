"""What parked turns wait for."""

from dataclasses import dataclass

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.core.context import JobContext
from perdure.actors.core.machine import read_named, read_record
from perdure.actors.core.operation import Operation, operation
from perdure.actors.core.records import Message, Task
from perdure.actors.waits.approvals import OpenApproval
from perdure.actors.waits.parked import PARKED, Parked, approval_key, parked_key, prefix_in
from perdure.actors.waits.records import ParkedTurn
from perdure.persist.values.records import NULL, Encoded


@operation("list_waits", "read-only", tool=True, command="agent waits")
class ListWaits(Operation[list[ParkedTurn]]):
    """List what the parked turns of all agents, or of one, wait for.

    To read them in pages, pass the last one's agent and id as `after_agent` and `after`.
    """

    agent: str | None = None
    limit: int | None = None
    after_agent: str | None = None
    after: str = ""

    async def perform(self, system: JobContext) -> list[ParkedTurn]:
        prefix = PARKED if self.agent is None else prefix_in(PARKED, self.agent)
        after = None if self.after_agent is None else parked_key(self.after_agent, self.after)
        found = read_named(system.backend, prefix, Parked, after, self.limit)
        waits = [parked.wait async for _, parked in found]
        return waits if self.limit else sorted(waits, key=lambda wait: wait.since)


@dataclass(frozen=True)
class Pending:
    """A parked turn, with its input's body and the request of its approval."""

    wait: ParkedTurn
    body: Encoded
    request: Encoded = NULL


@operation("list_pending", "read-only", internal=True)
class ListPending(ForAgent[list[Pending]]):
    agent: str
    limit: int

    async def apply(self, agent: Agent) -> list[Pending]:
        rows = agent.rows
        if agent.state.waits is None:
            return []
        pending = []
        for key, text in await rows.scan(prefix_in(PARKED, agent.name), limit=self.limit):
            parked = read_record(key, text, Parked)
            wait, held = parked.wait, parked.held
            form = Task[Encoded] if held.source == "task" else Message[Encoded]
            item: Task[Encoded] | Message[Encoded] = await rows.require(held.row, form)
            asked = await rows.load(approval_key(agent.name, wait.target or ""), OpenApproval)
            pending.append(Pending(wait, item.body, asked.approval.request if asked else NULL))
        return sorted(pending, key=lambda each: each.wait.since)
