"""What a turn says of its input, and what it reads."""

import datetime as dt
from collections.abc import Sequence
from random import Random
from typing import Any

from perdure.actors.agents import lifecycle, logs, memory
from perdure.actors.core.checks import check_fields, check_name
from perdure.actors.core.records import AgentInfo, Skill, Source
from perdure.actors.history import spending
from perdure.actors.history.records import Amounts
from perdure.actors.registry.skills import ListSkills, skills_of
from perdure.actors.search.matches import MATCHES, Match, Matches, Search, SearchInTurn
from perdure.actors.turns.claimed import Claimed
from perdure.api.turns.attempt import Attempt
from perdure.api.turns.seen import ALL_MEMORY, EVOLUTION, RECALL
from perdure.api.turns.steps import derive
from perdure.persist.errors import Invalid
from perdure.persist.values.codec import decode
from perdure.persist.values.records import Encoded
from perdure.values import decoded

_UNREAD: Any = object()


class TurnReads:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._body = _UNREAD

    @property
    def _claimed(self) -> Claimed:
        return self._attempt.claimed

    def __repr__(self) -> str:
        return f"<perdure.Turn of {self.agent_name!r}: {self.id}, attempt {self._claimed.attempt}>"

    @property
    def agent_name(self) -> str:
        return self._claimed.agent

    @property
    def id(self) -> str:
        """The id of the message, task or timer firing. It is the same on every attempt."""
        return self._claimed.id

    @property
    def attempt(self) -> int:
        """Counts from 1 in each part. Failures and crashes raise it, and nothing else does."""
        then = self._attempt.replay("attempt", int)
        return int(then[0] if then else self._attempt.note("attempt", self._claimed.attempt))

    @property
    def source(self) -> Source:
        return self._claimed.source

    @property
    def sender(self) -> str | None:
        return self._claimed.sender

    @property
    def in_reply_to(self) -> str | None:
        return self._claimed.in_reply_to

    @property
    def type(self) -> str:
        """A message's type, or else "task" or "timer"."""
        return self._claimed.type

    @property
    def topic(self) -> str | None:
        return self._claimed.topic

    @property
    def timer(self) -> str | None:
        """The name of the timer that fired."""
        return self._claimed.timer

    @property
    def metadata(self) -> Any:
        return decode(self._claimed.metadata)

    @property
    def body(self) -> Any:
        if self._body is _UNREAD:
            self._body = decode(self._claimed.body)
        return self._body

    @property
    def deps(self) -> Any:
        """What the program gave as `deps=`, such as its clients and pools."""
        return self._attempt.deps

    @property
    def step_key(self) -> str:
        """Inside a step: an idempotency key for outside services, the same on every attempt."""
        if (run := self._attempt.steps.current) is None:
            raise Invalid("step_key is for use inside the function of a `once`")
        return derive(self._claimed.seed, run.identity)

    def body_as(self, as_type: Any) -> Any:
        return decode(self._claimed.body, as_type, what="the body")

    @property
    def version(self) -> int:
        """The `Behavior.version` under which the turn began."""
        return self._attempt.version

    @property
    def replaying(self) -> bool:
        """Whether this is a finished part, which runs again only to get to where the turn was."""
        return self._attempt.is_replaying

    @property
    def random(self) -> Random:
        """Gives the same numbers whenever the code runs again. Each step has its own."""
        attempt = self._attempt
        holder = attempt.steps.current or attempt
        holder.random = holder.random or Random(attempt.seed_for("random"))
        return holder.random

    def now(self) -> dt.datetime:
        """When this part of the turn began, in UTC. It is the same whenever the code runs again."""
        attempt = self._attempt
        then = attempt.replay("now", float)
        began = then[0] if then else attempt.note("now", attempt.claimed.began)
        return dt.datetime.fromtimestamp(began, dt.UTC)

    async def recall(self, key: str, default: Any = None, *, as_type: Any = None) -> Any:
        check_name(key, "key")
        attempt, asked = self._attempt, RECALL + key
        if attempt.past is not None and (then := await attempt.reread(asked, list[Encoded])):
            found = then[0]
        else:
            written = attempt.buffer.memory
            text = written[key] if key in written else await attempt.stored_key(key)
            found = attempt.note(asked, () if text is None else (text,))
        return decode(found[0], as_type, what=f"the key {key!r}") if found else default

    async def memory(self) -> dict[str, Any]:
        """All of it. The turn then runs again if anyone else changes any key meanwhile."""
        attempt = self._attempt

        async def fetch() -> dict[str, Encoded]:
            read = memory.ReadMemory(self.agent_name, lease=self._claimed.lease)
            found = await attempt.link.call(read)
            if not attempt.is_replaying:
                attempt.whole_reads[ALL_MEMORY] = found
            merged = {**found, **attempt.buffer.memory}
            return {key: text for key, text in merged.items() if text is not None}

        texts = await attempt.read(ALL_MEMORY, dict[str, Encoded], fetch)
        return {key: decode(text) for key, text in texts.items()}

    async def log(
        self, name: str, *, last: int | None = None, after: int | None = None, as_type: Any = None
    ) -> list[Any]:
        attempt = self._attempt

        async def fetch() -> list[Encoded]:
            read = logs.ReadExcerpt(self.agent_name, name, last, self._claimed.lease, after=after)
            found, buffer = await attempt.link.call(read), attempt.buffer
            new = [entry.value for entry in buffer.entries if entry.log == name]
            entries = (
                found.entries + new[0 if after is None else max(0, after + 1 - found.length) :]
            )
            count = min(n for n in (last, buffer.kept.get(name), len(entries)) if n is not None)
            return entries[len(entries) - count :]

        texts = await attempt.read(f"log {name!r} {last} {after}", list[Encoded], fetch)
        return [decode(text, as_type, what=f"an entry of {name!r}") for text in texts]

    async def search(
        self,
        query: str,
        *,
        limit: int = MATCHES,
        logs: Sequence[str] | None = None,
        memory: bool | None = None,
    ) -> list[Match]:
        """Like `Agent.search`. The turn then runs again if anyone else changes what it searched."""
        attempt = self._attempt
        check_fields(search := Search(self.agent_name, query, limit, logs, memory))

        async def fetch() -> Matches:
            lease, unsaved = self._claimed.lease, attempt.buffer.unsaved()
            return await attempt.link.call(SearchInTurn(self.agent_name, lease, search, unsaved))

        return [*map(decoded, await attempt.read(search, Matches, fetch))]

    async def evolution(self, *, as_type: Any = None) -> Any:
        attempt = self._attempt

        async def fetch() -> Encoded:
            if new := attempt.buffer.evolution:
                return new.data
            text = await attempt.link.call(
                memory.ReadEvolution(self.agent_name, self._claimed.lease)
            )
            if not attempt.is_replaying:
                attempt.whole_reads[EVOLUTION] = text
            return text

        text = await attempt.read(EVOLUTION, Encoded, fetch)
        return decode(text, as_type, what="the evolution data")

    async def info(self) -> AgentInfo:
        info: AgentInfo = decoded(await self._attempt.call(lifecycle.GetAgent(self.agent_name)))
        return info

    async def spent(self) -> dict[str, float]:
        """What its agent has spent so far, this attempt included."""
        attempt = self._attempt

        async def fetch() -> Amounts:
            stored = await attempt.link.call(spending.SpentBy(self.agent_name))
            return spending.total(stored, *(attempt.tab.unrecorded.values() if attempt.tab else ()))

        return spending.total(await attempt.read("spent", Amounts, fetch))

    async def skills(self) -> list[Skill]:
        """The agent's own skills, as they are defined now."""
        return skills_of((await self.info()).skills, await self._attempt.call(ListSkills()))
