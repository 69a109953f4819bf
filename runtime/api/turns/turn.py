"""What a behavior is given: one input, and effects that are buffered until it commits."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from perdure.actors.agents import lifecycle, logs, memory
from perdure.actors.agents.timers import NewTimer, check_period
from perdure.actors.core.checks import ITEMS_MAX, check_fields, check_name
from perdure.actors.core.operation import Operation
from perdure.actors.core.records import AgentInfo, Skill, Source, TaskPriority
from perdure.actors.kb.records import DEFAULT
from perdure.actors.registry.skills import ListSkills, skills_of
from perdure.actors.turns.claim import Claim, Claimed
from perdure.actors.turns.commit import Commit
from perdure.actors.turns.effects import (
    NewEdits,
    NewEntry,
    NewEvolution,
    NewMessage,
    NewTask,
    NewTrim,
)
from perdure.api.pages import Pages
from perdure.api.turns.buffer import CancelledTimer, Forgotten, NewResult, Remembered
from perdure.api.turns.kb import PendingEdit, TurnKnowledgeBase, checked_edits
from perdure.api.turns.steps import Steps, stored
from perdure.api.turns.tracing import current_trace
from perdure.links.link import Link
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

    def __init__(
        self, link: Link, claimed: Claimed, deps: Any = None, migration: int | None = None
    ) -> None:
        self._link = link
        self._claimed = claimed
        self._deps = deps
        # The state version that it brings its agent to, if it is a migration.
        self._migration = migration
        self._body = _UNREAD
        self._over = False
        self._reads: dict[str, Encoded | None] = {}
        self._own_writes: list[str] = []
        self._kbs: dict[str, TurnKnowledgeBase] = {}
        self._steps = Steps(claimed, migration)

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

    @property
    def deps(self) -> Any:
        """What the program gave as `deps=`, such as its clients and pools."""
        return self._deps

    @property
    def step_key(self) -> str:
        """Inside a step: an idempotency key for outside services, the same on every attempt."""
        return self._steps.key

    def body_as(self, as_type: Any) -> Any:
        return decode(self._claimed.body, as_type, what="the body")

    async def recall(self, key: str, default: Any = None, *, as_type: Any = None) -> Any:
        check_name(key, "key")
        written = self._steps.buffer.memory
        text = written[key] if key in written else await self._read(key)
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
        merged = {**found, **self._steps.buffer.memory}
        return {key: decode(text) for key, text in merged.items() if text is not None}

    async def log(
        self, name: str, *, last: int | None = None, after: int | None = None, as_type: Any = None
    ) -> list[Any]:
        buffer = self._steps.buffer
        read = logs.ReadExcerpt(self.agent_name, name, last, self._claimed.lease, after=after)
        found = await self._link.call(read)
        new = [entry.value for entry in buffer.entries if entry.log == name]
        entries = found.entries + new[0 if after is None else max(0, after + 1 - found.length) :]
        count = min(n for n in (last, buffer.kept.get(name), len(entries)) if n is not None)
        kept = entries[len(entries) - count :]
        return [decode(text, as_type, what=f"an entry of {name!r}") for text in kept]

    async def evolution(self, *, as_type: Any = None) -> Any:
        read = memory.ReadEvolution(self.agent_name, self._claimed.lease)
        new = self._steps.buffer.evolution
        text = new.data if new else await self._link.call(read)
        return decode(text, as_type, what="the evolution data")

    async def info(self) -> AgentInfo:
        info: AgentInfo = decoded(await self._link.call(lifecycle.GetAgent(self.agent_name)))
        return info

    async def skills(self) -> list[Skill]:
        """The agent's own skills, as they are defined now."""
        return skills_of((await self.info()).skills, await self._link.call(ListSkills()))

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
        self._add(Remembered(key, encode(value)))

    def forget(self, key: str) -> None:
        check_name(key, "key")
        self._add(Forgotten(key))

    def append(self, log: str, value: Any) -> None:
        self._add(self._checked(NewEntry(log, encode(value))))

    def trim_log(self, name: str, *, keep: int) -> None:
        """Drop all but the newest entries. The others keep their indexes."""
        self._add(self._checked(NewTrim(name, keep)))

    def evolve(self, data: Any) -> None:
        self._add(NewEvolution(encode(data)))

    def set_timer(
        self, name: str, body: Any, *, delay: float, every: float | None = None, keep: bool = False
    ) -> None:
        """`delay` counts from the commit. With `keep`, a namesake's next time stays."""
        timer = self._checked(NewTimer(name, encode(body), delay, every, keep))
        check_period(every)
        self._add(timer)

    def cancel_timer(self, name: str) -> None:
        check_name(name, "name")
        self._add(CancelledTimer(name))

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
        message.token = self._steps.next_token()
        self._add(message)
        return f"msg_{message.token}"

    def assign(
        self, to: str, body: Any, *, priority: TaskPriority = "medium", metadata: Any = None
    ) -> str:
        """Returns the task's id. Its outcome arrives as a message with that as `in_reply_to`."""
        task = self._checked(NewTask(to, encode(body), priority, _encode_optional(metadata)))
        task.token = self._steps.next_token()
        self._add(task)
        return f"task_{task.token}@" + to

    def kb(self, name: str = DEFAULT) -> TurnKnowledgeBase:
        """A knowledge base whose edits are checked at once, and made only if the turn commits."""
        check_name(name, "name")
        if name not in self._kbs:
            self._kbs[name] = TurnKnowledgeBase(self._link, name, self._note_edit)
        return self._kbs[name]

    def _note_edit(self, edit: PendingEdit) -> None:
        self._require_open()
        self._steps.note(edit)

    def pages(self, project: str) -> Pages:
        """A project's pages. Writes take effect at once, and stay if the turn does not commit."""
        return Pages(_WhileOpen(self), project)

    def set_result(self, value: Any) -> None:
        """What a behavior does by returning a value, for `async with agent.turn()`."""
        self._add(NewResult(stored(value, "the turn's result")))

    def _add(self, effect: Any) -> None:
        self._require_open()
        self._steps.add(effect)

    def _checked(self, effect: Any) -> Any:
        self._require_room()
        check_fields(effect)
        return effect

    def _require_room(self) -> None:
        buffer = self._steps.buffer
        if len(buffer.entries) + len(buffer.messages) + len(buffer.tasks) >= ITEMS_MAX:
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


async def run_step(
    turn: Turn,
    name: str,
    function: Any,
    args: tuple[Any, ...],
    call: Callable[[], Any],
    as_type: Any,
) -> Any:
    turn._require_open()
    check_name(name, "name")
    text = await turn._steps.once(turn._link, turn.kb, name, function, args, call)
    return decode(text, as_type, what=f"the result {name!r}")


def note_own_write(turn: Turn, *marks: str) -> None:
    """The behavior has written to its agent past the turn, as it would on every run."""
    turn._own_writes += marks


async def commit_of(turn: Turn, next: Claim | None = None) -> Commit:
    close(turn)
    claimed, steps = turn._claimed, turn._steps
    if claimed.effects:
        steps.replay_the_rest(turn.kb)
    edited = (
        [NewEdits(name, await checked_edits(kb)) for name, kb in turn._kbs.items()]
        if turn._kbs
        else ()
    )
    return _VettedCommit(
        claimed.agent,
        claimed.lease,
        **steps.buffer.as_arguments(),
        reads=tuple(turn._reads),
        edit_kbs=edited,
        trace=current_trace(),
        state_version=turn._migration,
        next=next,
        repeatable=False,
        wait_for_room=next is None,
        own_writes=turn._own_writes,
        apart=True,
    )
