"""An agent's named timers. One stays stored until the turn that it causes is over."""

from collections.abc import Iterable
from dataclasses import replace

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.agents.schedules import NewTimer, next_due
from perdure.actors.agents.state import Held
from perdure.actors.agents.timer_index import TimerIndex
from perdure.actors.core.machine import read_record
from perdure.actors.core.operation import operation
from perdure.actors.core.records import Message, Timer
from perdure.persist import keys
from perdure.persist.errors import QueueFull
from perdure.persist.values.records import NULL, Encoded


def _key(agent: Agent, name: str) -> str:
    return f"{agent.prefix}timer/{keys.escape(name)}"


async def _read_all(agent: Agent) -> list[Timer[Encoded]]:
    found = await agent.rows.scan(_key(agent, ""))
    return [read_record(key, text, Timer[Encoded]) for key, text in found]


async def _index(agent: Agent) -> TimerIndex:
    if agent.timers is None:
        index = TimerIndex()
        for timer in [] if agent.state.next_timer is None else await _read_all(agent):
            index.set(timer.name, timer.due)
        agent.timers = index
    return agent.timers


async def _store(agent: Agent, name: str, timer: Timer[Encoded] | None) -> None:
    index, state = await _index(agent), agent.edit()
    index.set(name, None if timer is None else timer.due)
    state.next_timer = index.first_due
    if timer is None:
        agent.rows.delete(_key(agent, name))
    else:
        agent.rows.save(_key(agent, name), timer)
    agent.rows.tell("timer", agent=agent.name, name=name)


async def require_room(agent: Agent, new: Iterable[str], cancelled: Iterable[str] = ()) -> None:
    index, cap = (await _index(agent)).by_name, agent.node.limits.queue_cap
    added = sum(name not in index for name in set(new)) - sum(n in index for n in set(cancelled))
    if added > 0 and len(index) + added > cap:
        raise QueueFull(f"the agent {agent.name!r} may have {cap:,} timers; cancel some")


async def change(agent: Agent, name: str, new: NewTimer | None) -> None:
    """Set a timer or cancel it. A firing that waits for another attempt goes with the old one."""
    held = agent.state.held
    firing = held if held and held.source == "timer" and held.name == name else None
    timer = None if new is None else new.build(agent.node.now())
    if new and timer and (new.keep or new.cron):
        old = await agent.rows.load(_key(agent, name), Timer[Encoded])
        is_same = old and (old.every, old.cron, old.zone) == (new.every, new.cron, new.zone)
        # One that fires only once has no next time while its turn runs.
        if old and is_same and (old.every or old.cron or not (firing and firing.holder)):
            await _store(agent, name, replace(old, body=new.body))
            return
    if firing is not None:
        firing.superseded = True
        if firing.holder is None:
            agent.let_go(firing)
    await _store(agent, name, timer)


async def hold_first(agent: Agent) -> Held:
    index = await _index(agent)
    timer = await agent.rows.require(_key(agent, index.first_name), Timer[Encoded])
    firing = Message(
        id=agent.node.new_id("timer"),
        body=timer.body,
        type="timer",
        timer=timer.name,
        sent_at=timer.due,
        metadata=NULL,
    )
    return agent.hold("timer", timer.name, firing)


async def advance(agent: Agent, held: Held) -> None:
    """After a firing."""
    if not held.superseded:
        timer = await agent.rows.require(_key(agent, held.name), Timer[Encoded])
        due = next_due(timer, agent.node.now())
        await _store(agent, held.name, None if due is None else replace(timer, due=due))


@operation("set_timer", "member")
class SetTimer(ForAgent[None]):
    """Give an agent a turn after `delay` seconds or `at` a Unix time, and then `every` so many.

    Or give it one by a `cron` line, in a time `zone`. It replaces a namesake, which keeps its next
    time if it has the same line and zone, or with `keep` the same period.
    """

    agent: str
    name: str
    body: Encoded
    delay: float | None = None
    every: float | None = None
    idempotency_key: str | None = None
    keep: bool = False
    at: float | None = None
    cron: str | None = None
    zone: str | None = None

    async def apply(self, agent: Agent) -> None:
        agent.require()
        await require_room(agent, [self.name])
        timer = NewTimer(
            self.name, self.body, self.delay, self.every, self.keep, self.at, self.cron, self.zone
        )
        await change(agent, self.name, timer)


@operation("cancel_timer", "member")
class CancelTimer(ForAgent[None]):
    """Remove a timer, if it is there."""

    agent: str
    name: str
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> None:
        agent.require()
        await change(agent, self.name, None)


@operation("list_timers", "read-only", command="agent timers")
class ListTimers(ForAgent[list[Timer[Encoded]]]):
    """List an agent's timers, the next to fire first."""

    agent: str
    offset: int = 0
    limit: int | None = None

    async def apply(self, agent: Agent) -> list[Timer[Encoded]]:
        agent.require()
        if self.limit is None:
            return sorted(await _read_all(agent), key=lambda timer: timer.due)[self.offset :]
        index = (await _index(agent)).by_name
        names = sorted(index, key=lambda name: (index[name], name))[self.offset :][: self.limit]
        return [await agent.rows.require(_key(agent, name), Timer[Encoded]) for name in names]
