"""How messages end: as a dead letter, or with a result for a sender who waits."""

from dataclasses import replace

from perdure.actors.agents.agent import Agent, ForAgent, awaited_key
from perdure.actors.agents.inbox_index import InboxIndex
from perdure.actors.core.dead_letters import Bury
from perdure.actors.core.operation import Wait, operation
from perdure.actors.core.records import Message, Source
from perdure.actors.core.retention import Retained
from perdure.actors.history import entries
from perdure.actors.history.reading import views
from perdure.actors.streams import EndStream, stream_prefix
from perdure.actors.waits import parked as parking
from perdure.actors.waits.children import Answer
from perdure.actors.waits.records import Outcome
from perdure.persist.errors import NotFound
from perdure.persist.values import records
from perdure.persist.values.records import NULL, Encoded

CANCELLED = "it was cancelled"
# What marks an awaited message that has a stream.
_STREAM = b"true"


def answer(agent: Agent, message: Message[Encoded], outcome: Outcome) -> None:
    if message.parent is not None and message.sender is not None:
        agent.rows.send(Answer(message.sender, message.parent, message.id, outcome))


async def conclude(
    agent: Agent, message: Message[Encoded], result: Encoded = NULL, error: str | None = None
) -> None:
    answer(agent, message, outcome := Outcome(result, error))
    if message.awaited:
        has_stream = await agent.rows.get(key := awaited_key(agent.prefix, message.id)) == _STREAM
        # One that was a dead letter may have a stream from before.
        has_stream |= message.seed is not None
        agent.rows.delete(key)
        agent.rows.wake(message.id)
        await keep(agent, message.id, outcome, has_stream=has_stream)
        if has_stream:
            agent.rows.send(EndStream(agent.name, message.id, outcome))


async def keep(
    agent: Agent, message_id: str, outcome: Outcome, *, has_stream: bool = False
) -> None:
    streams = [stream_prefix(agent.name, message_id)] * has_stream
    await Retained(agent, "outcome").put(message_id, records.dump(outcome), *streams)


def _awaited(message: Message[Encoded]) -> Message[Encoded]:
    """By somebody who has come later. Its sender still expects any reply in a mailbox."""
    return replace(message, awaited=True, keep_reply=True)


async def reopen(agent: Agent, message: Message[Encoded]) -> Message[Encoded]:
    """For a dead letter that is retried. Its failure no longer counts, nor ends its stream."""
    await Retained(agent, "outcome").remove(message.id)
    return message if message.awaited else _awaited(message)


def attach(agent: Agent, row: str, message: Message[Encoded]) -> None:
    """Have the message's end added to its stream."""
    if not message.awaited:
        agent.amend(row, _awaited(message))
    agent.rows.put(awaited_key(agent.prefix, message.id), _STREAM)


def bury(agent: Agent, message: Message[Encoded], reason: str, attempts: int = 0) -> None:
    source: Source = "message" if message.timer is None else "timer"
    agent.rows.send(Bury(agent.name, source, reason, agent.node.now(), message, None, attempts))


async def give_up(agent: Agent, message: Message[Encoded], reason: str, attempts: int = 0) -> None:
    bury(agent, message, reason, attempts)
    await conclude(agent, message, error=reason)


@operation("wait_for_message", "read-only", tool=True)
class WaitForMessage(ForAgent[Outcome | None]):
    """Wait for the outcome of a message's turn. Null means the timeout passed."""

    agent: str
    message_id: str
    timeout: float | None = None

    async def apply(self, agent: Agent) -> Outcome | Wait:
        agent.require()
        if await agent.rows.get(key := awaited_key(agent.prefix, self.message_id)):
            return Wait(self.message_id)
        if isinstance(found := await fate_of(agent, self.message_id), Outcome):
            return found
        agent.amend(found[0], _awaited(found[1]))
        agent.rows.put(key, NULL)
        return Wait(self.message_id)


async def fate_of(agent: Agent, message_id: str) -> Outcome | tuple[str, Message[Encoded]]:
    """Its outcome, or else the row in which it waits."""
    agent.require()
    text = await Retained(agent, "outcome").get(message_id)
    outcome = None if text is None else records.load(text, Outcome)
    if outcome is not None and outcome.error in (None, CANCELLED):
        return outcome
    # One that has failed may have been retried since.
    if found := await _find(agent, message_id) or outcome:
        return found
    own = {
        n: e
        for n, e in (await entries.of_input(agent, message_id)).items()
        if e.input_id == message_id
    }
    if own and (last := (await views(agent, {max(own): own[max(own)]}))[0]).outcome != "waiting":
        return Outcome(last.result, last.error)
    raise NotFound(f"{agent.name!r} has no message {message_id!r}, and keeps no result of one")


async def _find(agent: Agent, message_id: str) -> tuple[str, Message[Encoded]] | None:
    """A message whose turn is not over, with its row."""
    held, parked = agent.state.held, await parking.load(agent, message_id)
    for each in (held, parked and parked.held):
        if each and (each.source, each.name) == ("message", message_id):
            return each.row, await agent.rows.require(each.row, Message[Encoded])
    index = agent.inbox_index = agent.inbox_index or InboxIndex(agent.rows, agent.prefix)
    key = await index.find(message_id, agent.state.inbox_head, agent.state.inbox_tail)
    return None if key is None else (key, await agent.rows.require(key, Message[Encoded]))
