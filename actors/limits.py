"""Limits on rate and concurrency that all agents and nodes share. Each is an actor."""

from dataclasses import dataclass
from typing import TypeVar

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.core.context import JobContext
from perdure.actors.core.machine import Machine, read_named, read_record
from perdure.actors.core.operation import Address, Forward, Operation, Wait, letter, operation, step
from perdure.persist import keys
from perdure.persist.errors import Invalid, NotFound

R = TypeVar("R")

LIMITS = "limits/"
_PLACE = Wait("place")


@dataclass(frozen=True)
class Limit:
    """At most `rate` of cost in any `per` seconds, and `concurrency` at once."""

    name: str
    rate: float | None = None
    per: float = 1
    concurrency: int | None = None


@dataclass
class Grant:
    at: float
    cost: float
    # While it has a place: whose that is, and when to ask, should the agent not give it back.
    agent: str | None = None
    ask_at: float = 0


class Limiter(Machine):
    table = "limit"

    async def load(self) -> None:
        self.limit = await self.rows.load(LIMITS + keys.escape(self.name), Limit)
        found = await self.rows.scan(self._key(""))
        grants = {key.rpartition("/")[2]: read_record(key, text, Grant) for key, text in found}
        # Those that count against the rate, oldest first, and those that have a place.
        self.recent = dict(sorted(grants.items(), key=lambda item: item[1].at))
        self.holders = {token: grant for token, grant in grants.items() if grant.agent is not None}
        self.spent = sum(grant.cost for grant in grants.values())

    def _key(self, token: str) -> str:
        return f"{self.prefix}grant/{keys.escape(token)}"

    def _store(self, token: str) -> None:
        if grant := self.recent.get(token) or self.holders.get(token):
            self.rows.save(self._key(token), grant)
        else:
            self.rows.delete(self._key(token))

    def expire(self, limit: Limit) -> None:
        now = self.node.now()
        while self.recent:
            token, grant = next(iter(self.recent.items()))
            if limit.rate is not None and grant.at + limit.per > now:
                break
            del self.recent[token]
            self.spent = self.spent - grant.cost if self.recent else 0
            self._store(token)

    def seconds_until_room(self, limit: Limit, cost: float) -> float:
        now = self.node.now()
        if limit.concurrency is not None and len(self.holders) >= limit.concurrency:
            for token, grant in self.holders.items():
                if grant.ask_at <= now:
                    grant.ask_at = now + self.node.limits.lease_time
                    self.rows.send(CheckPlace(grant.agent or "", self.name, token))
            return min(grant.ask_at for grant in self.holders.values()) - now
        excess = 0 if limit.rate is None else self.spent + cost - limit.rate * (1 + 1e-9)
        for grant in self.recent.values() if excess > 0 else ():
            if (excess := excess - grant.cost) <= 0:
                return max(grant.at + limit.per - now, 1e-4)
        return 0

    def grant(self, agent: str, token: str, cost: float) -> None:
        now = self.node.now()
        grant = Grant(now, cost, agent, now + self.node.limits.lease_time)
        self.recent[token] = self.holders[token] = grant
        self.spent += cost
        self._store(token)

    def leave(self, token: str, cost: float | None) -> None:
        if (grant := self.holders.pop(token, None)) is None:
            return
        grant.agent = None
        if cost is not None and token in self.recent:
            self.spent, grant.cost = self.spent + cost - grant.cost, cost
        self._store(token)
        self.rows.wake(_PLACE.topic)


class ForLimit(Operation[R]):
    name: str

    def owner(self) -> Address:
        return Limiter, self.name


@operation("set_limit", "member", tool=True, command="agent set-limit")
class SetLimit(ForLimit[None]):
    """Allow `rate` of cost in any `per` seconds, and `concurrency` at once, to all agents."""

    name: str
    rate: float | None = None
    per: float = 1
    concurrency: int | None = None

    async def apply(self, limiter: Limiter) -> None:
        if 0 in (self.rate, self.per, self.concurrency):
            raise Invalid("rate, per and concurrency must be above 0")
        limiter.limit = Limit(self.name, self.rate, self.per, self.concurrency)
        limiter.rows.save(LIMITS + keys.escape(self.name), limiter.limit)
        limiter.rows.wake(_PLACE.topic)


@operation("list_limits", "read-only", tool=True, command="agent limits")
class ListLimits(Operation[list[Limit]]):
    """List the shared limits."""

    async def perform(self, system: JobContext) -> list[Limit]:
        return [limit async for _, limit in read_named(system.backend, LIMITS, Limit)]


@operation("enter_limit", "member", internal=True)
class Enter(ForAgent[bool | None]):
    """The agent notes the place first, and so can free it however the attempt ends."""

    agent: str
    lease: str
    name: str
    token: str
    cost: float
    timeout: float | None = None

    async def apply(self, agent: Agent) -> Forward:
        _, held = agent.require_lease(self.lease)
        if held.places is None or self.token not in held.places:
            agent.edit()
            held.places = {**(held.places or {}), self.token: self.name}
        return Forward(_Acquire(self.name, self.agent, self.token, self.cost, self.timeout))


@step("enter_limit")
class _Acquire(ForLimit[bool | None]):
    queues_in = _PLACE

    name: str
    agent: str
    token: str
    cost: float
    timeout: float | None

    async def apply(self, limiter: Limiter) -> bool | Wait:
        if (limit := limiter.limit) is None:
            raise NotFound(f"there is no limit named {self.name!r}; see set_limit")
        if limit.rate is not None and self.cost > limit.rate:
            raise Invalid(
                f"a cost of {self.cost:g} never fits the rate of {self.name!r}, {limit.rate:g}"
            )
        if self.token not in limiter.holders:
            limiter.expire(limit)
            if seconds := limiter.seconds_until_room(limit, self.cost):
                return Wait(_PLACE.topic, retry_in=seconds)
            limiter.grant(self.agent, self.token, self.cost)
        return True


@operation("leave_limit", "member", internal=True)
class Leave(ForAgent[None]):
    agent: str
    name: str
    token: str
    cost: float | None = None

    async def apply(self, agent: Agent) -> None:
        if (held := agent.state.held) and held.places and self.token in held.places:
            agent.edit()
            del held.places[self.token]
        agent.rows.send(Vacate(self.name, self.token, self.cost))


@letter("check_place")
class CheckPlace(ForAgent[None]):
    """A place may be granted just after its turn has ended. No time limit could tell."""

    background = True

    agent: str
    name: str
    token: str

    async def apply(self, agent: Agent) -> None:
        if not ((held := agent.state.held) and held.places and self.token in held.places):
            agent.rows.send(Vacate(self.name, self.token))


@letter("vacate")
class Vacate(ForLimit[None]):
    name: str
    token: str
    cost: float | None = None

    async def apply(self, limiter: Limiter) -> None:
        limiter.leave(self.token, self.cost)
