"""Emitting from a turn, and reading what it emits.

Most inputs have no stream. One gets it from its first event or its first reader, and its owner is
then told to add the end.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from perdure.actors.agents import outcomes
from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.agents.state import Held
from perdure.actors.core.operation import Forward, Wait, letter, operation, step
from perdure.actors.core.records import Message, Ref
from perdure.actors.queues.task_queue import ForRef, TaskQueue, queue_of, token_of
from perdure.actors.queues.tasks import GetTask
from perdure.actors.scheduling.leases import Lease
from perdure.actors.streams import (
    AddEvents,
    EndStream,
    ForStream,
    StreamEvent,
    Streams,
)
from perdure.actors.waits.records import Outcome
from perdure.persist.errors import NotFound
from perdure.persist.store import PAGE_BYTES
from perdure.persist.values.records import Encoded

_PEEKED_EVENTS_MAX = 10_000


async def emit(
    agent: Agent,
    lease: Lease,
    held: Held,
    first: int,
    values: Sequence[Encoded],
    *,
    waiting: Encoded | None = None,
    commits: bool = False,
) -> None:
    """`first` counts the attempt's events before these, so that a repeat adds none twice."""
    new = values[max(0, lease.emitted - first) :]
    # A timer's firing has no id that a reader could know.
    if held.source == "timer" or not (new or waiting or (commits and held.streaming)):
        return
    if held.streaming is None:
        if held.source == "task":
            agent.rows.send(Attach(held.name))
        else:
            outcomes.attach(agent, held.row, await agent.rows.require(held.row, Message[Encoded]))
    if held.streaming is not (not commits):
        agent.edit()
        held.streaming = not commits
    lease.emitted += len(new)
    agent.rows.send(AddEvents(*agent.stream_of(held), new, waiting, commits))


@operation("emit", "member")
class Emit(ForAgent[None]):
    """Add events to the stream of a turn's input. `first` counts the attempt's earlier ones."""

    agent: str
    lease: str
    first: int
    values: Sequence[Encoded]

    async def apply(self, agent: Agent) -> None:
        await emit(agent, *agent.require_lease(self.lease), self.first, self.values)


@letter("attach")
class Attach(ForRef[None]):
    ref: str

    async def apply(self, queue: TaskQueue) -> None:
        if (slot := queue.slots.get(token_of(self.ref))) and not slot.has_stream:
            slot.has_stream = True
            queue.save_slot(slot)


@dataclass(frozen=True)
class Excerpt:
    events: list[StreamEvent[Encoded]]
    # Whether its latest event is an end, and nothing is left to read.
    has_ended: bool


@operation("read_stream", "read-only", tool=True)
class ReadStream(ForStream[Excerpt | None]):
    """Read the events of a message or a task that follow a seq. Null means the timeout passed.

    An attempt that ends with no commit is followed by a `retract`, whose value is the last seq that
    still counts. A task is named by its ref.
    """

    to: str
    id: Ref
    after: int = 0
    timeout: float | None = None
    # Whether the input's owner has been told to add the end.
    is_attached: bool = False

    async def apply(self, streams: Streams) -> Excerpt | Wait | Forward:
        head = await streams.head(self.id)
        if not (self.is_attached or (head and head.has_ended)):
            is_task = queue_of(self.id) is not None
            return Forward(_AttachTask(self.id, self) if is_task else _AttachMessage(self.to, self))
        if head is None:
            raise NotFound(f"the stream of {self.id} is gone, with its result or its agent")
        events = await streams.read(self.id, self.after, head.last)
        if events or head.has_ended:
            return Excerpt(events, head.has_ended and self.after + len(events) >= head.last)
        return Wait(self.id, self.after)


@operation("peek_streams", "read-only", internal=True)
class PeekStreams(ForStream[dict[str, list[StreamEvent[Encoded]]]]):
    """The events so far of those inputs that have a stream. One that does not fit is left out."""

    to: str
    ids: Sequence[Ref]

    async def apply(self, streams: Streams) -> dict[str, list[StreamEvent[Encoded]]]:
        found, events_left, bytes_left = {}, _PEEKED_EVENTS_MAX, PAGE_BYTES
        for input_id in self.ids:
            if (head := await streams.head(input_id)) is None or head.last > events_left:
                continue
            events: list[StreamEvent[Encoded]] = []
            while len(events) < head.last and bytes_left > 0:
                events += (more := await streams.read(input_id, len(events), head.last))
                bytes_left -= sum(len(event.value) for event in more)
            if len(events) == head.last:
                found[input_id], events_left = events, events_left - head.last
        return found


@step("read_stream")
class _AttachMessage(ForAgent[Excerpt | None]):
    agent: str
    read: ReadStream

    async def apply(self, agent: Agent) -> Forward:
        to, message_id = agent.name, self.read.id
        found = await outcomes.fate_of(agent, message_id)
        if isinstance(found, Outcome):
            await outcomes.keep(agent, message_id, found, has_stream=True)
            agent.rows.send(EndStream(to, message_id, found))
        else:
            outcomes.attach(agent, *found)
            agent.rows.send(AddEvents(to, message_id))
        return Forward(replace(self.read, is_attached=True))


@step("read_stream")
class _AttachTask(ForRef[Excerpt | None]):
    ref: str
    read: ReadStream

    async def apply(self, queue: TaskQueue) -> Forward:
        task = await GetTask(self.ref).find(queue)
        if task.finished_at is None:
            await Attach(self.ref).apply(queue)
            queue.rows.send(AddEvents(queue.name, self.ref))
        else:
            await queue.keep_result(task, has_stream=True)
            queue.rows.send(EndStream(queue.name, self.ref, Outcome(task.result, task.error)))
        return Forward(replace(self.read, to=queue.name, is_attached=True))
