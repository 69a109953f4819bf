"""A task and its stream, as an A2A task and as the updates to that.

A task has one artifact: the text emitted so far, and in the end the result. A2A cannot take an
event back, but it can replace an artifact, and that is what a `retract` does.
"""

from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from a2a.types import (
    Artifact,
    Message,
    Task,
    TaskArtifactUpdateEvent,
    TaskState,
    TaskStatus,
    TaskStatusUpdateEvent,
)
from google.protobuf.timestamp_pb2 import Timestamp

from perdure.a2a.desk import Standing, nanoseconds, standing_of
from perdure.a2a.messages import decided, from_agent, part_of, plain_value, question
from perdure.actors.streams import StreamEvent
from perdure.actors.turns.streaming import ReadStream
from perdure.actors.waits.approvals import GetDecision
from perdure.links.link import Link
from perdure.persist.values.records import NULL, Encoded
from perdure.values import what_it_says

Update = TaskArtifactUpdateEvent | TaskStatusUpdateEvent

_ARTIFACT = "answer"
# Fewer events than this in an excerpt mean that the reader is close behind the turn.
_FEW = 100


class Progress:
    """A reader of one task. It begins before the stream's first event, or else with `read`."""

    def __init__(self, link: Link, standing: Standing) -> None:
        self._link = link
        self.standing = standing
        self._read = ReadStream(standing.task.queue, standing.task.ref, timeout=0)
        # By seq: the pieces of text that count, and the approvals that were asked for.
        self._texts: dict[int, str] = {}
        self._asked: dict[int, dict[str, Any]] = {}
        self._has_artifact = False

    @classmethod
    async def read(cls, link: Link, ref: str) -> "Progress":
        progress = cls(link, standing := await standing_of(link, ref))
        async for _ in progress._catch_up(wholly=standing.is_at_rest):
            pass
        if not standing.is_over:
            # What was read may hold a later wait, of which no update would tell.
            async for _ in progress.look_again():
                pass
        return progress

    def rewind(self) -> None:
        """Has the task be as its latest message found it, so that updates tell of all since."""
        task = self.standing.task
        agent = task.agent if self._read.after else None
        task = replace(task, status="pending", agent=agent, finished_at=None, result=NULL)
        self.standing = Standing(task, None)

    async def advance(self, timeout: float) -> AsyncIterator[Update]:
        """The updates that are there by now, or that come first within the time."""
        events, task = await self._next(timeout), self.standing.task
        if events and self.standing.state != TaskState.TASK_STATE_WORKING:
            self.standing = Standing(replace(task, status="in_progress"), None)
            yield self._status_update()
        for update in self._take(events):
            yield update
        if not events or events[-1].kind != "data":
            async for update in self.look_again():
                yield update

    async def look_again(self) -> AsyncIterator[Update]:
        """At the task. If that has come to rest, all of its stream comes before its status."""
        before, standing = self._status(), await standing_of(self._link, self._read.id)
        if standing.is_at_rest:
            async for update in self._catch_up(wholly=True):
                yield update
        self.standing = standing
        if standing.is_over and (answer := self._answer()) is not None:
            is_told = self._has_artifact and answer == self._text
            yield self._chunk("" if is_told else answer, append=is_told, is_last=True)
        if self._status() != before:
            yield self._status_update()

    async def _catch_up(self, *, wholly: bool) -> AsyncIterator[Update]:
        while events := await self._next(0):
            for update in self._take(events):
                yield update
            if len(events) < _FEW and not wholly:
                return

    async def _next(self, timeout: float) -> list[StreamEvent[Encoded]]:
        excerpt = await self._link.call(replace(self._read, timeout=timeout))
        events = excerpt.events if excerpt else []
        after = events[-1].seq if events else self._read.after
        self._read = replace(self._read, after=after, is_attached=True)
        return events

    def _take(self, events: list[StreamEvent[Encoded]]) -> Iterator[Update]:
        values = [replace(event, value=plain_value(event.value)) for event in events]
        for is_text, run in groupby(values, _is_text):
            if is_text:
                pieces = {event.seq: str(event.value) for event in run}
                self._texts |= pieces
                yield self._chunk("".join(pieces.values()), append=self._has_artifact)
            else:
                for event in run:
                    yield from self._take_other(event)

    def _take_other(self, event: StreamEvent[Any]) -> Iterator[Update]:
        if event.kind == "data":
            said = from_agent(f"{self.standing.task.id}.{event.seq}", [event.value])
            state = TaskState.TASK_STATE_WORKING
            yield self._update(TaskStatus(state=state, message=self._of_this_task(said)))
        elif event.kind == "waiting" and event.value["kind"] == "approval":
            self._asked[event.seq] = event.value
        elif event.kind == "retract" and max(self._texts, default=0) > event.value:
            self._texts = {seq: text for seq, text in self._texts.items() if seq <= event.value}
            yield self._chunk(self._text, append=False)

    @property
    def _text(self) -> str:
        return "".join(self._texts.values())

    def _answer(self) -> Any:
        result = what_it_says(plain_value(self.standing.task.result))
        return (self._text or None) if result is None else result

    def _chunk(self, value: Any, *, append: bool, is_last: bool = False) -> Update:
        task, self._has_artifact = self.standing.task, True
        return TaskArtifactUpdateEvent(
            task_id=task.id,
            context_id=task.queue,
            artifact=_artifact(value),
            append=append,
            last_chunk=is_last,
        )

    def _status_update(self) -> Update:
        return self._update(self._status())

    def _update(self, status: TaskStatus) -> Update:
        task = self.standing.task
        return TaskStatusUpdateEvent(task_id=task.id, context_id=task.queue, status=status)

    def _of_this_task(self, message: Message) -> Message:
        message.task_id, message.context_id = self.standing.task.id, self.standing.task.queue
        return message

    def _status(self) -> TaskStatus:
        standing, said, at = self.standing, None, Timestamp()
        if approval := standing.approval:
            said = question(approval.id, plain_value(approval.request))
        elif standing.task.status == "failed":
            said = from_agent(f"{standing.task.id}.error", [standing.task.error or ""])
        at.FromNanoseconds(nanoseconds(standing.since))
        message = None if said is None else self._of_this_task(said)
        return TaskStatus(state=standing.state, message=message, timestamp=at)

    async def task(self) -> Task:
        """The updates that follow are to be applied to this."""
        history = [self.standing.first_message]
        for wait in self._asked.values():
            history.append(question(wait["target"], wait["request"]))
            if decision := await self._link.call(GetDecision(wait["target"])):
                history.append(decided(wait["target"], decision))
        answer = self._answer()
        self._has_artifact = answer is not None
        return Task(
            id=self.standing.task.id,
            context_id=self.standing.task.queue,
            status=self._status(),
            artifacts=[] if answer is None else [_artifact(answer)],
            history=map(self._of_this_task, history),
        )


def _is_text(event: StreamEvent[Any]) -> bool:
    return event.kind == "data" and isinstance(event.value, str)


def _artifact(value: Any) -> Artifact:
    return Artifact(artifact_id=_ARTIFACT, name=_ARTIFACT, parts=[part_of(value)])
