"""The first half of a turn: leasing an agent's next input.

A claim for some kinds waits in the scheduler until an agent is reserved for it; one for a named
agent waits at that agent. The agent takes the oldest of its first message, its first due timer,
its first parked turn that is due, and the best task of its queues, for which the claim goes to that
queue and back.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

from perdure.actors.agents import memory, timers
from perdure.actors.agents.agent import CRASHED, REJOIN, TURN, Agent, ForAgent, no_such_agent
from perdure.actors.agents.state import TERMINATED, Held
from perdure.actors.core.mail import Call
from perdure.actors.core.operation import Forward, Operation, Refuse, Wait, operation, step
from perdure.actors.core.records import Message, Ref
from perdure.actors.core.retention import Retained
from perdure.actors.scheduling.backlog import Backlog
from perdure.actors.scheduling.context import SchedulingContext
from perdure.actors.scheduling.leases import NO_RULE, Lease, Rule
from perdure.actors.turns.claimed import Claimed, describe
from perdure.actors.turns.handover import Fetch
from perdure.actors.turns.release import attempts_of, give_up
from perdure.actors.waits import cancellation, parking
from perdure.actors.waits import parked as parked_turns
from perdure.actors.waits.records import WaitOutcome
from perdure.persist.errors import Conflict, Invalid
from perdure.persist.values.records import NULL, Encoded

# After this many, an input is suspected of causing the crashes.
_CRASHES_OF_A_SUSPECT = 2
_PREFETCH_BYTES_MAX = 64 * 1024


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
    # The parked turn that the worker keeps in memory, and alone waits for.
    rejoin: Ref | None = None

    def check(self) -> None:
        if (self.agent is None) != bool(self.kinds):
            raise Invalid("a claim names either an agent or some kinds")
        if (self.queue is not None or self.migration or self.rejoin) and self.agent is None:
            raise Invalid("a claim for one queue, one turn or a migration names an agent too")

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
        def grant(call: Call, lease: Lease) -> None:
            node.alarms.clear(call)
            call.op, call.on_abandon = Open(lease.agent, token, self, self.timeout), None

        kinds = tuple(self.kinds)
        node.scheduler.wait(kinds, call, (token, grant))
        node.hold(call, partial(node.scheduler.stop_waiting, kinds, call))


@step("claim")
class Open(ForAgent[Any]):
    agent: str
    token: str
    claim: Claim
    timeout: float | None

    async def apply(self, agent: Agent) -> Claimed | Forward | Wait | Refuse | None:
        lease, profile, claim = agent.lease, agent.profile, self.claim
        quarantine = agent.node.scheduler.quarantine
        if claim.rejoin is not None and not (lease and lease.token == self.token):
            return await self._rejoin(agent, claim.rejoin)
        if lease is not None and lease.token != self.token:
            return self._look_on(agent)
        if lease is not None and lease.started:
            return await describe(agent, *agent.require_lease(self.token))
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
            lease.rule = self._rule(profile.kind)
        if claim.migration:
            return await self._start(agent, lease, agent.state.held or _stand_in(agent))
        found = agent.state.held or await self._take_next(agent, lease)
        if isinstance(found, Forward):
            return found
        if found is not None and found.course is not None and found.course.is_doomed:
            await cancellation.end(agent, found.name)
            return Forward(claim)
        if found is not None and found.failures and _is_spent(found, attempts_of(agent)):
            await give_up(agent, found)
            return Forward(claim)
        if found is None or (found.crashes and not _admit(agent, lease, found)):
            agent.end_lease()
            return self._look_on(agent)
        return await self._start(agent, lease, found)

    async def _rejoin(self, agent: Agent, turn: str) -> Claimed | Wait | None:
        """It takes the turn from a worker that has only reserved the agent, and would replay it."""
        lease, profile, scheduler = agent.lease, agent.profile, agent.node.scheduler
        agent.rejoining = None
        if profile is None or profile.status == TERMINATED or scheduler.closed:
            return None
        if await parked_turns.load(agent, turn) is None:
            return None
        is_busy = agent.state.held or (lease and lease.backlog) or scheduler.quarantine.isolating
        if is_busy or await self._first_input(agent, None) != ("resume", turn):
            return Wait((REJOIN, turn))
        if lease is not None:
            scheduler.end(lease)
        lease = agent.lease or scheduler.reserve(self.token, agent.name, profile.kind)
        if lease.token != self.token:
            return Wait((REJOIN, turn))
        lease.rule = self._rule(profile.kind)
        parked = await parking.resume(agent, turn)
        return await self._start(agent, lease, parked.held, parked.outcome)

    def _rule(self, kind: str) -> Rule:
        return next((rule for rule in self.claim.rules if rule.kind == kind), NO_RULE)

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
        if state.waits is not None and (state.waits.holding or self._resume_since(agent) <= now):
            return self._resume_since(agent) <= now
        if only is None and (state.inbox_size or (state.next_timer or math.inf) <= now):
            return True
        promised = lease.backlog if lease else None
        return agent.node.scheduler.best_backlog(self._queues(agent), promised) is not None

    def _resume_since(self, agent: Agent) -> float:
        waits, only = agent.state.waits, self.claim.queue
        if waits is None or waits.next_due is None or waits.next_turn is None:
            return math.inf
        return waits.next_due if only is None or waits.next_turn.endswith(f"@{only}") else math.inf

    async def _first_input(self, agent: Agent, promised: Backlog | None) -> tuple[str, Any]:
        """Which sort has waited longest, with its turn, its message or its queue."""
        state, now, any_source = agent.state, agent.node.now(), self.claim.queue is None
        first: tuple[str, Any] = ("none", None)
        since = math.inf
        if state.waits is not None:
            if (due := self._resume_since(agent)) <= now:
                first, since = ("resume", state.waits.next_turn), due
            if state.waits.holding:
                return first
        if any_source and state.inbox_size:
            message = await agent.first_message()
            if message.sent_at < since:
                first, since = ("message", message), message.sent_at
        if any_source and state.next_timer and state.next_timer <= now and state.next_timer < since:
            first, since = ("timer", None), state.next_timer
        backlog = agent.node.scheduler.best_backlog(self._queues(agent), promised)
        if backlog is not None and backlog.guessed and since < math.inf:
            return "unknown", backlog
        return ("task", backlog) if backlog is not None and backlog.since < since else first

    async def _take_next(self, agent: Agent, lease: Lease) -> Held | Forward | None:
        state = agent.state
        # Mostly there is nothing for a message to be weighed against.
        if not (state.waits or state.next_timer or agent.node.scheduler.backlogs):
            message = await agent.first_message()
            return agent.hold("message", message.id, message, agent.pass_first_message())
        match await self._first_input(agent, lease.backlog):
            case "message", message:
                return agent.hold("message", message.id, message, agent.pass_first_message())
            case "task", backlog:
                agent.node.scheduler.promise(lease, backlog)
                return Forward(Fetch(backlog.queue, agent.name, self))
            case "unknown", backlog:
                return Forward(Fetch(backlog.queue, None, self))
            case "resume", turn if turn == agent.rejoining:
                # Its wait has ended at once. The worker that has it in memory goes first.
                agent.rejoining = None
                return Forward(self)
            case "resume", turn:
                return (await parking.resume(agent, turn)).held
            case "timer", _:
                return await timers.hold_first(agent)
        return None

    async def _start(
        self, agent: Agent, lease: Lease, held: Held, rejoined: WaitOutcome | None = None
    ) -> Claimed:
        node = agent.node
        lease.length_s = self.claim.lease_time or node.limits.lease_time
        claimed = await describe(agent, lease, held, rejoined)
        claimed.others_wait = node.scheduler.has_offers(claimed.kind)
        if self.claim.prefetch:
            for key in agent.hot_keys:
                text = await agent.rows.get(memory.memory_key(agent.prefix, key))
                if text is not None and len(text) <= _PREFETCH_BYTES_MAX:
                    claimed.prefetched[key] = Encoded(text)
            lease.prefetched = tuple(claimed.prefetched)
        agent.edit()
        held.holder = node.process
        if held.retry_at:
            held.retry_at = 0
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
