"""Topics. Each is an actor that turns one publication into a letter for every subscriber."""

from dataclasses import replace
from typing import ClassVar

from sortedcontainers import SortedSet

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.agents.inbox import Deliver, count_sent
from perdure.actors.core import caps
from perdure.actors.core.machine import ROOM, Machine
from perdure.actors.core.operation import Address, Continue, Operation, Wait, letter, operation
from perdure.actors.core.records import Message
from perdure.persist import keys
from perdure.persist.store import PAGE_BYTES, PAGE_ROWS
from perdure.persist.values.records import NULL, Encoded


class Topic(Machine):
    table = "topic"

    async def load(self) -> None:
        found = await self.rows.scan(self.key(""))
        self.subscribers = SortedSet(keys.unescape(key.rpartition("/")[2]) for key, _ in found)

    def key(self, agent: str) -> str:
        return f"{self.prefix}subscriber/{keys.escape(agent)}"

    def full_subscriber(self) -> str | None:
        full = self.node.bus.full_receivers()
        return min(
            (n for table, n in full if table == Agent.table and n in self.subscribers), default=None
        )


@letter("fan_out")
class FanOut(Operation[str]):
    """Subscriptions wait until it is over, so it reaches those of its first piece's time."""

    topic: str
    message: Message[Encoded]
    sent: int = 0

    def owner(self) -> Address:
        return Topic, self.topic

    async def apply(self, topic: Topic) -> str | Continue:
        end = self.sent + min(PAGE_ROWS, 1 + PAGE_BYTES // len(self.message.body))
        for agent in topic.subscribers.islice(self.sent, end):
            topic.rows.send(Deliver(agent, self.message))
        is_over = end >= len(topic.subscribers)
        return self.message.id if is_over else Continue(replace(self, sent=end))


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

    async def apply(self, topic: Topic) -> str | Continue:
        message = Message(
            id=topic.node.new_id("msg"),
            body=self.body,
            sender=self.sender,
            topic=self.topic,
            sent_at=topic.node.now(),
            metadata=NULL,
            trace=self.trace,
        )
        if full := topic.full_subscriber():
            raise caps.backpressure(full)
        await count_sent(topic, self.sender)
        return await FanOut(self.topic, message).apply(topic)


@letter("announce")
class Announce(Operation[None]):
    topic: str
    message: Message[Encoded]

    def owner(self) -> Address:
        return Topic, self.topic

    async def apply(self, topic: Topic) -> Wait | Continue | None:
        if topic.full_subscriber():
            return Wait(ROOM)
        rest = await FanOut(self.topic, self.message).apply(topic)
        return rest if isinstance(rest, Continue) else None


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
            topic.subscribers.add(self.agent)
        else:
            topic.rows.delete(topic.key(self.agent))
            topic.subscribers.discard(self.agent)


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
