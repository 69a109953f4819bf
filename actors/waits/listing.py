"""What parked turns wait for."""

from perdure.actors.core.context import JobContext
from perdure.actors.core.machine import read_named
from perdure.actors.core.operation import Operation, operation
from perdure.actors.waits.parked import PARKED, Parked, parked_key, prefix_in
from perdure.actors.waits.records import ParkedTurn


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
