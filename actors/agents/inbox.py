"""Messages: sending them to an agent, listing them and taking them out."""

from typing import ClassVar

from perdure.actors.agents import outcomes
from perdure.actors.agents.agent import (
    KEPT_BYTES_MAX,
    MAILBOX_KIND,
    Agent,
    ForAgent,
    inbox_key,
    no_such_agent,
    profile_key,
)
from perdure.actors.agents.spawning import spawn_if_absent
from perdure.actors.core import caps
from perdure.actors.core.machine import ROOM, Machine, read_record
from perdure.actors.core.operation import Address, Operation, Wait, letter, letter_named, operation
from perdure.actors.core.records import Message, MessagePriority, Profile
from perdure.actors.core.steps import drop_steps
from perdure.actors.waits.children import Answer
from perdure.actors.waits.records import Outcome
from perdure.persist.values import codec
from perdure.persist.values.records import NULL, Encoded

# About what a message's letter holds besides its body and metadata.
_ENVELOPE_BYTES = 400


async def _accept(agent: Agent, message: Message[Encoded], *, by_letter: bool) -> Wait | None:
    if agent.state.inbox_size >= agent.node.limits.queue_cap:
        verdict = await caps.overflow(agent, "inbox", by_letter=by_letter)
        full = caps.reason(agent, "inbox")
        if verdict == "wait":
            return Wait(ROOM)
        if verdict == "bury":
            await outcomes.give_up(agent, message, f"rejected: {full}")
            return None
        oldest = await agent.first_message()
        agent.rows.delete(agent.pass_first_message())
        if verdict == "evict":
            await outcomes.give_up(agent, oldest, f"evicted: {full}")
            agent.edit().evicted += 1
        else:
            await outcomes.conclude(agent, oldest, error=f"dropped: {full}")
            drop_steps(agent.rows, oldest.seed)
            agent.edit().dropped += 1
    agent.push_message(message)
    return None


async def count_sent(receiver: Machine, sender: str | None) -> None:
    """An outside caller may send in an agent's name."""
    if sender is not None and await receiver.node.store.peek(profile_key(sender)):
        receiver.rows.send(CountSent(sender))


@letter("count_sent")
class CountSent(ForAgent[None]):
    agent: str

    async def apply(self, agent: Agent) -> None:
        if agent.profile is not None:
            agent.edit().counters.messages_sent += 1


@operation("send", "member", tool=True, command="agent send")
class Send(Operation[str]):
    """Put a message in an agent's inbox. Returns its id.

    If it is `awaited`, the result of its turn is kept for `wait_for_message`. With a `kind`, an
    agent that is absent is spawned. An awaited message's last reply, if its result holds that, goes
    to the mailbox of a sender who is no agent only with `keep_reply`.
    """

    by_bus: ClassVar[bool] = True

    to: str
    body: Encoded
    sender: str | None = None
    type: str = "user"
    priority: MessagePriority = "normal"
    metadata: Encoded = NULL
    idempotency_key: str | None = None
    awaited: bool = False
    trace: str | None = None
    kind: str | None = None
    keep_reply: bool = False

    def owner(self) -> Address:
        return Agent, self.to

    async def apply(self, agent: Agent) -> str:
        if self.kind is not None:
            await spawn_if_absent(agent, self.kind)
        agent.require()
        message = Message(
            id=agent.node.new_id("msg"),
            body=self.body,
            sender=self.sender,
            type=self.type,
            priority=self.priority,
            awaited=self.awaited,
            keep_reply=self.keep_reply,
            sent_at=agent.node.now(),
            metadata=self.metadata,
            trace=self.trace,
        )
        await _accept(agent, message, by_letter=False)
        await count_sent(agent, self.sender)
        return message.id


@operation("converse", "member", internal=True)
class Converse(ForAgent[str]):
    """Send for a person who follows the message's stream, and so needs no mailbox."""

    by_bus: ClassVar[bool] = True

    agent: str
    body: Encoded
    sender: str | None = None
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> str:
        agent.require()
        message = Message(
            id=agent.node.new_id("msg"),
            body=self.body,
            sender=self.sender,
            awaited=True,
            streams_replies=True,
            sent_at=agent.node.now(),
            metadata=NULL,
        )
        await _accept(agent, message, by_letter=False)
        return message.id


@letter("deliver")
class Deliver(ForAgent[None]):
    bulky = True

    agent: str
    message: Message[Encoded]
    # A reply waits for its receiver to fetch it, even if that is no agent.
    open_mailbox: bool = False
    # Of a reply that the asker gets as a result anyway, and so only an agent is sent.
    is_copy: bool = False
    # The kind to spawn the agent as, if it is absent.
    kind: str | None = None
    # Of a task's outcome: the turn that has assigned it, and takes it if it is still open.
    for_turn: str | None = None

    @property
    def brief_bytes(self) -> int | None:
        size = len(self.message.body) + len(self.message.metadata)
        return size + _ENVELOPE_BYTES if size <= KEPT_BYTES_MAX else None

    async def apply(self, agent: Agent) -> Wait | None:
        if self.for_turn is not None and await self._as_answer(self.for_turn).apply(agent):
            return None
        if self.kind is not None:
            await spawn_if_absent(agent, self.kind)
        if self.is_copy and (agent.profile is None or agent.profile.kind == MAILBOX_KIND):
            return None
        if agent.profile is None and self.open_mailbox:
            name, now = agent.name, agent.node.now()
            agent.set_profile(
                Profile(name=name, kind=MAILBOX_KIND, label=name, created_at=now, metadata=NULL)
            )
        if agent.profile is None:
            # A task that was cancelled with its deleted assigner has nobody to tell.
            if self.for_turn is None:
                outcomes.bury(agent, self.message, f"there is no agent named {agent.name!r}")
                outcomes.answer(agent, self.message, Outcome(error=str(no_such_agent(agent.name))))
            return None
        if self.message.parent is not None and agent.state.holding and not agent.is_suspected:
            agent.is_suspected = True
            agent.rows.send(letter_named("suspect", agent.name))
        if self.message.seed is not None:
            return await _accept(agent, await outcomes.reopen(agent, self.message), by_letter=True)
        return await _accept(agent, self.message, by_letter=True)

    def _as_answer(self, turn: str) -> Answer:
        told = self.message
        failure = codec.decode(told.body) if told.type == "task_failed" else {}
        outcome = Outcome(error=failure["error"]) if failure else Outcome(told.body)
        status = failure.get("status", "completed")
        return Answer(self.agent, turn, told.in_reply_to or "", outcome, told.sender, status)


async def waiting(
    agent: Agent, offset: int = 0, limit: int | None = None
) -> list[Message[Encoded]]:
    """One that waits for another attempt comes first. One that is being worked on is left out."""
    agent.require()
    state, messages = agent.state, []
    if state.held is not None and state.holds_waiting("message", agent.node.processes):
        if offset == 0 and limit != 0:
            messages.append(await agent.rows.require(state.held.row, Message[Encoded]))
        offset = max(0, offset - 1)
    first, left = state.inbox_head + offset, None if limit is None else limit - len(messages)
    after = inbox_key(agent.prefix, first - 1) if first else None
    found = await agent.rows.scan(agent.prefix + "inbox/", after=after, limit=left)
    return messages + [read_record(key, text, Message[Encoded]) for key, text in found]


@operation("list_messages", "read-only", tool=True, command="agent messages")
class ListMessages(ForAgent[list[Message[Encoded]]]):
    """List the messages that wait for an agent, oldest first. Removes nothing."""

    agent: str
    offset: int = 0
    limit: int | None = None

    async def apply(self, agent: Agent) -> list[Message[Encoded]]:
        return await waiting(agent, self.offset, self.limit)


@operation("take_messages", "member", tool=True)
class TakeMessages(ForAgent[list[Message[Encoded]]]):
    """Remove and return the messages that wait for an agent, oldest first."""

    agent: str
    limit: int | None = None
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> list[Message[Encoded]]:
        messages = await waiting(agent, 0, self.limit)
        for message in messages:
            state = agent.state
            if state.held is not None and state.holds_waiting("message", agent.node.processes):
                agent.let_go(state.held)
            else:
                agent.rows.delete(agent.pass_first_message())
                drop_steps(agent.rows, message.seed)
            await outcomes.conclude(agent, message, error="it was taken out of the inbox")
        if messages:
            agent.rows.tell("messages_taken", agent=agent.name)
        return messages
