"""Turns that end without a commit: retries with backoff, and dead letters."""

import logging
import random
from dataclasses import field, replace
from typing import Any

from perdure.actors.agents import outcomes, timers
from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.agents.state import Held
from perdure.actors.core.meters import TurnOutcome
from perdure.actors.core.operation import operation, step
from perdure.actors.core.records import Message, Text
from perdure.actors.core.retention import Retained
from perdure.actors.core.steps import outcome_key
from perdure.actors.history import spending
from perdure.actors.history.records import Amounts
from perdure.actors.scheduling.leases import NO_RULE
from perdure.actors.turns.handover import Finish
from perdure.actors.waits import cancellation, parking
from perdure.actors.waits.records import Outcome
from perdure.persist.values.records import NULL

logger = logging.getLogger("perdure")

RETRY_DELAY_S_MAX = 60
_JITTER = 1.2
_CONFLICTS_AT_ONCE = 3
_CONFLICTS_WORTH_A_WARNING = 20
_CONFLICTS_MAX = 50


def backoff_s(first_s: float, failures: int, longest_s: float | None = None) -> float:
    """With jitter, so that turns which failed together do not all come back together."""
    delay_s = first_s * 2.0 ** min(failures - 1, 60)
    if longest_s is None:
        return min(delay_s, max(first_s, RETRY_DELAY_S_MAX)) * random.uniform(1, _JITTER)
    return min(delay_s, longest_s / _JITTER) * random.uniform(1, _JITTER)


def attempts_of(agent: Agent) -> int:
    return (agent.lease and agent.lease.rule.attempts) or agent.node.limits.max_attempts


def record(agent: Agent, outcome: TurnOutcome) -> None:
    agent.node.meters.turns[outcome] += 1
    agent.rows.tell("turn", agent=agent.name, outcome=outcome)


def interrupt(agent: Agent) -> None:
    """End any lease, and keep the input for another attempt."""
    if (held := agent.state.held) and held.holder is not None:
        agent.edit()
        held.holder = None
        agent.vacate(held)
        agent.retract(held)
        if held.superseded:
            agent.let_go(held)
    agent.end_lease()


async def rerun(agent: Agent, held: Held, stale: set[str], own_doing: set[str]) -> None:
    """After a conflict, which is not counted unless it keeps coming back."""
    held.conflicts += 1
    what = min(own_doing or stale)
    if own_doing and held.conflicts > 1:
        cure = "outside its turn, and so can never commit; write through the turn"
        await fail(agent, held, f"the behavior reads {what}, changes it {cure}", for_good=True)
        return
    if held.conflicts > _CONFLICTS_MAX:
        await fail(agent, held, f"{what} has changed during each of {held.conflicts} runs")
        return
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


async def rerun_with_stale(agent: Agent, held: Held, outdated: list[str]) -> None:
    """So that the write itself raises `Conflict`, where the behavior can handle it."""
    if held.course is not None:
        held.course.stale += tuple(outdated)
    await rerun(agent, held, set(outdated), set())


async def fail(
    agent: Agent, held: Held, error: str, *, for_good: bool = False, **more: Any
) -> None:
    state, rule = agent.edit(), agent.lease.rule if agent.lease else NO_RULE
    state.last_active, state.failing = agent.node.now(), state.failing + 1
    held.failures, held.error = held.failures + 1, error
    is_last = for_good or held.failures >= attempts_of(agent)
    await agent.record_attempt(held, {"outcome": "failed", "error": error, **more}, last=is_last)
    if is_last:
        await give_up(agent, held)
        return
    first_s = agent.node.limits.retry_delay if rule.delay is None else rule.delay
    held.retry_at = agent.node.now() + backoff_s(first_s, held.failures, rule.max_delay)
    record(agent, "failed")
    interrupt(agent)


async def give_up(agent: Agent, held: Held) -> None:
    reason, item = held.error or "", await agent.read_input(held)
    logger.error("%r gave up %s after %d attempts: %s", agent.name, item.id, held.failures, reason)
    await parking.close(agent, held)
    agent.retract(held)
    if isinstance(item, Message):
        await outcomes.give_up(agent, replace(item, seed=held.seed), reason, held.failures)
        was_cancelled = held.course is not None and held.course.is_cancelled
        if not (item.awaited or item.parent or item.timer or was_cancelled):
            await outcomes.keep(agent, item.id, Outcome(error=reason))
    else:
        agent.rows.send(Finish(held.name, held.failures, error=reason, seed=held.seed))
        agent.edit().counters.tasks_failed += 1
    if held.source == "timer":
        await timers.advance(agent, held)
    record(agent, "dead_letter")
    agent.pass_on(held)


@operation("release", "member")
class Release(ForAgent[None]):
    """End a turn without its effects. With an `error`, that counts as a failed attempt.

    `give_up` makes that the last. With no error, the input may be put off by `retry_after` seconds.
    """

    agent: str
    lease: str
    error: Text | None = None
    give_up: bool = False
    retry_after: float | None = None
    # Whether the turn's last wait is to be made again, once its dead letter is retried.
    wait_afresh: bool = False
    traceback: Text | None = None
    # What the attempt has spent in all, and what of that no step has recorded.
    spent: Amounts = field(default_factory=dict)
    unrecorded: Amounts = field(default_factory=dict)
    # Names the input and those that have led to it, for a turn that has lost its lease.
    lineage: str = ""

    @property
    def is_patient(self) -> bool:
        """If it were refused, its agent would stay leased to nobody."""
        return True

    async def apply(self, agent: Agent) -> None:
        lease, held = agent.lease, agent.state.held
        told = Retained(agent, "commit") if self.unrecorded else None
        if told and not (await told.get(f"spent {self.lease}") or await told.get(self.lease)):
            await spending.add(agent, self.lineage, self.unrecorded)
            if agent.profile is not None:
                await told.put(f"spent {self.lease}", NULL)
        if lease is None or lease.token != self.lease:
            return
        if held is not None and held.course is not None and held.course.is_doomed:
            await cancellation.end(agent, held.name)
        elif lease.started and held is not None:
            if self.wait_afresh and held.part:
                agent.rows.put(outcome_key(held.seed, held.part - 1), NULL)
            if self.error is not None:
                await fail(
                    agent,
                    held,
                    self.error,
                    for_good=self.give_up,
                    traceback=self.traceback,
                    spent=self.spent,
                )
                return
            if self.retry_after is not None:
                held.retry_at = agent.node.now() + self.retry_after
            record(agent, "released")
        interrupt(agent)


@step("claim", writes=True)
class EndIsolation(ForAgent[None]):
    """Stored before any other turn starts, so that a crash from then on blames nobody."""

    agent: str

    async def apply(self, agent: Agent) -> None:
        if held := agent.edit().held:
            held.isolated = False
        if agent.node.scheduler.quarantine.suspect == agent.name:
            agent.node.scheduler.quarantine.open_up()
