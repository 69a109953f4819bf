"""What a turn writes and sends, and its steps."""

import datetime as dt
import time
from collections.abc import Awaitable, Callable, Sequence
from decimal import Decimal
from typing import Any

from perdure.actors.agents.schedules import NewTimer
from perdure.actors.core.checks import ITEMS_MAX, check_fields, check_name
from perdure.actors.core.records import TaskPriority
from perdure.actors.history import spending
from perdure.actors.kb.records import DEFAULT
from perdure.actors.queues.task_queue import queue_of
from perdure.actors.turns.effects import (
    NewAgent,
    NewEntry,
    NewEvolution,
    NewMessage,
    NewSignal,
    NewTask,
    NewTrim,
)
from perdure.api.pages import Pages
from perdure.api.times import Duration, seconds, unix_time, zone_name
from perdure.api.turns.buffer import CancelledTask, CancelledTimer, Forgotten, Remembered
from perdure.api.turns.inputs import TurnReads
from perdure.api.turns.kb import TurnKnowledgeBase
from perdure.api.turns.steps import stored
from perdure.persist.errors import Invalid, TooLarge
from perdure.persist.values.codec import decode, encode
from perdure.persist.values.records import NULL, Encoded


def _encode_optional(value: Any) -> Encoded:
    return NULL if value is None else encode(value)


async def run_step(
    turn: TurnReads,
    name: str,
    function: Any,
    args: tuple[Any, ...],
    call: Callable[[], Any],
    as_type: Any,
) -> Any:
    check_name(name, "name")
    text = await turn._attempt.steps.once(turn._attempt, name, function, args, call)
    return decode(text, as_type, what=f"the result {name!r}")


class TurnWrites(TurnReads):
    async def once(
        self, name: str, async_fn: Callable[..., Awaitable[Any]], *args: Any, as_type: Any = None
    ) -> Any:
        """Call the function, and at once save its result and what it has written and sent.

        Another attempt gets those with no call. A step is known by its name and its arguments. The
        result is always read back from its stored form, so every attempt sees the same.
        """
        return await run_step(self, name, async_fn, args, lambda: async_fn(*args), as_type)

    def remember(self, key: str, value: Any) -> None:
        check_name(key, "key")
        self._attempt.add(Remembered(key, encode(value)))

    def forget(self, key: str) -> None:
        check_name(key, "key")
        self._attempt.add(Forgotten(key))

    def append(self, log: str, value: Any) -> None:
        self._add(NewEntry(log, encode(value)))

    def trim_log(self, name: str, *, keep: int) -> None:
        """Drop all but the newest entries. The others keep their indexes."""
        self._add(NewTrim(name, keep))

    def evolve(self, data: Any) -> None:
        self._attempt.add(NewEvolution(encode(data)))

    def set_timer(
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
    ) -> None:
        """Like `Agent.set_timer`. `delay` counts from the commit."""
        timer = NewTimer(
            name,
            encode(body),
            seconds(delay),
            seconds(every),
            keep,
            unix_time(at, "at"),
            cron,
            zone_name(zone),
        )
        check_fields(timer)
        timer.build(time.time())
        self._attempt.add(timer)

    def cancel_timer(self, name: str) -> None:
        self._add(CancelledTimer(name))

    def send(
        self,
        to: str,
        body: Any,
        *,
        type: str = "user",
        metadata: Any = None,
        kind: str | None = None,
    ) -> str:
        """Returns the message's id. If there is no such agent, it becomes a dead letter.

        With a `kind`, the agent is spawned instead.
        """
        check_name(to, "to")
        if kind is not None:
            check_name(kind, "kind")
        return self._post(
            NewMessage(encode(body), to, None, type, _encode_optional(metadata), None, kind)
        )

    def reply(self, body: Any, *, type: str = "reply", metadata: Any = None) -> str:
        """Send to the input's sender. The last reply is the turn's result, if it has no other."""
        return self._post(NewMessage(encode(body), None, None, type, _encode_optional(metadata)))

    def publish(self, topic: str, body: Any) -> str:
        check_name(topic, "topic")
        return self._post(NewMessage(encode(body), None, topic))

    def _post(self, message: NewMessage) -> str:
        check_name(message.type, "type")
        self._require_room()
        self._attempt.add(message)
        return f"msg_{message.token}"

    def assign(
        self,
        to: str,
        body: Any,
        *,
        priority: TaskPriority = "medium",
        metadata: Any = None,
        kind: str | None = None,
    ) -> str:
        """Returns the task's id. With a `kind`, an agent that is absent is spawned.

        An outcome that the turn has not waited for arrives as a message, with the id as
        `in_reply_to`.
        """
        self._add(
            task := NewTask(to, encode(body), priority, _encode_optional(metadata), None, kind)
        )
        return f"task_{task.token}@" + to

    def signal(self, to: str, name: str, value: Any = None) -> None:
        """Give a value to the agent's turn that waits for a signal of this name, now or later."""
        self._add(NewSignal(to, name, encode(value)))

    def spawn(
        self,
        name: str,
        *,
        kind: str,
        skills: Sequence[str] = (),
        role: str = "",
        label: str | None = None,
        metadata: Any = None,
    ) -> None:
        """Create an agent, unless there is one of that name."""
        self._add(NewAgent(name, kind, skills, role, label, _encode_optional(metadata)))

    def cancel(self, task_id: str) -> None:
        """Cancel a task, with all the tasks and asks that its turn began."""
        check_fields(cancellation := CancelledTask(task_id))
        if queue_of(task_id) is None:
            raise Invalid(f"{task_id!r:.80} is not an id that `assign` has returned")
        self._add(cancellation)

    def emit(self, value: Any) -> None:
        """Add an event to the stream of this input, soon and without waiting for the commit."""
        self._attempt.emit(encode(value))

    def spend(self, **amounts: float) -> None:
        """Record tokens or money. It counts even if the attempt fails or is cancelled."""
        given = {name: float(n) if isinstance(n, Decimal) else n for name, n in amounts.items()}
        spending.check(given)
        self._attempt.spend(given)

    def kb(self, name: str = DEFAULT) -> TurnKnowledgeBase:
        """A knowledge base whose edits are checked at once, and made only if the turn commits."""
        check_name(name, "name")
        return self._attempt.kb(name)

    def pages(self, project: str) -> Pages:
        """A project's pages. Writes take effect at once, and stay if the turn does not commit."""
        return Pages(self._attempt, project)

    def set_result(self, value: Any) -> None:
        """What a behavior does by returning a value, for `async with agent.turn()`."""
        self._attempt.set_result(stored(value, "the turn's result"))

    def _add(self, effect: Any) -> None:
        self._require_room()
        check_fields(effect)
        self._attempt.add(effect)

    def _require_room(self) -> None:
        if len((buffer := self._attempt.buffer).effects) < ITEMS_MAX:
            return
        count = len(buffer.entries) + len(buffer.messages) + len(buffer.tasks)
        if count + (sum(map(len, buffer.others.values())) if buffer.others else 0) >= ITEMS_MAX:
            raise TooLarge(f"a turn may append, send and assign {ITEMS_MAX:,} items in all")
