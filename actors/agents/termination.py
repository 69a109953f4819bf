"""Stopping an agent, for a while or for good."""

from dataclasses import replace

from perdure.actors.agents import outcomes
from perdure.actors.agents.agent import TURN, Agent, ForAgent, awaited_key, profile_key, state_key
from perdure.actors.agents.retraction import RetractEverywhere
from perdure.actors.agents.state import TERMINATED, Held
from perdure.actors.core.dead_letters import PurgeSome, Sieve
from perdure.actors.core.machine import ROOM, read_record
from perdure.actors.core.operation import Continue, letter, operation
from perdure.actors.core.records import Message
from perdure.actors.core.retention import SPANS, span_prefix
from perdure.actors.core.steps import drop_steps
from perdure.actors.history.recording import failure_of
from perdure.actors.history.spending import spent_key
from perdure.actors.queues.disbanding import Disband
from perdure.actors.queues.membership import Enroll
from perdure.actors.queues.task_queue import queue_of
from perdure.actors.streams import DropStreams
from perdure.actors.topics import Enlist
from perdure.actors.turns import handover
from perdure.actors.turns.release import interrupt
from perdure.actors.waits.cancellation import Cancelled
from perdure.actors.waits.parked import (
    APPROVALS,
    PARKED,
    Parked,
    cancel_all,
    children_of,
    prefix_in,
)
from perdure.actors.waits.records import Outcome
from perdure.persist import keys
from perdure.persist.values.records import Encoded


def _stop_working(agent: Agent, *, for_good: bool) -> None:
    """A shared queue gets its task back. One of the agent's own stays, with its saved steps."""
    interrupt(agent)
    held = agent.state.held
    is_movable = held is not None and held.source == "task" and held.course is None
    if held and is_movable and (for_good or queue_of(held.name) != agent.name):
        handover.hand_back(agent, held)
    agent.rows.wake(TURN)


def _set_status(agent: Agent, status: str) -> None:
    agent.set_profile(replace(agent.require(), status=status))
    agent.edit().counters.status_changes += 1


@operation("terminate_agent", "member", command="agent terminate")
class TerminateAgent(ForAgent[None]):
    """Stop an agent from taking turns. It keeps its state, and its inputs wait."""

    agent: str

    async def apply(self, agent: Agent) -> None:
        if agent.require().status != TERMINATED:
            _set_status(agent, TERMINATED)
            _stop_working(agent, for_good=False)


@operation("resume_agent", "member", command="agent resume")
class ResumeAgent(ForAgent[None]):
    """Let a terminated agent take turns again."""

    agent: str

    async def apply(self, agent: Agent) -> None:
        if agent.require().status == TERMINATED:
            _set_status(agent, "idle")


@operation("delete_agent", "member", tool=True, command="agent delete")
class DeleteAgent(ForAgent[None]):
    """Remove an agent and all its state. Its waiting messages and tasks become dead letters.

    With `purge` they do not, and its dead letters and unread messages to others go too.
    """

    agent: str
    idempotency_key: str | None = None
    purge: bool = False

    async def apply(self, agent: Agent) -> Continue | None:
        profile, rows = agent.require(), agent.rows
        _stop_working(agent, for_good=True)
        rest = Dismantle(agent.name, agent.node.now(), self.purge)
        if (held := agent.state.held) and held.source != "timer":
            await rest.end_turn(agent, held)
            agent.pass_on(held)
        elif held:
            agent.let_go(held)
        rows.delete(profile_key(agent.name))
        rows.delete(state_key(agent.name))
        rows.delete(spent_key(agent.name))
        rows.letters += [Enlist(topic, agent.name, False) for topic in profile.topics]
        rows.letters += [Enroll(queue, agent.name, None) for queue in profile.queues]
        rows.send(Disband(agent.name, self.purge))
        rows.send(DropStreams(agent.name))
        rows.tell("agent", agent=agent.name, status="deleted")
        rows.wake(ROOM)
        agent.start_over()
        agent.node.scheduler.withdraw(agent.name, profile.kind, exists=False)
        return await rest.apply(agent)


@letter("dismantle")
class Dismantle(ForAgent[None]):
    """Removes the rows of an agent that is already gone."""

    agent: str
    at: float
    purge: bool
    after: str | None = None

    async def apply(self, agent: Agent) -> Continue | None:
        rows, awaited = agent.rows, awaited_key(agent.prefix, "")
        apart = [prefix_in(table, agent.name) for table in (APPROVALS, PARKED)]
        # The parked turns come first, since each needs its input.
        found, last = await rows.page(apart[1], after=None)
        for key, text in found:
            await self.end_turn(agent, read_record(key, text, Parked).held)
            rows.delete(key)
        if last is not None:
            return Continue(self)
        spans, history = SPANS + span_prefix(agent), agent.prefix + "history/"
        found, last = await rows.page(agent.prefix, apart[0], spans, after=self.after)
        for key, text in found:
            if key.startswith(agent.prefix + "inbox/") and key not in rows.writes:
                self.give_up(agent, read_record(key, text, Message[Encoded]))
            elif key.startswith(history) and (failure := failure_of(agent.name, key, text)):
                rows.delete(failure)
            elif key.startswith(awaited):
                rows.wake(keys.unescape(key.removeprefix(awaited)))
            rows.delete(key)
        if last is not None:
            return Continue(replace(self, after=last))
        if self.purge:
            rows.send(RetractEverywhere(agent.name, self.at))
            rows.send(PurgeSome(Sieve(agent=agent.name)))
        return None

    async def end_turn(self, agent: Agent, held: Held) -> None:
        rows = agent.rows
        if held.course is not None and held.course.has_children:
            children = (await children_of(agent, held.name)).items()
            cancel_all(agent, [(child.to, id) for id, child in children if child.outcome is None])
        if held.source == "message":
            self.give_up(
                agent, replace(await rows.require(held.row, Message[Encoded]), seed=held.seed)
            )
        elif self.purge:
            rows.send(Cancelled(held.name))
            drop_steps(rows, held.seed)
        else:
            # Its queue knows its seed, and may have made the dead letter already.
            rows.send(handover.Finish(held.name, held.failures, error=self._reason(agent)))
        rows.delete(held.row)

    def _reason(self, agent: Agent) -> str:
        return f"the agent {agent.name!r} was deleted"

    def give_up(self, agent: Agent, message: Message[Encoded]) -> None:
        outcomes.answer(agent, message, Outcome(error=self._reason(agent)))
        if self.purge:
            drop_steps(agent.rows, message.seed)
        else:
            outcomes.bury(agent, message, self._reason(agent))
