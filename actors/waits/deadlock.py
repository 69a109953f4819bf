"""Finds the wait that leads back to an agent that holds for it.

A probe follows the waits from the turn that holds, across agents and nodes. If it comes to an input
that this very hold keeps from running, the wait for that input ends with `Deadlock`.
"""

from dataclasses import dataclass, replace

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.core.operation import letter
from perdure.actors.queues.task_queue import ForRef, TaskQueue, token_of
from perdure.actors.waits import parked as parking
from perdure.actors.waits.parked import Parked

# A ring that the holder is no part of has a probe of its own.
_HOPS_MAX = 64


@dataclass(frozen=True)
class Trail:
    holder: str
    holding: str
    # The last wait that was followed: its agent, its turn, and how many parts that had finished.
    waiter: str = ""
    turn: str = ""
    part: int = 0
    hops: int = 0


async def _follow(agent: Agent, parked: Parked | None, trail: Trail) -> None:
    if parked is None or parked.is_withdrawn or not parked.pending or trail.hops >= _HOPS_MAX:
        return
    # Any other child could still end it.
    if parked.wait.kind == "first" and parked.pending > 1:
        return
    turn = parked.wait.id
    trail = replace(trail, waiter=agent.name, turn=turn, part=parked.held.part, hops=trail.hops + 1)
    for child_id, child in (await parking.children_of(agent, turn)).items():
        if child.is_awaited and child.outcome is None:
            probe = (
                ProbeTask(child_id, trail) if child.is_task else Probe(child.to, child_id, trail)
            )
            agent.rows.send(probe)


@letter("suspect")
class Suspect(ForAgent[None]):
    background = True

    agent: str

    async def apply(self, agent: Agent) -> None:
        agent.is_suspected = False
        if holding := agent.state.holding:
            await _follow(agent, await parking.load(agent, holding), Trail(agent.name, holding))


@letter("probe_task")
class ProbeTask(ForRef[None]):
    ref: str
    trail: Trail

    async def apply(self, queue: TaskQueue) -> None:
        slot = queue.slots.get(token_of(self.ref))
        if slot and (slot.taker or not queue.is_shared):
            queue.rows.send(Probe(slot.taker or queue.name, self.ref, self.trail))


@letter("probe")
class Probe(ForAgent[None]):
    agent: str
    input: str
    trail: Trail

    async def apply(self, agent: Agent) -> None:
        holding, trail = agent.state.holding, self.trail
        if holding is not None and holding != self.input:
            if (agent.name, holding) == (trail.holder, trail.holding):
                agent.rows.send(Deadlocked(trail.waiter, trail.turn, trail.part, self.input))
                return
            await _follow(agent, await parking.load(agent, holding), trail)
        await _follow(agent, await parking.load(agent, self.input), trail)


@letter("deadlocked")
class Deadlocked(ForAgent[None]):
    agent: str
    turn: str
    part: int
    child: str

    async def apply(self, agent: Agent) -> None:
        parked = await parking.load_waiting(agent, self.turn)
        if parked is not None and parked.held.part == self.part:
            await parking.end_wait(agent, parked, "deadlock")
            # Its asker is told that it failed, so it must not run once the hold is over.
            if parked.wait.kind == "ask":
                parking.cancel_all(agent, [(parked.wait.target or "", self.child)])
