"""The handle that `open_runtime` and `connect` give."""

import datetime as dt
import os
from collections.abc import AsyncIterator, Sequence
from typing import Any, TypeVar

from perdure.actors import limits, topics
from perdure.actors.agents import inbox, lifecycle, outcomes, spawning
from perdure.actors.core import dead_letters
from perdure.actors.core.checks import check_fields
from perdure.actors.core.operation import Operation
from perdure.actors.core.records import DeadLetter, MessagePriority, Skill, Task, TaskPriority
from perdure.actors.history import spending, surveys
from perdure.actors.history.records import Amounts, HistoryEntry
from perdure.actors.kb.records import DEFAULT
from perdure.actors.limits import Limit
from perdure.actors.queues import tasks
from perdure.actors.queues.task_queue import queue_of
from perdure.actors.registry import skills
from perdure.actors.streams import StreamEvent
from perdure.actors.turns import cancelling, retry, working
from perdure.actors.turns.streaming import ReadStream
from perdure.actors.waits import approvals, signals
from perdure.actors.waits.listing import ListWaits
from perdure.actors.waits.records import Approval, ParkedTurn
from perdure.admin.backup import Backup
from perdure.admin.compact import Compact
from perdure.admin.status import GetStatus, Status
from perdure.api.agent import Agent
from perdure.api.history import decoded_entry
from perdure.api.kb import KnowledgeBase
from perdure.api.naming import find_input
from perdure.api.pages import Pages
from perdure.api.times import Duration, seconds, unix_time
from perdure.api.turns.places import waiting_for_the_runtime
from perdure.api.turns.tracing import current_trace
from perdure.api.turns.workers import Workers
from perdure.links.link import Link
from perdure.persist.errors import Invalid, TaskFailed, TimedOut
from perdure.persist.local.location import as_path
from perdure.persist.postgres.address import is_postgres
from perdure.persist.values.codec import decode, encode
from perdure.values import decoded

R = TypeVar("R")


def _is_message(id: object) -> bool:
    return not (isinstance(id, str) and queue_of(id) is not None)


class Runtime:
    """Get one from `open_runtime`. A call that changes state returns once that is synced.

    A call with an `idempotency_key` that was seen before returns the first result and does
    nothing, so it is safe to repeat after `OutcomeUnknown`, a cancellation or a crash.
    """

    def __init__(self, link: Link, workers: Workers | None = None) -> None:
        self._link = link
        self._workers = workers or Workers(link, {})
        self._kinds = tuple(self._workers.behaviors)

    def __repr__(self) -> str:
        return f"<perdure.Runtime with behaviors for {list(self._kinds)}>"

    async def _wait(self, op: Operation[R]) -> R:
        async with waiting_for_the_runtime(self._link):
            return await self._link.call(op)

    async def start(self) -> None:
        """Begin to take turns, after `start=False` or a `drain`."""
        self._workers.start()

    async def drain(self, timeout: Duration | None = None) -> bool:
        """Take no new turns, and wait for the open ones. Returns False if some are still open."""
        check_fields(working.WaitIdle(timeout=(timeout := seconds(timeout))))
        return await self._workers.drain(self._link, timeout)

    async def migrate_agents(self, kind: str) -> int:
        """Bring all agents of a kind to their behavior's version now, and return how many."""
        async with waiting_for_the_runtime(self._link):
            return await self._workers.migrate(self._link, kind)

    async def spawn(
        self,
        name: str,
        *,
        kind: str | None = None,
        skills: Sequence[str] = (),
        role: str = "",
        label: str | None = None,
        metadata: Any = None,
    ) -> Agent:
        """Create an agent, by default of kind `ai`, or get the one of that name as it is."""
        await self._link.call(spawning.Spawn(name, kind, skills, role, label, encode(metadata)))
        return self.agent(name)

    def agent(self, name: str) -> Agent:
        """A handle, whose calls raise `NotFound` while there is no such agent."""
        return Agent(self._link, name, self._workers.deps)

    def kb(self, name: str = DEFAULT) -> KnowledgeBase:
        """A handle. Every name is a knowledge base, which is empty until it is written to."""
        return KnowledgeBase(self._link, name)

    def pages(self, project: str) -> Pages:
        """A handle. The first `put` creates the project."""
        return Pages(self._link, project)

    async def agents(self) -> list[Agent]:
        return [self.agent(each.name) for each in await self._link.call(lifecycle.ListAgents())]

    async def send(
        self,
        to: str,
        body: Any,
        *,
        sender: str | None = None,
        type: str = "user",
        priority: MessagePriority = "normal",
        metadata: Any = None,
        kind: str | None = None,
        idempotency_key: str | None = None,
    ) -> str:
        """Put a message in an agent's inbox, and return its id. A `kind` spawns it if absent."""
        return await self._link.call(
            inbox.Send(
                to,
                encode(body),
                sender,
                type,
                priority,
                encode(metadata),
                idempotency_key,
                trace=current_trace(),
                kind=kind,
            )
        )

    async def ask(
        self,
        to: str,
        body: Any,
        *,
        sender: str | None = None,
        timeout: Duration | None = None,
        as_type: Any = None,
        kind: str | None = None,
        idempotency_key: str | None = None,
    ) -> Any:
        """Send a message, wait for its turn, and return what that returned or else replied."""
        send = inbox.Send(
            to,
            encode(body),
            sender,
            idempotency_key=idempotency_key,
            awaited=True,
            kind=kind,
            trace=current_trace(),
        )
        check_fields(outcomes.WaitForMessage(to, "", timeout := seconds(timeout)))
        return await self._outcome(to, await self._link.call(send), timeout, as_type)

    async def _outcome(self, to: str, message_id: str, timeout: float | None, as_type: Any) -> Any:
        outcome = await self._wait(outcomes.WaitForMessage(to, message_id, timeout))
        if outcome is None:
            raise TimedOut(f"{to!r} has not handled {message_id} after {timeout:g} s")
        if outcome.error is not None:
            raise TaskFailed(f"{to!r} did not handle {message_id}: {outcome.error}")
        return decode(outcome.result, as_type, what="the result")

    async def publish(
        self,
        topic: str,
        body: Any,
        *,
        sender: str | None = None,
        idempotency_key: str | None = None,
    ) -> str:
        """Send one message to each of the topic's subscribers, and return its id."""
        return await self._link.call(
            topics.Publish(topic, encode(body), sender, idempotency_key, current_trace())
        )

    async def assign(
        self,
        to: str,
        body: Any,
        *,
        priority: TaskPriority = "medium",
        sender: str | None = None,
        metadata: Any = None,
        kind: str | None = None,
        idempotency_key: str | None = None,
    ) -> str:
        """Put a task in a queue, and return its id. A `kind` spawns its agent if absent."""
        return await self._link.call(
            tasks.Assign(
                to,
                encode(body),
                priority,
                sender,
                None,
                encode(metadata),
                idempotency_key,
                current_trace(),
                kind,
            )
        )

    async def task(self, task_id: str) -> Task:
        """A task as it is now, with its status."""
        task: Task = decoded(await self._link.call(tasks.GetTask(task_id)))
        return task

    async def result(
        self,
        task_id: str,
        *,
        to: str | None = None,
        timeout: Duration | None = None,
        as_type: Any = None,
    ) -> Any:
        """Wait for what the task's turn returned. Raises `TaskFailed` if there will be nothing.

        With `to`, the id may be that of a message to this agent.
        """
        timeout = seconds(timeout)
        if to is not None and _is_message(task_id):
            return await self._outcome(to, task_id, timeout, as_type)
        task = await self._wait(tasks.WaitForTask(task_id, timeout))
        if task is None:
            raise TimedOut(f"the task {task_id} has not finished after {timeout:g} s")
        if task.status != "completed":
            raise TaskFailed(f"the task {task_id} did not complete: {task.error}")
        return decode(task.result, as_type, what="the result")

    async def cancel(self, task_id: str, *, to: str | None = None) -> bool:
        """Cancel a task, running or not. Returns False if it had already completed or failed.

        The tasks and asks that its turn began go too. With `to`, the id may be that of a message.
        """
        if to is not None and _is_message(task_id):
            return await self._link.call(cancelling.CancelMessage(to, task_id))
        return await self._link.call(cancelling.Cancel(task_id))

    async def idle(self) -> None:
        """Wait until the behaviors have nothing left to do but future timers and waits."""
        await self._link.call(working.WaitIdle(self._kinds))

    async def signal(
        self,
        to: str,
        name: str,
        value: Any = None,
        *,
        expires: Duration | dt.datetime | None = None,
        idempotency_key: str | None = None,
    ) -> None:
        """Give a value to the agent's turn that waits for this name. It is kept until one does."""
        at = unix_time(expires, "expires") if isinstance(expires, dt.datetime) else None
        after = None if isinstance(expires, dt.datetime) else seconds(expires)
        await self._link.call(signals.Signal(to, name, encode(value), after, at, idempotency_key))

    async def approvals(self, *, agent: str | None = None) -> list[Approval]:
        """The open ones, oldest first."""
        return [*map(decoded, await self._link.call(approvals.ListApprovals(agent)))]

    async def decide(
        self,
        id: str,
        approved: bool,
        *,
        by: str | None = None,
        note: str = "",
        value: Any = None,
        idempotency_key: str | None = None,
    ) -> None:
        """Answer an approval. Another answer, or a late one, is a `Conflict`. The same is not."""
        await self._link.call(
            approvals.Decide(id, approved, by, note, encode(value), idempotency_key)
        )

    async def waits(self) -> list[ParkedTurn]:
        """What all parked turns wait for, oldest first."""
        return await self._link.call(ListWaits())

    async def set_limit(
        self,
        name: str,
        *,
        rate: float | None = None,
        per: Duration = 1,
        concurrency: int | None = None,
    ) -> None:
        """Allow all agents together `rate` of cost in any `per`, and `concurrency` at once."""
        await self._link.call(limits.SetLimit(name, rate, seconds(per), concurrency))

    async def limits(self) -> list[Limit]:
        return await self._link.call(limits.ListLimits())

    async def stream(self, to: str, id: str, *, after: int = 0) -> AsyncIterator[StreamEvent]:
        """The events of a message or a task that follow a seq, up to its end.

        After a `retract`, drop the events whose seq is above its value.
        """
        check_fields(read := ReadStream(to, id, after))
        read = ReadStream(*await find_input(self._link, to, id), after)
        while excerpt := await self._wait(read):
            for event in excerpt.events:
                yield decoded(event)
            if excerpt.has_ended:
                return
            read = ReadStream(read.to, read.id, excerpt.events[-1].seq, is_attached=True)

    async def trace(self, to: str, id: str) -> list[HistoryEntry]:
        """The entries that a message or a task has caused on all agents, causes first."""
        return [*map(decoded_entry, await self._link.call(surveys.Trace(to, id)))]

    async def failures(
        self,
        *,
        since: dt.datetime | float | None = None,
        kind: str | None = None,
        limit: int = 100,
        before: HistoryEntry | None = None,
    ) -> list[HistoryEntry]:
        """The failed attempts of all agents, newest first. The next page is `before` the last."""
        start = unix_time(since, "since") if isinstance(since, dt.datetime) else since
        if not isinstance(before, HistoryEntry | None):
            raise Invalid(f"before must be the last entry of the page before, not {before!r:.60}")
        place = () if before is None else (before.agent, before.seq, before.at)
        found = await self._link.call(surveys.ListFailures(start, kind, limit, *place))
        return [*map(decoded_entry, found)]

    async def spent(self, to: str | None = None, id: str | None = None) -> dict[str, float]:
        """What all agents have spent, or one, or one of its inputs with all that it caused."""
        op: Operation[Amounts] = spending.SpentByAll()
        if to is not None and id is not None:
            check_fields(spending.SpentOn(to, id))
            op = spending.SpentOn(*await find_input(self._link, to, id))
        elif to is not None:
            op = spending.SpentBy(to)
        elif id is not None:
            raise Invalid("an id goes with the agent or queue that it was sent to")
        return spending.total(await self._link.call(op))

    async def dead_letters(self, *, limit: int | None = None) -> list[DeadLetter]:
        return [*map(decoded, await self._link.call(dead_letters.ListDeadLetters(limit=limit)))]

    async def retry_dead_letters(
        self, id: str | None = None, *, idempotency_key: str | None = None
    ) -> int:
        """Queue one dead letter again, or all of them, and return how many."""
        return await self._link.call(retry.RetryDeadLetters(id, idempotency_key))

    async def purge_dead_letters(
        self, id: str | None = None, *, idempotency_key: str | None = None
    ) -> int:
        """Delete one dead letter for good, or all of them, and return how many."""
        return await self._link.call(dead_letters.PurgeDeadLetters(id, idempotency_key))

    async def register_skill(self, skill: Skill) -> None:
        await self._link.call(skills.RegisterSkill(skill))

    async def skills(self) -> list[Skill]:
        return await self._link.call(skills.ListSkills())

    async def status(self) -> Status:
        return await self._link.call(GetStatus())

    async def compact(self, *, keep_history: bool = False) -> None:
        """Rewrite the store's files, so that nothing purged or deleted is left in them.

        The earlier values of forgotten keys go from the history too, unless it is to be kept.
        """
        await self._link.call(Compact(keep_history))

    async def backup(self, target: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a consistent copy of the store to one file, while writes go on."""
        place = target if is_postgres(target) else os.path.abspath(as_path(target))
        await self._link.call(Backup(place, overwrite=overwrite))
