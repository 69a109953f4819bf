"""Messages: sending them to an agent, listing them and taking them out."""

from typing import ClassVar

from perdure.actors import caps
from perdure.actors.agent import Agent, ForAgent, inbox_key
from perdure.actors.dead_letters import Bury
from perdure.actors.machine import ROOM, read_record
from perdure.actors.operation import Address, Operation, Wait, letter, operation
from perdure.actors.records import Message, MessagePriority
from perdure.persist.records import NULL, Encoded


def bury(agent: Agent, message: Message[Encoded], reason: str) -> None:
    agent.rows.send(Bury(agent.name, "message", reason, agent.node.now(), message))


async def _accept(agent: Agent, message: Message[Encoded], *, by_letter: bool) -> Wait | None:
    if agent.state.inbox_size >= agent.node.limits.queue_cap:
        verdict = await caps.overflow(agent, "inbox", by_letter=by_letter)
        if verdict == "wait":
            return Wait(ROOM)
        if verdict == "bury":
            bury(agent, message, f"rejected: {caps.reason(agent, 'inbox')}")
            return None
        oldest = await agent.pop_message()
        if verdict == "evict":
            bury(agent, oldest, f"evicted: {caps.reason(agent, 'inbox')}")
            agent.edit().evicted += 1
        else:
            agent.edit().dropped += 1
    agent.push_message(message)
    return None


@operation("send", "member")
class Send(Operation[str]):
    """Put a message in an agent's inbox. Returns its id."""

    by_bus: ClassVar[bool] = True

    to: str
    body: Encoded
    sender: str | None = None
    type: str = "user"
    priority: MessagePriority = "normal"
    metadata: Encoded = NULL
    idempotency_key: str | None = None

    def owner(self) -> Address:
        return Agent, self.to

    async def apply(self, agent: Agent) -> str:
        agent.require()
        message = Message(
            id=agent.node.new_id("msg"),
            body=self.body,
            sender=self.sender,
            type=self.type,
            priority=self.priority,
            sent_at=agent.node.now(),
            metadata=self.metadata,
        )
        await _accept(agent, message, by_letter=False)
        return message.id


@letter("deliver")
class Deliver(ForAgent[None]):
    agent: str
    message: Message[Encoded]

    async def apply(self, agent: Agent) -> Wait | None:
        if agent.profile is None:
            bury(agent, self.message, f"there is no agent named {agent.name!r}")
            return None
        return await _accept(agent, self.message, by_letter=True)


async def _read(agent: Agent, offset: int, limit: int | None) -> list[Message[Encoded]]:
    agent.require()
    first = agent.state.inbox_head + offset
    after = inbox_key(agent.prefix, first - 1) if first else None
    found = await agent.rows.scan(agent.prefix + "inbox/", after=after, limit=limit)
    return [read_record(key, text, Message[Encoded]) for key, text in found]


@operation("list_messages", "read-only")
class ListMessages(ForAgent[list[Message[Encoded]]]):
    """List the messages that wait for an agent, oldest first. Removes nothing."""

    agent: str
    offset: int = 0
    limit: int | None = None

    async def apply(self, agent: Agent) -> list[Message[Encoded]]:
        return await _read(agent, self.offset, self.limit)


@operation("take_messages", "member")
class TakeMessages(ForAgent[list[Message[Encoded]]]):
    """Remove and return the messages that wait for an agent, oldest first."""

    agent: str
    limit: int | None = None
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> list[Message[Encoded]]:
        messages = await _read(agent, 0, self.limit)
        for _ in messages:
            agent.discard_message()
        return messages
