"""The outcomes of a turn's tasks and asks, which are kept for it while it is open."""

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.core.operation import letter
from perdure.actors.waits import parked as parking
from perdure.actors.waits.parked import Child, Parked, child_key
from perdure.actors.waits.records import Outcome


def is_decisive(parked: Parked, outcome: Outcome) -> bool:
    return parked.stops_at == ("success" if outcome.error is None else "failure")


@letter("answer")
class Answer(ForAgent[bool]):
    agent: str
    turn: str
    child: str
    outcome: Outcome
    finisher: str | None = None
    status: str = "completed"

    async def apply(self, agent: Agent) -> bool:
        """Returns False if no turn expects it."""
        child = await agent.rows.load(key := child_key(agent, self.turn, self.child), Child)
        if child is None or child.outcome is not None:
            return child is not None
        if child.is_orphan:
            agent.rows.delete(key)
            return True
        parked = await parking.load_waiting(agent, self.turn) if child.is_awaited else None
        # Again, since a timeout that was only noticed just now has changed it.
        child = await agent.rows.require(key, Child)
        child.outcome, child.finisher, child.status = self.outcome, self.finisher, self.status
        agent.rows.save(key, child)
        if parked is not None:
            parked.pending -= 1
            if not parked.pending or is_decisive(parked, self.outcome):
                await parking.end_wait(agent, parked, "ended", decisive=self.child)
            else:
                agent.rows.save(parking.parked_key(agent.name, self.turn), parked)
        return True
