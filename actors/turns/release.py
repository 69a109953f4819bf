"""Turns that end without a commit: retries with backoff, and dead letters."""

import logging
import random

from perdure.actors.agents import outcomes, timers
from perdure.actors.agents.agent import Agent, ForAgent, Held
from perdure.actors.core.meters import TurnOutcome
from perdure.actors.core.operation import operation
from perdure.actors.core.records import Message, Text
from perdure.actors.turns.handover import Finish

logger = logging.getLogger("perdure")

RETRY_DELAY_S_MAX = 60
_CONFLICTS_AT_ONCE = 3
_CONFLICTS_WORTH_A_WARNING = 20


def backoff_s(first_s: float, failures: int) -> float:
    """With jitter, so that turns which failed together do not all come back together."""
    delay_s = min(first_s * 2.0 ** min(failures - 1, 60), max(first_s, RETRY_DELAY_S_MAX))
    return delay_s * random.uniform(1, 1.2)


def record(agent: Agent, outcome: TurnOutcome) -> None:
    agent.node.meters.turns[outcome] += 1
    agent.rows.tell("turn", agent=agent.name, outcome=outcome)


def interrupt(agent: Agent) -> None:
    """End any lease, and keep the input for another attempt."""
    if (held := agent.state.held) and held.holder is not None:
        agent.edit()
        held.holder = None
        if held.superseded:
            agent.let_go(held)
    agent.end_lease()


def rerun(agent: Agent, held: Held, what: str) -> None:
    """After a conflict, which is not counted. One that keeps coming back must not spin."""
    held.conflicts += 1
    if held.conflicts > _CONFLICTS_AT_ONCE:
        delay_s = min(1, backoff_s(0.002, held.conflicts - _CONFLICTS_AT_ONCE))
        held.retry_at = agent.node.now() + delay_s
    if held.conflicts == _CONFLICTS_WORTH_A_WARNING:
        logger.warning(
            "a turn of %r keeps running again, since others change %s while it runs; "
            "a behavior should write through its turn",
            agent.name,
            what,
        )
    record(agent, "conflict")
    interrupt(agent)


async def give_up(agent: Agent, held: Held) -> None:
    reason, item = held.error or "", await agent.read_input(held)
    logger.error("%r gave up %s after %d attempts: %s", agent.name, item.id, held.failures, reason)
    if isinstance(item, Message):
        await outcomes.give_up(agent, item, reason, held.failures)
    else:
        agent.rows.send(Finish(held.name, held.failures, error=reason))
        agent.edit().counters.tasks_failed += 1
    if held.source == "timer":
        await timers.advance(agent, held)
    record(agent, "dead_letter")
    agent.let_go(held)


@operation("release", "member")
class Release(ForAgent[None]):
    """End a turn without its effects. With an `error`, that counts as a failed attempt."""

    agent: str
    lease: str
    error: Text | None = None

    async def apply(self, agent: Agent) -> None:
        lease, held, limits = agent.lease, agent.state.held, agent.node.limits
        if lease is None or lease.token != self.lease:
            return
        if lease.started and held is not None:
            if self.error is not None:
                agent.edit().last_active = agent.node.now()
                held.failures, held.error = held.failures + 1, self.error
                if held.failures >= limits.max_attempts:
                    await give_up(agent, held)
                    return
                held.retry_at = agent.node.now() + backoff_s(limits.retry_delay, held.failures)
            record(agent, "released" if self.error is None else "failed")
        interrupt(agent)
