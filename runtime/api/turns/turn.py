"""What a behavior is given: one input, and effects that are buffered until it commits."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from perdure.actors.agents import lifecycle, memory
from perdure.actors.agents.timers import NewTimer, check_period
from perdure.actors.core.checks import ITEMS_MAX, check_fields, check_name
from perdure.actors.core.operation import Operation
from perdure.actors.core.records import AgentInfo, Skill, Source, TaskPriority
from perdure.actors.kb.records import DEFAULT
from perdure.actors.registry.skills import ListSkills, skills_of
from perdure.actors.turns.claim import Claim, Claimed
from perdure.actors.turns.commit import (
    Commit,
    NewEdits,
    NewEntry,
    NewEvolution,
    NewMessage,
    NewTask,
    message_id,
    task_ref,
)
from perdure.actors.turns.working import SaveOnce
from perdure.api.pages import Pages
from perdure.api.turns.kb import TurnKnowledgeBase, checked_edits
from perdure.api.turns.tracing import current_trace
from perdure.links.link import Link, shielded
from perdure.persist.errors import Invalid, TooLarge
from perdure.persist.values.codec import decode, encode
from perdure.persist.values.records import NULL, Encoded
from perdure.values import decoded

R = TypeVar("R")

_UNREAD: Any = object()


def _encode_optional(value: Any) -> Encoded:
    return NULL if value is None else encode(value)


class Turn:
    """Consuming the input and every write here are one commit. Reads see the turn's own writes."""

    def __init__(self, link: Link, claimed: Claimed) -> None:
        self._link = link
        self._claimed = claimed
        self._body = _UNREAD
        self._over = False
        self._result = NULL
        self._reads: dict[str, Encoded | None] = {}
        self._written: dict[str, Encoded] = {}
        self._forgotten: dict[str, None] = {}
        self._entries: list[NewEntry] = []
        self._evolution: NewEvolution | None = None
        self._timers: dict[str, NewTimer | None] = {}
        self._messages: list[NewMessage] = []
        self._tasks: list[NewTask] = []
        self._kbs: dict[str, TurnKnowledgeBase] = {}

    def __repr__(self) -> str:
        return f"<perdure.Turn of {self.agent_name!r}: {self.id}, attempt {self.attempt}>"

    @property
    def agent_name(self) -> str:
        return self._claimed.agent

    @property
    def id(self) -> str:
        """The id of the message, task or timer firing. It is the same on every attempt."""
        return self._claimed.id

    @property
    def attempt(self) -> int:
        """Counts from 1. Failures and crashes raise it; conflicts and clean exits do not."""
        return self._claimed.attempt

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

    def body_as(self, as_type: Any) -> Any:
        return decode(self._claimed.body, as_type, what="the body")

    async def recall(self, key: str, default: Any = None, *, as_type: Any = None) -> Any:
        check_name(key, "key")
        text = self._written.get(key)
        if text is None and key not in self._forgotten:
            text = await self._read(key)
        return default if text is None else decode(text, as_type, what=f"the key {key!r}")

    async def _read(self, key: str) -> Encoded | None:
        claimed = self._claimed
        if key not in self._reads:
            found = claimed.prefetched
            if key not in found:
                found = await self._link.call(memory.Recall(claimed.agent, key, claimed.lease))
            self._reads[key] = found.get(key)
        return self._reads[key]

    async def memory(self) -> dict[str, Any]:
        """All of it. The turn then runs again if anyone else changes any key meanwhile."""
        found = await self._link.call(memory.ReadMemory(self.agent_name, lease=self._claimed.lease))
        merged = {**found, **self._forgotten, **self._written}
        return {key: decode(text) for key, text in merged.items() if text is not None}

    async def log(self, name: str, *, last: int | None = None, as_type: Any = None) -> list[Any]:
        read = memory.ReadLog(self.agent_name, name, last, self._claimed.lease)
        entries = await self._link.call(read) + [e.value for e in self._entries if e.log == name]
        kept = entries if last is None else entries[max(0, len(entries) - last) :]
        return [decode(text, as_type, what=f"an entry of {name!r}") for text in kept]

    async def evolution(self, *, as_type: Any = None) -> Any:
        read = memory.ReadEvolution(self.agent_name, self._claimed.lease)
        text = self._evolution.data if self._evolution else await self._link.call(read)
        return decode(text, as_type, what="the evolution data")

    async def info(self) -> AgentInfo:
        info: AgentInfo = decoded(await self._link.call(lifecycle.GetAgent(self.agent_name)))
        return info

    async def skills(self) -> list[Skill]:
        """The agent's own skills, as they are defined now."""
        return skills_of((await self.info()).skills, await self._link.call(ListSkills()))

    async def once(
        self, name: str, async_fn: Callable[[], Awaitable[Any]], *, as_type: Any = None
    ) -> Any:
        """Call the function and save its result at once. Another attempt gets that with no call.

        The result is always read back from its stored form, so every attempt sees the same.
        """
        self._require_open()
        check_name(name, "name")
        claimed = self._claimed
        if name not in claimed.once:
            save = SaveOnce(claimed.agent, claimed.lease, name, encode(await async_fn()))
            # It has been paid for by now.
            with shielded(self._link):
                claimed.once[name] = await self._link.call(save)
        return decode(claimed.once[name], as_type, what=f"the result {name!r}")

    def remember(self, key: str, value: Any) -> None:
        self._require_open()
        check_name(key, "key")
        self._written[key] = encode(value)
        self._forgotten.pop(key, None)

    def forget(self, key: str) -> None:
        self._require_open()
        check_name(key, "key")
        self._written.pop(key, None)
        self._forgotten[key] = None

    def append(self, log: str, value: Any) -> None:
        self._entries.append(self._checked(NewEntry(log, encode(value))))

    def evolve(self, data: Any) -> None:
        self._evolution = self._checked(NewEvolution(encode(data)))

    def set_timer(self, name: str, body: Any, *, delay: float, every: float | None = None) -> None:
        """`delay` counts from the commit."""
        timer = self._checked(NewTimer(name, encode(body), delay, every))
        check_period(every)
        self._timers[name] = timer

    def cancel_timer(self, name: str) -> None:
        self._require_open()
        check_name(name, "name")
        self._timers[name] = None

    def send(self, to: str, body: Any, *, type: str = "user", metadata: Any = None) -> str:
        """Returns the message's id. If there is no such agent, it becomes a dead letter."""
        check_name(to, "to")
        return self._post(NewMessage(encode(body), to, None, type, _encode_optional(metadata)))

    def reply(self, body: Any, *, type: str = "reply", metadata: Any = None) -> str:
        """Send to the input's sender. The last reply is the turn's result, if it has no other."""
        return self._post(NewMessage(encode(body), None, None, type, _encode_optional(metadata)))

    def publish(self, topic: str, body: Any) -> str:
        check_name(topic, "topic")
        return self._post(NewMessage(encode(body), None, topic))

    def _post(self, message: NewMessage) -> str:
        check_name(message.type, "type")
        self._require_room()
        self._messages.append(message)
        return message_id(self._claimed.seed, len(self._messages) - 1)

    def assign(
        self, to: str, body: Any, *, priority: TaskPriority = "medium", metadata: Any = None
    ) -> str:
        """Returns the task's id. Its outcome arrives as a message with that as `in_reply_to`."""
        task = NewTask(to, encode(body), priority, _encode_optional(metadata))
        self._tasks.append(self._checked(task))
        return task_ref(self._claimed.seed, len(self._tasks) - 1, to)

    def kb(self, name: str = DEFAULT) -> TurnKnowledgeBase:
        """A knowledge base whose edits are checked at once, and made only if the turn commits."""
        check_name(name, "name")
        if name not in self._kbs:
            self._kbs[name] = TurnKnowledgeBase(self._link, name, self._require_open)
        return self._kbs[name]

    def pages(self, project: str) -> Pages:
        """A project's pages. Writes take effect at once, and stay if the turn does not commit."""
        return Pages(_WhileOpen(self), project)

    def set_result(self, value: Any) -> None:
        """What a behavior does by returning a value, for `async with agent.turn()`."""
        self._require_open()
        self._result = encode(value)

    def _checked(self, effect: Any) -> Any:
        self._require_room()
        check_fields(effect)
        return effect

    def _require_room(self) -> None:
        self._require_open()
        if len(self._entries) + len(self._messages) + len(self._tasks) >= ITEMS_MAX:
            raise TooLarge(f"a turn may append, send and assign {ITEMS_MAX:,} items in all")

    def _require_open(self) -> None:
        if self._over:
            raise Invalid("this turn is over, so nothing more can be written through it")


class _WhileOpen:
    """A link that refuses writes once its turn is over, since a thread cannot be stopped."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn

    async def call(self, op: Operation[R]) -> R:
        if op.spec.writes:
            self._turn._require_open()
        return await self._turn._link.call(op)


# orjson takes it for a dataclass only if it says so itself.
@dataclass
class _VettedCommit(Commit):  # type: ignore[misc]
    vetted = True


def relink(turn: Turn, link: Link) -> Turn:
    """For a turn that is handed to another thread before its first use."""
    turn._link = link
    return turn


def close(turn: Turn) -> None:
    turn._over = True


async def commit_of(
    turn: Turn, next: Claim | None = None, state_version: int | None = None
) -> Commit:
    close(turn)
    edited = (
        [NewEdits(name, await checked_edits(kb)) for name, kb in turn._kbs.items()]
        if turn._kbs
        else ()
    )
    timers = turn._timers
    return _VettedCommit(
        turn._claimed.agent,
        turn._claimed.lease,
        turn._result,
        reads=tuple(turn._reads),
        remember=turn._written,
        forget=tuple(turn._forgotten),
        append=tuple(turn._entries),
        evolve=turn._evolution,
        set_timers=tuple(filter(None, timers.values())) if timers else (),
        cancel_timers=tuple([name for name in timers if timers[name] is None]) if timers else (),
        send=tuple(turn._messages),
        assign=tuple(turn._tasks),
        edit_kbs=edited,
        trace=current_trace(),
        state_version=state_version,
        next=next,
        repeatable=False,
        wait_for_room=next is None,
    )
