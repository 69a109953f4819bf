"""Totals over all agents and queues, from synced rows, with no actor woken."""

from collections import Counter
from dataclasses import dataclass, field

from perdure.actors.agents import agent
from perdure.actors.agents.state import AgentState
from perdure.actors.core import dead_letters
from perdure.actors.core.machine import read_named, read_record
from perdure.actors.queues import task_queue
from perdure.persist.backend import Backend

_FAILURES_WORTH_A_WARNING = 3


@dataclass(frozen=True, kw_only=True)
class Census:
    agents: int
    messages_waiting: int
    tasks_waiting: int
    dead_letters: int
    evicted: int
    dropped: int


@dataclass(frozen=True)
class Depths:
    """How much waits, by the name of each inbox and task queue that is not empty."""

    messages: Counter[str]
    tasks: Counter[str]
    # The agents whose attempts keep failing, with how many have in a row.
    failing: Counter[str] = field(default_factory=Counter)

    def add_agent(self, name: str, state: AgentState, processes: set[str]) -> None:
        if state.failing >= _FAILURES_WORTH_A_WARNING:
            self.failing[name] = state.failing
        if waiting := state.inbox_size + state.holds_waiting("message", processes):
            self.messages[name] = waiting
        if state.held is not None and state.holds_waiting("task", processes):
            self.tasks[task_queue.queue_of(state.held.name) or name] += 1

    def add_queue(self, name: str, queue: task_queue.QueueState) -> None:
        if queue.waiting:
            self.tasks[name] += queue.waiting


async def count_dead_letters(backend: Backend) -> int:
    tally = await backend.get(dead_letters.TALLY_KEY) or b"{}"
    return read_record(dead_letters.TALLY_KEY, tally, dead_letters.Tally).count


async def take_census(backend: Backend, processes: set[str]) -> tuple[Census, Depths]:
    depths, evicted, dropped = Depths(Counter(), Counter()), 0, 0
    async for name, state in read_named(backend, agent.STATES, AgentState):
        evicted, dropped = evicted + state.evicted, dropped + state.dropped
        depths.add_agent(name, state, processes)
    async for name, queue in read_named(backend, task_queue.STATES, task_queue.QueueState):
        evicted, dropped = evicted + queue.evicted, dropped + queue.dropped
        depths.add_queue(name, queue)
    census = Census(
        agents=await backend.count(agent.PROFILES),
        messages_waiting=depths.messages.total(),
        tasks_waiting=depths.tasks.total(),
        dead_letters=await count_dead_letters(backend),
        evicted=evicted,
        dropped=dropped,
    )
    return census, depths
