"""Totals over all agents and queues, from synced rows, with no actor woken."""

from collections import Counter
from dataclasses import dataclass

from perdure.actors import agent, dead_letters, task_queue
from perdure.actors.machine import read_named, read_record
from perdure.persist.backend import Backend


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


async def take_census(backend: Backend, process: str) -> tuple[Census, Depths]:
    depths, evicted, dropped = Depths(Counter(), Counter()), 0, 0
    async for name, state in read_named(backend, agent.STATES, agent.AgentState):
        evicted, dropped = evicted + state.evicted, dropped + state.dropped
        if waiting := state.inbox_size + state.holds_waiting("message", process):
            depths.messages[name] = waiting
        if state.held is not None and state.holds_waiting("task", process):
            depths.tasks[task_queue.queue_of(state.held.name) or name] += 1
    async for name, queue in read_named(backend, task_queue.STATES, task_queue.QueueState):
        evicted, dropped = evicted + queue.evicted, dropped + queue.dropped
        if queue.waiting:
            depths.tasks[name] += queue.waiting
    tally = await backend.get(dead_letters.TALLY_KEY) or b"{}"
    census = Census(
        agents=await backend.count(agent.PROFILES),
        messages_waiting=depths.messages.total(),
        tasks_waiting=depths.tasks.total(),
        dead_letters=read_record(dead_letters.TALLY_KEY, tally, dead_letters.Tally).count,
        evicted=evicted,
        dropped=dropped,
    )
    return census, depths
