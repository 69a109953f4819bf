"""Signals: named values that an agent keeps until one of its turns waits for them."""

from dataclasses import dataclass, replace
from typing import ClassVar

from perdure.actors.agents.agent import Agent, ForAgent, no_such_agent
from perdure.actors.core import caps
from perdure.actors.core.bus import letter_text
from perdure.actors.core.dead_letters import bury_letter
from perdure.actors.core.lines import Line
from perdure.actors.core.machine import ROOM
from perdure.actors.core.operation import Address, Operation, Wait, letter, operation
from perdure.actors.waits import parked as parking
from perdure.actors.waits.parked import Parked
from perdure.persist import keys
from perdure.persist.values.records import NULL, Encoded

_WHAT = "line of signals"
_EXPIRED_AT_ONCE = 16


@dataclass(frozen=True)
class Kept:
    name: str
    value: Encoded
    expires_at: float | None

    def has_expired(self, agent: Agent) -> bool:
        return self.expires_at is not None and self.expires_at <= agent.node.now()


def _all(agent: Agent) -> Line[Kept]:
    return Line(agent.rows, agent.prefix + "signals/", Kept)


def _named(agent: Agent, name: str) -> Line[int]:
    """Their numbers among all."""
    return Line(agent.rows, f"{agent.prefix}signals-named/{keys.escape(name)}/", int)


async def _take_first(agent: Agent, name: str) -> Kept | None:
    if (first := await _named(agent, name).first()) is None:
        return None
    kept = await _all(agent).get(first[1])
    await _named(agent, name).remove(first[0])
    await _all(agent).remove(first[1])
    agent.rows.wake(ROOM)
    return kept


async def wait_for(agent: Agent, parked: Parked) -> None:
    name = parked.wait.target or ""
    while kept := await _take_first(agent, name):
        if not kept.has_expired(agent):
            await parking.end_wait(agent, parked, "ended", kept.value)
            return
    parked.place = await parking.signal_waiters(agent, name).push(parked.wait.id)
    agent.rows.save(parking.parked_key(agent.name, parked.wait.id), parked)


async def _accept(agent: Agent, signal: Kept, *, by_letter: bool) -> Wait | None:
    waiters = parking.signal_waiters(agent, signal.name)
    while agent.state.waits and (first := await waiters.first()):
        if parked := await parking.load_waiting(agent, first[1]):
            await parking.end_wait(agent, parked, "ended", signal.value)
            return None
        if await waiters.first() == first:
            await waiters.remove(first[0])
    line = _all(agent)
    for _ in range(_EXPIRED_AT_ONCE):
        if not ((oldest := await line.first()) and oldest[1].has_expired(agent)):
            break
        await _take_first(agent, oldest[1].name)
    if (await line.ends()).count >= agent.node.limits.queue_cap and (oldest := await line.first()):
        verdict = await caps.overflow(agent, _WHAT, by_letter=by_letter)
        if verdict == "wait":
            return Wait(ROOM, "signal")
        if verdict == "bury":
            _bury(agent, signal, f"rejected: {caps.reason(agent, _WHAT)}")
            return None
        await _take_first(agent, oldest[1].name)
        if verdict == "evict":
            _bury(agent, oldest[1], f"evicted: {caps.reason(agent, _WHAT)}")
    await _named(agent, signal.name).push(await line.push(signal))
    agent.rows.tell("signal", agent=agent.name, name=signal.name)
    return None


def _bury(agent: Agent, signal: Kept, reason: str) -> None:
    text = letter_text(SignalByTurn(agent.name, signal.name, signal.value, signal.expires_at))
    burial = bury_letter(agent.node.new_id("signal"), text, reason, agent.node.now())
    agent.rows.send(replace(burial, to=agent.name))


@operation("signal", "member", tool=True, command="agent signal")
class Signal(Operation[None]):
    """Give a value to an agent's turn that waits for a signal of this name, now or later.

    It is kept for `expires` seconds, or until the Unix time `expires_at`, or else for good.
    """

    by_bus: ClassVar[bool] = True

    to: str
    name: str
    value: Encoded = NULL
    expires: float | None = None
    expires_at: float | None = None
    idempotency_key: str | None = None

    def owner(self) -> Address:
        return Agent, self.to

    async def apply(self, agent: Agent) -> None:
        agent.require()
        ends = self.expires_at if self.expires is None else agent.node.now() + self.expires
        await _accept(agent, Kept(self.name, self.value, ends), by_letter=False)


@letter("signal_by_turn")
class SignalByTurn(ForAgent[None]):
    agent: str
    name: str
    value: Encoded = NULL
    expires_at: float | None = None

    async def apply(self, agent: Agent) -> Wait | None:
        signal = Kept(self.name, self.value, self.expires_at)
        if agent.profile is None:
            _bury(agent, signal, str(no_such_agent(agent.name)))
            return None
        return await _accept(agent, signal, by_letter=True)
