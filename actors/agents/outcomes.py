"""How messages end: as a dead letter, or with a result for a sender who waits."""

from dataclasses import dataclass

from perdure.actors.agents.agent import Agent, ForAgent, awaited_key
from perdure.actors.core.dead_letters import Bury
from perdure.actors.core.operation import Wait, operation
from perdure.actors.core.records import Message, Source
from perdure.actors.core.retention import Retained
from perdure.persist.errors import NotFound
from perdure.persist.values import records
from perdure.persist.values.records import NULL, Encoded


@dataclass(frozen=True)
class Outcome:
    result: Encoded = NULL
    error: str | None = None


async def conclude(
    agent: Agent, message: Message[Encoded], result: Encoded = NULL, error: str | None = None
) -> None:
    if message.awaited:
        agent.rows.delete(awaited_key(agent.prefix, message.id))
        await Retained(agent, "outcome").put(message.id, records.dump(Outcome(result, error)))
        agent.rows.wake(message.id)


def bury(agent: Agent, message: Message[Encoded], reason: str, attempts: int = 0) -> None:
    source: Source = "message" if message.timer is None else "timer"
    agent.rows.send(Bury(agent.name, source, reason, agent.node.now(), message, None, attempts))


async def give_up(agent: Agent, message: Message[Encoded], reason: str, attempts: int = 0) -> None:
    bury(agent, message, reason, attempts)
    await conclude(agent, message, error=reason)


@operation("wait_for_message", "read-only", tool=True)
class WaitForMessage(ForAgent[Outcome | None]):
    """Wait for the turn of a message that was sent as `awaited`. Null means the timeout passed."""

    agent: str
    message_id: str
    timeout: float | None = None

    async def apply(self, agent: Agent) -> Outcome | Wait:
        agent.require()
        if await agent.rows.get(awaited_key(agent.prefix, self.message_id)):
            return Wait(self.message_id)
        if text := await Retained(agent, "outcome").get(self.message_id):
            return records.load(text, Outcome)
        raise NotFound(
            f"the message {self.message_id!r} was not awaited, or its result has expired"
        )
