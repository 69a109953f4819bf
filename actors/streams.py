"""The streams of the inputs of one agent or queue: what their turns emit, and how they end.

Events are kept in rows of 32, of which the last is written again as it fills. A stream goes when
its input's result does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from perdure.actors.core.machine import Machine
from perdure.actors.core.operation import Address, Continue, Operation, letter
from perdure.actors.core.records import V
from perdure.actors.waits.records import Outcome
from perdure.persist import keys
from perdure.persist.store import PAGE_BYTES
from perdure.persist.values import records
from perdure.persist.values.records import Encoded

R = TypeVar("R")

EventKind = Literal["data", "waiting", "retract", "end"]

EVENTS_IN_A_ROW = 32
# A larger value has a row of its own, so that it is written once.
_INLINE_BYTES_MAX = 512
_READ_AT_ONCE = 1024


@dataclass(frozen=True)
class StreamEvent(Generic[V]):
    """The value of a `retract` is the last seq that still counts, and that of `end` the outcome."""

    seq: int
    kind: EventKind
    value: V


@dataclass
class Head:
    last: int = 0
    # The last seq that a commit covers, and whether there are data since.
    counted: int = 0
    is_tentative: bool = False
    has_ended: bool = False


def stream_prefix(to: str, input_id: str) -> str:
    return f"{Streams.prefix_of(to)}of/{keys.escape(input_id)}/"


class Streams(Machine):
    table = "stream"

    async def head(self, input_id: str) -> Head | None:
        return await self.rows.load(stream_prefix(self.name, input_id) + "head", Head)

    async def add(
        self, input_id: str, head: Head, events: Sequence[tuple[EventKind, bytes]]
    ) -> None:
        rows, prefix = self.rows, stream_prefix(self.name, input_id)
        for kind, value in events:
            key = f"{prefix}events/{keys.counter(head.last // EVENTS_IN_A_ROW)}"
            so_far = await rows.get(key) if head.last % EVENTS_IN_A_ROW else None
            head.last += 1
            event = b'["%b",[%b]]' % (kind.encode(), value)
            if len(value) > _INLINE_BYTES_MAX:
                rows.put(f"{prefix}value/{keys.counter(head.last)}", value)
                event = b'["%b",[]]' % kind.encode()
            rows.put(key, b"%b,%b]" % (so_far[:-1], event) if so_far else b"[%b]" % event)
            head.is_tentative, head.has_ended = kind == "data", kind == "end"
            head.counted = head.last if kind == "waiting" else head.counted
        rows.save(prefix + "head", head)
        rows.wake(input_id)

    async def read(self, input_id: str, after: int, last: int) -> list[StreamEvent[Encoded]]:
        prefix, size = stream_prefix(self.name, input_id), 0
        events: list[StreamEvent[Encoded]] = []
        while after < last and len(events) < _READ_AT_ONCE:
            number, skip = divmod(after, EVENTS_IN_A_ROW)
            key = f"{prefix}events/{keys.counter(number)}"
            row = await self.rows.require(key, list[tuple[EventKind, list[Encoded]]])
            for kind, inline in row[skip:]:
                after += 1
                value_key = f"{prefix}value/{keys.counter(after)}"
                value = inline[0] if inline else await self.rows.require(value_key, Encoded)
                events.append(StreamEvent(after, kind, value))
                if (size := size + len(value)) >= PAGE_BYTES:
                    return events
        return events


class ForStream(Operation[R]):
    to: str

    def owner(self) -> Address:
        return Streams, self.to


def _ending(outcome: Outcome) -> tuple[EventKind, bytes]:
    status = "completed" if outcome.error is None else "failed"
    return "end", records.dump({"status": status, "result": outcome.result, "error": outcome.error})


@letter("add_events")
class AddEvents(ForStream[None]):
    """With nothing to add, it only makes sure that the stream exists."""

    to: str
    id: str
    values: Sequence[Encoded] = ()
    # What the turn now waits for, and whether its commit covers all the data so far.
    waiting: Encoded | None = None
    is_committed: bool = False

    async def apply(self, streams: Streams) -> None:
        events: list[tuple[EventKind, bytes]] = [("data", value) for value in self.values]
        events += [("waiting", self.waiting)] if self.waiting else []
        head = await streams.head(self.id) or Head()
        # A cancelled turn may emit on its way out, when its readers have been told of its end.
        await streams.add(self.id, head, () if head.has_ended else events)
        if self.is_committed:
            head.counted, head.is_tentative = head.last, False
            await streams.add(self.id, head, ())


@letter("retract_events")
class RetractEvents(ForStream[None]):
    to: str
    id: str

    async def apply(self, streams: Streams) -> None:
        if (head := await streams.head(self.id)) and head.is_tentative:
            await streams.add(self.id, head, [("retract", records.dump(head.counted))])


@letter("end_stream")
class EndStream(ForStream[None]):
    to: str
    id: str
    outcome: Outcome

    async def apply(self, streams: Streams) -> None:
        await RetractEvents(self.to, self.id).apply(streams)
        if not (head := await streams.head(self.id) or Head()).has_ended:
            await streams.add(self.id, head, [_ending(self.outcome)])


@letter("reopen_stream")
class ReopenStream(ForStream[None]):
    """For a dead letter that is retried."""

    bulky = True

    to: str
    id: str

    async def apply(self, streams: Streams) -> None:
        if (head := await streams.head(self.id)) and head.has_ended:
            await streams.add(self.id, head, [("retract", records.dump(head.counted))])


@letter("drop_streams")
class DropStreams(ForStream[None]):
    """Of an agent that was deleted."""

    to: str
    after: str | None = None

    async def apply(self, streams: Streams) -> Continue | None:
        found, last = await streams.rows.page(streams.prefix, after=self.after)
        for key, _ in found:
            streams.rows.delete(key)
            streams.rows.wake(keys.unescape(key.split("/")[3]))
        return None if last is None else Continue(DropStreams(self.to, last))
