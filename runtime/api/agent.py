"""The handle of one agent."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from perdure.actors import topics
from perdure.actors.agents import inbox, lifecycle, logs, memory, termination, timers
from perdure.actors.core.records import AgentInfo, Message, Task, Timer
from perdure.actors.history import erasing, reading, rewinding, spending
from perdure.actors.history.records import HistoryEntry
from perdure.actors.queues import membership, tasks
from perdure.actors.search.matches import MATCHES, Match, Search
from perdure.actors.waits.listing import ListWaits
from perdure.actors.waits.records import ParkedTurn
from perdure.api.history import decoded_entry
from perdure.api.times import Duration, seconds, unix_time, zone_name
from perdure.api.turns.leasing import local_claim
from perdure.api.turns.places import current_seat
from perdure.api.turns.taking import take_turn
from perdure.api.turns.turn import Turn
from perdure.links.link import Link
from perdure.persist.values.codec import decode, encode
from perdure.values import decoded


class Agent:
    """Get one from `Runtime.spawn` or `Runtime.agent`. A write returns once it is synced."""

    def __init__(self, link: Link, name: str, deps: Any = None) -> None:
        self._link = link
        self._deps = deps
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"<perdure.Agent {self._name!r}>"

    def _wrote(self, *marks: str) -> None:
        if (seat := current_seat.get()) and seat.turn.agent_name == self._name:
            seat.turn._attempt.own_writes += marks

    async def info(self) -> AgentInfo:
        """Its profile and counters, and how much waits for it."""
        info: AgentInfo = decoded(await self._link.call(lifecycle.GetAgent(self._name)))
        return info

    async def update(
        self,
        *,
        skills: Sequence[str] | None = None,
        role: str | None = None,
        label: str | None = None,
    ) -> None:
        await self._link.call(lifecycle.UpdateAgent(self._name, skills, role, label))

    def turn(self, *, timeout: Duration | None = None) -> AbstractAsyncContextManager[Turn]:
        """Claim the next input, waiting for one. Leaving the block commits the turn.

        An error or a cancellation in the block releases the input instead. If what the turn read
        has changed, leaving raises `Conflict`, and the input can be claimed again.
        """
        return take_turn(
            self._link, local_claim(agent=self._name, timeout=seconds(timeout)), self._deps
        )

    async def remember(self, key: str, value: Any, *, idempotency_key: str | None = None) -> None:
        await self._link.call(memory.Remember(self._name, key, encode(value), idempotency_key))
        self._wrote(memory.key_mark(key), memory.ALL_KEYS)

    async def recall(
        self, key: str, default: Any = None, *, as_type: Any = None, at: int | None = None
    ) -> Any:
        """With `at`, as it was after that entry of the history."""
        read = (
            memory.Recall(self._name, key) if at is None else reading.RecallAt(self._name, at, key)
        )
        found = await self._link.call(read)
        return decode(found[key], as_type, what=f"the key {key!r}") if found else default

    async def forget(
        self, key: str, *, purge: bool = False, idempotency_key: str | None = None
    ) -> None:
        """With `purge`, its earlier values are erased from the history too."""
        await self._link.call(erasing.Forget(self._name, key, idempotency_key, purge))
        self._wrote(memory.key_mark(key), memory.ALL_KEYS)

    async def memory(self, *, at: int | None = None) -> dict[str, Any]:
        """With `at`, as it was after that entry of the history."""
        read = memory.ReadMemory(self._name) if at is None else reading.RecallAt(self._name, at)
        found = await self._link.call(read)
        return {key: decode(text) for key, text in found.items()}

    async def append(self, log: str, value: Any, *, idempotency_key: str | None = None) -> None:
        await self._link.call(logs.Append(self._name, log, encode(value), idempotency_key))
        self._wrote(memory.log_mark(log), memory.ALL_LOGS)

    async def trim_log(self, name: str, *, keep: int, idempotency_key: str | None = None) -> None:
        """Drop all but the newest entries. The others keep their indexes."""
        await self._link.call(logs.TrimLog(self._name, name, keep, idempotency_key))
        self._wrote(memory.log_mark(name), memory.ALL_LOGS)

    async def log(
        self, name: str, *, last: int | None = None, after: int | None = None, as_type: Any = None
    ) -> list[Any]:
        """A log's entries, oldest first: the `last` ones, of those `after` an index from 0.

        `as_type` is the type of one entry.
        """
        entries = await self._link.call(logs.ReadLog(self._name, name, last, after=after))
        return [decode(text, as_type, what=f"an entry of {name!r}") for text in entries]

    async def search(
        self,
        query: str,
        *,
        limit: int = MATCHES,
        logs: Sequence[str] | None = None,
        memory: bool | None = None,
    ) -> list[Match]:
        """The best matches in its memory and logs, by words and, given a model, by meaning.

        If `logs` names any, only those are searched, and the memory too only with `memory=True`.
        """
        found = await self._link.call(Search(self._name, query, limit, logs, memory))
        return [*map(decoded, found)]

    async def evolve(self, data: Any, *, idempotency_key: str | None = None) -> None:
        """Replace the evolution data."""
        await self._link.call(memory.Evolve(self._name, encode(data), idempotency_key))
        self._wrote(memory.EVOLUTION)

    async def evolution(self, *, as_type: Any = None) -> Any:
        text = await self._link.call(memory.ReadEvolution(self._name))
        return decode(text, as_type, what="the evolution data")

    async def messages(self, *, limit: int | None = None) -> list[Message]:
        """The messages that wait, oldest first. Removes nothing."""
        return [*map(decoded, await self._link.call(inbox.ListMessages(self._name, limit=limit)))]

    async def tasks(self, *, limit: int | None = None) -> list[Task]:
        """The tasks that wait in its own queue, oldest first. Removes nothing."""
        return [*map(decoded, await self._link.call(tasks.ListTasks(self._name, limit=limit)))]

    async def set_timer(
        self,
        name: str,
        body: Any,
        *,
        delay: Duration | None = None,
        every: Duration | None = None,
        at: dt.datetime | None = None,
        cron: str | None = None,
        zone: str | None = None,
        keep: bool = False,
        idempotency_key: str | None = None,
    ) -> None:
        """Take a turn after `delay` or `at` a moment, and then `every` so long; or by `cron`.

        A cron line is read in `zone`, by default UTC. The timer replaces a namesake, which keeps
        its next time if it has the same line and zone, or with `keep` the same period.
        """
        when = seconds(delay), seconds(every), idempotency_key, keep, unix_time(at, "at")
        await self._link.call(
            timers.SetTimer(self._name, name, encode(body), *when, cron, zone_name(zone))
        )

    async def cancel_timer(self, name: str, *, idempotency_key: str | None = None) -> None:
        await self._link.call(timers.CancelTimer(self._name, name, idempotency_key))

    async def timers(self) -> list[Timer]:
        """The next to fire comes first."""
        return [*map(decoded, await self._link.call(timers.ListTimers(self._name)))]

    async def history(
        self, *, last: int | None = None, before: int | None = None, key: str | None = None
    ) -> list[HistoryEntry]:
        """Its entries, oldest first: the `last` ones, `before` a seq, that changed a `key`."""
        found = await self._link.call(reading.ReadHistory(self._name, last, before, key))
        return [*map(decoded_entry, found)]

    async def fork(
        self, name: str, *, at: int | None = None, idempotency_key: str | None = None
    ) -> Agent:
        """A new agent with this one's kind and state, as of the entry `at` or of now.

        It gets no inputs, timers or subscriptions.
        """
        await self._link.call(rewinding.Fork(self._name, name, at, idempotency_key))
        return Agent(self._link, name, self._deps)

    async def rewind(self, seq: int, *, idempotency_key: str | None = None) -> None:
        """Set its state back to after that entry, as a new entry. What was sent stays sent."""
        await self._link.call(rewinding.Rewind(self._name, seq, idempotency_key))

    async def spent(self) -> dict[str, float]:
        """What its turns have spent, failed and cancelled ones too."""
        return spending.total(await self._link.call(spending.SpentBy(self._name)))

    async def waits(self) -> list[ParkedTurn]:
        """What its parked turns wait for, oldest first."""
        await self._link.call(lifecycle.GetAgent(self._name))
        return await self._link.call(ListWaits(self._name))

    async def subscribe(self, topic: str) -> None:
        await self._link.call(topics.Subscribe(self._name, topic))

    async def unsubscribe(self, topic: str) -> None:
        await self._link.call(topics.Unsubscribe(self._name, topic))

    async def join(self, queue: str) -> None:
        """Compete for the tasks of a shared queue, which exists from then on."""
        await self._link.call(membership.Join(self._name, queue))

    async def leave(self, queue: str) -> None:
        await self._link.call(membership.Leave(self._name, queue))

    async def terminate(self) -> None:
        """Take no more turns until `resume`. Its state stays, and its inputs wait."""
        await self._link.call(termination.TerminateAgent(self._name))

    async def resume(self) -> None:
        await self._link.call(termination.ResumeAgent(self._name))

    async def delete(self, *, purge: bool = False, idempotency_key: str | None = None) -> None:
        """Remove it with all its state. Its waiting messages and tasks become dead letters.

        With `purge` they do not, and its dead letters and unread messages to others go too.
        """
        await self._link.call(termination.DeleteAgent(self._name, idempotency_key, purge))
