"""Taking unread messages back: those of a purged agent, and those that are cancelled."""

from collections.abc import Sequence
from dataclasses import replace

from perdure.actors.agents import outcomes
from perdure.actors.agents.agent import STATES, Agent, ForAgent, inbox_key
from perdure.actors.agents.outcomes import CANCELLED
from perdure.actors.agents.state import AgentState
from perdure.actors.core.machine import ROOM, read_record
from perdure.actors.core.operation import Address, Continue, Operation, letter
from perdure.actors.core.records import Message
from perdure.actors.core.retention import Sweeper
from perdure.actors.core.steps import drop_steps
from perdure.actors.waits.records import Outcome
from perdure.persist import keys
from perdure.persist.values.records import Encoded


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
class Retract(ForAgent[bool]):
    """The messages that stay move up, so that the inbox ends with no gaps. True if any went."""

    bulky = True

    agent: str
    sender: str | None = None
    sent_by: float = 0
    after: str | None = None
    removed: int = 0
    # In place of a sender.
    ids: Sequence[str] = ()

    def _is_meant(self, message: Message[Encoded]) -> bool:
        if self.sender is None:
            return message.id in self.ids
        # An assigner must still hear that its task has failed.
        is_theirs = message.sender == self.sender and message.type != "task_failed"
        return is_theirs and message.sent_at <= self.sent_by

    async def apply(self, agent: Agent) -> Continue | bool:
        reason = CANCELLED if self.sender is None else "its sender was purged"
        state, rows, removed = agent.edit(), agent.rows, self.removed
        found, last = await rows.page(agent.prefix + "inbox/", after=self.after)
        for key, text in found:
            message, number = read_record(key, text, Message[Encoded]), int(key[-15:])
            if number < state.inbox_head:
                if state.held and state.held.holder is None and self._is_meant(message):
                    agent.let_go(state.held)
                    await outcomes.conclude(agent, message, error=reason)
            elif self._is_meant(message):
                rows.delete(key)
                drop_steps(rows, message.seed)
                await outcomes.conclude(agent, message, error=reason)
                if self.sender is None and not (message.parent or message.awaited):
                    await outcomes.keep(agent, message.id, Outcome(error=reason))
                removed += 1
            elif removed:
                rows.delete(key)
                rows.put(inbox_key(agent.prefix, number - removed), text)
        if last is not None:
            return Continue(replace(self, after=last, removed=removed))
        agent.shorten_inbox(removed)
        rows.wake(ROOM)
        return removed > 0
