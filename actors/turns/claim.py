"""The first half of a turn: leasing an agent's next input.

A claim for some kinds waits in the scheduler until an agent is reserved for it; one for a named
agent waits at that agent. The agent takes the oldest of its first message, its first due timer
and the best task of its queues, for which the claim goes to that queue and back.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

from perdure.actors.agents import memory, timers
from perdure.actors.agents.agent import (
    CRASHED,
    TERMINATED,
    TURN,
    Agent,
    ForAgent,
    Held,
    no_such_agent,
)
from perdure.actors.core.mail import Call
from perdure.actors.core.operation import Forward, Operation, Refuse, Wait, operation, step
from perdure.actors.core.records import Message, Source
from perdure.actors.core.retention import Retained
from perdure.actors.scheduling.context import SchedulingContext
from perdure.actors.scheduling.leases import NO_RULE, Lease, Rule
from perdure.actors.turns import steps
from perdure.actors.turns.handover import Fetch
from perdure.actors.turns.release import attempts_of, give_up
from perdure.persist.errors import Conflict, Invalid
from perdure.persist.values.records import NULL, Encoded

# After this many, an input is suspected of causing the crashes.
_CRASHES_OF_A_SUSPECT = 2
_PREFETCH_BYTES_MAX = 64 * 1024


@dataclass(kw_only=True)
class Claimed:
    """An input, and the lease under which to work on it."""

    lease: str
    lease_time: float
    time_limit: float
    agent: str
    kind: str
    state_version: int
    source: Source
    id: str
    body: Encoded
    sender: str | None
    metadata: Encoded
    attempt: int
    seed: str
    type: str = "task"
    in_reply_to: str | None = None
    topic: str | None = None
    timer: str | None = None
    trace: str | None = None
    # The saved steps' results, in the order saved, and what some of them have buffered.
    once: dict[str, Encoded] = field(default_factory=dict)
    effects: dict[str, list[Encoded]] = field(default_factory=dict)
    prefetched: dict[str, Encoded] = field(default_factory=dict)
    # Whether another agent of its kind was waiting for a worker.
    others_wait: bool = False


@operation("claim", "member")
class Claim(Operation[Claimed | None]):
    """Lease the next input of one `agent`, or of any agent of some `kinds`.

    Returns null if none comes within `timeout` seconds. `queue` limits an agent to that queue's
    tasks. A claim that names its own `lease` token can be repeated. One for a `migration`
    needs no input.
    """

    scheduled: ClassVar[bool] = True

    agent: str | None = None
    kinds: Sequence[str] = ()
    queue: str | None = None
    timeout: float | None = 0
    lease: str | None = None
    lease_time: float | None = None
    prefetch: bool = False
    rules: Sequence[Rule] = ()
    migration: bool = False

    def check(self) -> None:
        if (self.agent is None) != bool(self.kinds):
            raise Invalid("a claim names either an agent or some kinds")
        if (self.queue is not None or self.migration) and self.agent is None:
            raise Invalid("a claim for one queue, or for a migration, names an agent too")

    def arrive(self, node: SchedulingContext, call: Call) -> None:
        self.check()
        node.meters.claims += 1
        scheduler, token = node.scheduler, self.lease or node.new_token()
        call.undo = partial(node.leases.give_back, token)
        if scheduler.closed:
            node.hold(call, lambda: None)
        elif lease := node.leases.by_token.get(token):
            self._go_to(lease.agent, token, node, call)
        elif self.agent is not None:
            self._go_to(self.agent, token, node, call)
        elif lease := scheduler.find(self.kinds, self.rules, token):
            self._go_to(lease.agent, token, node, call)
        else:
            self._wait(token, node, call)

    def _go_to(self, agent: str, token: str, node: SchedulingContext, call: Call) -> None:
        call.op = Open(agent, token, self, self.timeout)
        node.deliver(call)

    def _wait(self, token: str, node: SchedulingContext, call: Call) -> None:
        def grant(lease: Lease) -> None:
            node.alarms.clear(call)
            self._go_to(lease.agent, token, node, call)

        kinds = tuple(self.kinds)
        node.scheduler.wait(kinds, call, (token, grant))
        node.hold(call, partial(node.scheduler.stop_waiting, kinds, call))


@step("claim")
class Open(ForAgent[Any]):
    agent: str
    token: str
    claim: Claim
    timeout: float | None

    async def apply(self, agent: Agent) -> Claimed | Forward | Wait | Refuse:
        lease, profile, claim = agent.lease, agent.profile, self.claim
        quarantine = agent.node.scheduler.quarantine
        if lease is not None and lease.token != self.token:
            return self._look_on(agent)
        if lease is not None and lease.started:
            return await _describe(agent, *agent.require_lease(self.token))
        if (
            profile is None
            or agent.node.scheduler.closed
            or (profile.status == TERMINATED and not claim.migration)
            or (claim.agent is None and profile.kind not in claim.kinds)
            or not (claim.migration or self._has_input(agent, lease))
            or (quarantine.isolating and not quarantine.lets_run(agent.name, profile.kind))
        ):
            if lease is not None:
                agent.end_lease()
            return self._look_on(agent)
        if claim.lease is not None and await Retained(agent, "commit").get(self.token):
            # Its commit would be taken for a repeat of the earlier one, and do nothing.
            agent.end_lease()
            return Refuse(Conflict(f"the lease {self.token!r} has had its turn; use a new token"))
        if lease is None:
            if self.token in agent.node.leases.by_token:
                raise Conflict(f"the lease {self.token!r} is in use for another agent")
            lease = agent.node.scheduler.reserve(self.token, agent.name, profile.kind)
        if claim.rules:
            lease.rule = next((rule for rule in claim.rules if rule.kind == profile.kind), NO_RULE)
        if claim.migration:
            return await self._start(agent, lease, agent.state.held or _stand_in(agent))
        found = agent.state.held or await self._take_next(agent, lease)
        if isinstance(found, Forward):
            return found
        if found is not None and found.failures and _is_spent(found, attempts_of(agent)):
            await give_up(agent, found)
            return Forward(claim)
        if found is None or (found.crashes and not _admit(agent, lease, found)):
            agent.end_lease()
            return self._look_on(agent)
        return await self._start(agent, lease, found)

    def _look_on(self, agent: Agent) -> Forward | Wait | Refuse:
        if self.claim.agent is None:
            return Forward(self.claim)
        if agent.profile is None:
            return Refuse(no_such_agent(agent.name))
        if agent.profile.status == TERMINATED and not self.claim.migration:
            return Refuse(Conflict(f"the agent {agent.name!r} is terminated"))
        agent.node.scheduler.watch(agent.name, agent.queues)
        return Wait(TURN, (self.claim.queue, self.claim.migration))

    def _queues(self, agent: Agent) -> Sequence[str]:
        only = self.claim.queue
        return agent.queues if only is None else [only] * (only in agent.queues)

    def _has_input(self, agent: Agent, lease: Lease | None) -> bool:
        state, now, only = agent.state, agent.node.now(), self.claim.queue
        if held := state.held:
            wanted = only is None or (held.source == "task" and held.name.endswith(f"@{only}"))
            return wanted and held.retry_at <= now
        if only is None and (state.inbox_size or (state.next_timer or math.inf) <= now):
            return True
        promised = lease.backlog if lease else None
        return agent.node.scheduler.best_backlog(self._queues(agent), promised) is not None

    async def _take_next(self, agent: Agent, lease: Lease) -> Held | Forward | None:
        state, scheduler, any_source = agent.state, agent.node.scheduler, self.claim.queue is None
        message = await agent.first_message() if any_source and state.inbox_size else None
        backlog = scheduler.best_backlog(self._queues(agent), lease.backlog)
        task_since = math.inf if backlog is None else backlog.since
        timer_due = state.next_timer if any_source and state.next_timer else math.inf
        timer_since = timer_due if timer_due <= agent.node.now() else math.inf
        if backlog is not None and backlog.guessed and (message or timer_since < math.inf):
            return Forward(Fetch(backlog.queue, None, self))
        if message is not None and message.sent_at <= min(task_since, timer_since):
            return agent.hold("message", message.id, message, agent.pass_first_message())
        if backlog is not None and task_since < timer_since:
            scheduler.promise(lease, backlog)
            return Forward(Fetch(backlog.queue, agent.name, self))
        return None if timer_since == math.inf else await timers.hold_first(agent)

    async def _start(self, agent: Agent, lease: Lease, held: Held) -> Claimed:
        node = agent.node
        lease.length_s = self.claim.lease_time or node.limits.lease_time
        claimed = await _describe(agent, lease, held)
        claimed.others_wait = node.scheduler.has_offers(claimed.kind)
        if self.claim.prefetch:
            for key in agent.hot_keys:
                text = await agent.rows.get(memory.memory_key(agent.prefix, key))
                if text is not None and len(text) <= _PREFETCH_BYTES_MAX:
                    claimed.prefetched[key] = Encoded(text)
            lease.prefetched = tuple(map(memory.key_mark, claimed.prefetched))
        agent.edit()
        held.holder, held.retry_at = node.process, 0
        if lease.backlog is not None:
            node.scheduler.promise(lease, None)
        node.leases.start(lease)
        return claimed


def _stand_in(agent: Agent) -> Held:
    """The input of a migration that has none. It goes when the lease does."""
    message = Message(id="migration", body=NULL, sent_at=agent.node.now(), metadata=NULL)
    held = agent.hold("message", message.id, message)
    held.superseded = True
    return held


def _is_spent(held: Held, attempts: int) -> bool:
    """A crash beside other turns may have been theirs, and so is never the last attempt."""
    return held.failures >= attempts and (held.error != CRASHED or held.isolated or attempts == 1)


def _admit(agent: Agent, lease: Lease, held: Held) -> bool:
    quarantine, beyond = agent.node.scheduler.quarantine, held.failures + 1 - attempts_of(agent)
    if beyond < 0 and held.crashes < _CRASHES_OF_A_SUSPECT:
        return True
    admitted = quarantine.admit(agent.name, lease.kind, None if beyond < 0 else beyond)
    held.isolated = admitted and quarantine.isolating
    return admitted


async def _describe(agent: Agent, lease: Lease, held: Held) -> Claimed:
    item, profile = await agent.read_input(held), agent.require()
    claimed = Claimed(
        lease=lease.token,
        lease_time=lease.length_s,
        time_limit=agent.node.limits.turn_timeout,
        agent=agent.name,
        kind=profile.kind,
        state_version=profile.state_version,
        source="task",
        id=item.id,
        body=item.body,
        sender=item.sender,
        metadata=item.metadata,
        attempt=held.failures + 1,
        seed=held.seed,
        trace=item.trace,
    )
    if isinstance(item, Message):
        claimed.source = "message" if item.timer is None else "timer"
        claimed.type, claimed.in_reply_to = item.type, item.in_reply_to
        claimed.topic, claimed.timer = item.topic, item.timer
    if held.stepped:
        saved = await steps.load(agent, lease, held)
        claimed.once = {identity: step.result for identity, step in saved.items()}
        claimed.effects = {
            identity: [*step.effects] for identity, step in saved.items() if step.effects
        }
    return claimed
