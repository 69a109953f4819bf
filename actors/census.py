"""Totals over all agents and queues, from synced rows, with no actor woken."""

from dataclasses import dataclass

from perdure.actors import agent, dead_letters, task_queue
from perdure.actors.machine import read_all, read_record
from perdure.persist.backend import Backend


@dataclass(frozen=True, kw_only=True)
class Census:
    agents: int
    messages_waiting: int
    tasks_waiting: int
    dead_letters: int
    evicted: int
    dropped: int


async def take_census(backend: Backend) -> Census:
    agents = await read_all(backend, agent.STATES, agent.AgentState)
    queues = await read_all(backend, task_queue.STATES, task_queue.QueueState)
    tally = await backend.get(dead_letters.TALLY_KEY) or b"{}"
    return Census(
        agents=await backend.count(agent.PROFILES),
        messages_waiting=sum(state.inbox_size for state in agents),
        tasks_waiting=sum(state.waiting for state in queues),
        dead_letters=read_record(dead_letters.TALLY_KEY, tally, dead_letters.Tally).count,
        evicted=sum(s.evicted for s in agents) + sum(s.evicted for s in queues),
        dropped=sum(s.dropped for s in agents) + sum(s.dropped for s in queues),
    )
