"""Topics. Each is an actor that turns one publication into a letter for every subscriber."""

from dataclasses import replace
from typing import ClassVar

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.agents.inbox import Deliver, count_sent
from perdure.actors.core import caps
from perdure.actors.core.machine import ROOM, Machine
from perdure.actors.core.operation import Address, Operation, Wait, letter, operation
from perdure.actors.core.records import Message
from perdure.persist import keys
from perdure.persist.errors import QueueFull
from perdure.persist.values.records import NULL, Encoded


class Topic(Machine):
    table = "topic"

    async def load(self) -> None:
        found = await self.rows.scan(self.key(""))
        self.subscribers = {keys.unescape(key.rpartition("/")[2]): None for key, _ in found}

    def key(self, agent: str) -> str:
        return f"{self.prefix}subscriber/{keys.escape(agent)}"

    async def fan_out(self, message: Message[Encoded]) -> bool:
        letters = [Deliver(agent, message) for agent in self.subscribers]
        if await caps.has_backpressure(self, letters):
            return False
        self.rows.letters += letters
        return True


@operation("publish", "member", tool=True)
class Publish(Operation[str]):
    """Put a message in the inbox of each of a topic's subscribers. Returns its id."""

    by_bus: ClassVar[bool] = True

    topic: str
    body: Encoded
    sender: str | None = None
    idempotency_key: str | None = None
    trace: str | None = None

    def owner(self) -> Address:
        return Topic, self.topic

    async def apply(self, topic: Topic) -> str:
        message = Message(
            id=topic.node.new_id("msg"),
            body=self.body,
            sender=self.sender,
            topic=self.topic,
            sent_at=topic.node.now(),
            metadata=NULL,
            trace=self.trace,
        )
        if not await topic.fan_out(message):
            raise QueueFull(
                f"the inbox of a subscriber to {self.topic!r} is full, and so are the dead "
                "letters; purge or retry them"
            )
        await count_sent(topic, self.sender)
        return message.id


@letter("announce")
class Announce(Operation[None]):
    topic: str
    message: Message[Encoded]

    def owner(self) -> Address:
        return Topic, self.topic

    async def apply(self, topic: Topic) -> Wait | None:
        return None if await topic.fan_out(self.message) else Wait(ROOM)


@letter("enlist")
class Enlist(Operation[None]):
    topic: str
    agent: str
    subscribed: bool

    def owner(self) -> Address:
        return Topic, self.topic

    async def apply(self, topic: Topic) -> None:
        if self.subscribed:
            topic.rows.put(topic.key(self.agent), NULL)
            topic.subscribers[self.agent] = None
        else:
            topic.rows.delete(topic.key(self.agent))
            topic.subscribers.pop(self.agent, None)


@operation("subscribe", "member", tool=True)
class Subscribe(ForAgent[None]):
    """Have what is published to a topic from now on delivered to an agent."""

    agent: str
    topic: str

    async def apply(self, agent: Agent) -> None:
        profile = agent.require()
        if self.topic not in profile.topics:
            agent.set_profile(replace(profile, topics=(*profile.topics, self.topic)))
            agent.rows.send(Enlist(self.topic, agent.name, True))


@operation("unsubscribe", "member", tool=True)
class Unsubscribe(ForAgent[None]):
    """End an agent's subscription to a topic, if it has one."""

    agent: str
    topic: str

    async def apply(self, agent: Agent) -> None:
        profile = agent.require()
        if self.topic in profile.topics:
            others = tuple(topic for topic in profile.topics if topic != self.topic)
            agent.set_profile(replace(profile, topics=others))
            agent.rows.send(Enlist(self.topic, agent.name, False))
