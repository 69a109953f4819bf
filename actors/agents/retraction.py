"""Taking a purged agent's unread messages out of the other agents' inboxes."""

from dataclasses import replace

from perdure.actors.agents import outcomes
from perdure.actors.agents.agent import STATES, Agent, AgentState, ForAgent, inbox_key
from perdure.actors.core.machine import ROOM, read_record
from perdure.actors.core.operation import Address, Continue, Operation, letter
from perdure.actors.core.records import Message
from perdure.actors.core.retention import Sweeper
from perdure.actors.core.steps import drop_steps
from perdure.persist import keys
from perdure.persist.values.records import Encoded

_PURGED = "its sender was purged"


@letter("retract_everywhere")
class RetractEverywhere(Operation[None]):
    sender: str
    sent_by: float
    after: str | None = None

    def owner(self) -> Address:
        return Sweeper, ""

    async def apply(self, sweeper: Sweeper) -> Continue | None:
        sweeper.rows.gate = sweeper.node.store.newest
        found, last = await sweeper.rows.page(STATES, after=self.after)
        for key, text in found:
            state = read_record(key, text, AgentState)
            if state.inbox_size or state.held:
                name = keys.unescape(key.removeprefix(STATES))
                sweeper.rows.send(Retract(name, self.sender, self.sent_by))
        return None if last is None else Continue(replace(self, after=last))


@letter("retract")
class Retract(ForAgent[None]):
    """The messages that stay move up, so that the inbox ends with no gaps."""

    bulky = True

    agent: str
    sender: str
    sent_by: float
    after: str | None = None
    removed: int = 0

    def _is_meant(self, message: Message[Encoded]) -> bool:
        # An assigner must still hear that its task has failed.
        is_theirs = message.sender == self.sender and message.type != "task_failed"
        return is_theirs and message.sent_at <= self.sent_by

    async def apply(self, agent: Agent) -> Continue | None:
        state, rows, removed = agent.edit(), agent.rows, self.removed
        found, last = await rows.page(agent.prefix + "inbox/", after=self.after)
        for key, text in found:
            message, number = read_record(key, text, Message[Encoded]), int(key[-15:])
            if number < state.inbox_head:
                if state.held and state.held.holder is None and self._is_meant(message):
                    agent.let_go(state.held)
                    await outcomes.conclude(agent, message, error=_PURGED)
            elif self._is_meant(message):
                rows.delete(key)
                drop_steps(rows, message.seed)
                await outcomes.conclude(agent, message, error=_PURGED)
                removed += 1
            elif removed:
                rows.delete(key)
                rows.put(inbox_key(agent.prefix, number - removed), text)
        if last is not None:
            return Continue(replace(self, after=last, removed=removed))
        agent.shorten_inbox(removed)
        rows.wake(ROOM)
        return None
