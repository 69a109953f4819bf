"""The tasks of one kind, as one caller may begin, answer and find them.

A task's id is made of digests of its kind, its context and its first message's id. So a repeated
message leads to the same task, and the store's index of ids lists the tasks of a kind or a context.
"""

import asyncio
import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass

from a2a.types import Message, TaskState
from a2a.utils.errors import TaskNotFoundError, UnsupportedOperationError
from google.protobuf.json_format import MessageToDict, ParseDict

from perdure.a2a.messages import answer_of, body_of, plain_value
from perdure.actors.agents.lifecycle import GetAgent
from perdure.actors.agents.spawning import Spawn
from perdure.actors.core.records import Task
from perdure.actors.queues.tasks import Assign, FindTasks, GetTask, ListTasks
from perdure.actors.waits.approvals import ApprovalOfTurn, Decide, HasDecided
from perdure.actors.waits.records import Approval
from perdure.links.link import Link
from perdure.persist.errors import Conflict, Invalid, NotFound, TooLarge
from perdure.persist.values.codec import encode
from perdure.persist.values.records import Encoded

_STATES = {
    "pending": TaskState.TASK_STATE_SUBMITTED,
    "in_progress": TaskState.TASK_STATE_WORKING,
    "completed": TaskState.TASK_STATE_COMPLETED,
    "failed": TaskState.TASK_STATE_FAILED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
}
_READ_AT_ONCE = 64


@dataclass(frozen=True)
class Standing:
    """A task as it is now, with the approval that it waits for."""

    task: Task[Encoded]
    approval: Approval[Encoded] | None

    @property
    def is_over(self) -> bool:
        return self.task.finished_at is not None

    @property
    def is_at_rest(self) -> bool:
        return self.is_over or self.approval is not None

    @property
    def state(self) -> TaskState:
        if self.approval is not None:
            return TaskState.TASK_STATE_INPUT_REQUIRED
        # Between two attempts a task is pending again, but in A2A it does not go back.
        is_taken = self.task.status == "pending" and self.task.agent is not None
        return _STATES["in_progress" if is_taken else self.task.status]

    @property
    def since(self) -> float:
        task = self.task
        return self.approval.asked_at if self.approval else task.finished_at or task.assigned_at

    @property
    def first_message(self) -> Message:
        return ParseDict(plain_value(self.task.metadata)["a2a"], Message())


@dataclass(frozen=True)
class Listed:
    id: str
    ref: str
    state: TaskState
    since_ns: int


def _digest(*things: str | None) -> str:
    return hashlib.sha256(json.dumps(things).encode()).hexdigest()[:16]


async def standing_of(link: Link, task_id: str) -> Standing:
    task = await link.call(GetTask(task_id))
    if task.agent is None or task.finished_at is not None:
        return Standing(task, None)
    return Standing(task, await link.call(ApprovalOfTurn(task.agent, task.ref)))


@dataclass(frozen=True)
class Desk:
    link: Link
    kind: str
    # The name of the caller's token. Callers choose their message ids apart from each other.
    caller: str | None

    def _start_of_ids(self, context: str = "") -> str:
        return f"a2a_{_digest(self.kind)}{context and _digest(context)}"

    async def find(self, task_id: str) -> Standing:
        if task_id.startswith(self._start_of_ids()):
            with suppress(Invalid, NotFound, TooLarge):
                found = await standing_of(self.link, task_id)
                if task_id.startswith(self._start_of_ids(found.task.queue)):
                    return found
        raise TaskNotFoundError(f"there is no task {task_id!r:.80}, or its result has expired")

    async def take(self, message: Message) -> str:
        """Gives the ref of the task that the message begins, or answers, or did so before."""
        return await (self._answer if message.task_id else self._begin)(message)

    async def _begin(self, message: Message) -> str:
        mark = _digest(self.caller, message.message_id)
        context = message.context_id or f"{self.kind:.64}-{mark}{_digest(mark, self.kind)[:8]}"
        task_id, body = self._start_of_ids(context) + mark, encode(body_of(message))
        # A parked task may outlast the receipt of its idempotency key.
        with suppress(TaskNotFoundError):
            first = await self.find(task_id)
            if first.first_message.parts != message.parts:
                raise Conflict(f"the id {message.message_id!r:.80} was that of another message")
            return first.task.ref
        metadata = encode({"a2a": MessageToDict(message)})
        await self._require_agent(context)
        return await self.link.call(
            Assign(context, body, task_id=task_id, metadata=metadata, idempotency_key=task_id)
        )

    async def _require_agent(self, context: str) -> None:
        try:
            is_ours = (await self.link.call(GetAgent(context))).kind == self.kind
        except NotFound:
            is_ours = not await self._is_a_queue(context)
            # Unlike `kind=` on the task, this is refused if another kind has come first.
            if is_ours:
                await self.link.call(Spawn(context, self.kind))
        if not is_ours:
            raise Invalid(f"the context {context!r} is not one of {self.kind!r}")

    async def _is_a_queue(self, name: str) -> bool:
        """One that agents share. A request beside this one may have spawned the agent by now."""
        try:
            await self.link.call(ListTasks(name, limit=1))
        except NotFound:
            return False
        with suppress(NotFound):
            return (await self.link.call(GetAgent(name))).kind != self.kind
        return True

    async def _answer(self, message: Message) -> str:
        found = await self.find(message.task_id)
        task, approval, answer = found.task, found.approval, answer_of(message)
        if message.context_id not in ("", task.queue):
            raise Invalid(f"the task {task.id} is not of the context {message.context_id!r:.80}")
        # With this key, a repeated yes cannot approve the next question.
        key = task.id + _digest(self.caller, message.message_id)
        problem = "is over" if found.is_over else "is at work, and has asked for no input"
        if approval is not None:
            problem = "asks about another approval by now"
            if answer.id in (None, approval.id):
                value = encode(answer.value)
                with suppress(Conflict):
                    await self.link.call(
                        Decide(approval.id, answer.approved, None, answer.note, value, key)
                    )
                    return task.ref
                problem = "has had its answer, or has stopped waiting for one"
        if await self.link.call(HasDecided(task.agent or task.queue, key)):
            return task.ref
        raise UnsupportedOperationError(
            f"the task {task.id} {problem}; a message with no taskId begins another"
        )

    async def listed(self, context: str) -> list[Listed]:
        """All whose results have not expired, in one context or else in all."""
        refs = await self.link.call(FindTasks(self._start_of_ids(context)))
        found: list[Listed | None] = []
        for start in range(0, len(refs), _READ_AT_ONCE):
            found += await asyncio.gather(*map(self._listed, refs[start : start + _READ_AT_ONCE]))
        return [each for each in found if each is not None]

    async def _listed(self, ref: str) -> Listed | None:
        with suppress(NotFound):
            found = await standing_of(self.link, ref)
            if found.task.id.startswith(self._start_of_ids(found.task.queue)):
                return Listed(found.task.id, ref, found.state, nanoseconds(found.since))
        return None


def nanoseconds(moment: float) -> int:
    """Of whole milliseconds, which every client can give back as it got them."""
    return int(moment * 1000) * 1_000_000
