"""Cancelling inputs with all that their turns began, across agents and nodes.

It takes two sweeps. The first goes down the whole tree, removes what has not started and dooms the
rest. Only the second ends the turns that run, so that no place which it frees goes to one of them.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from perdure.actors.agents import outcomes
from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.agents.outcomes import CANCELLED
from perdure.actors.agents.retraction import Retract
from perdure.actors.agents.state import Course, Held
from perdure.actors.core.machine import Machine
from perdure.actors.core.operation import Address, Continue, Operation, letter
from perdure.actors.core.records import Message
from perdure.actors.queues.task_queue import ForRef, TaskQueue, queue_of, token_of
from perdure.actors.waits import parked as rows_of
from perdure.actors.waits import parking
from perdure.actors.waits.records import Outcome
from perdure.persist.values.records import Encoded

# Each input's receiver and id.
Inputs = Sequence[tuple[str, str]]


class Cancellation(Machine):
    table = "cancellation"


def _letters(inputs: Inputs, *, end: bool) -> list[Operation[None]]:
    letters: list[Operation[None]] = []
    messages = defaultdict[str, list[str]](list)
    for to, input_id in inputs:
        if queue_of(input_id) is None:
            messages[to].append(input_id)
        else:
            letters.append(CancelTask(input_id, end))
    return letters + [CancelTurns(to, ids, end) for to, ids in messages.items()]


@letter("cancel_all")
class CancelAll(Operation[None]):
    name: str
    inputs: Inputs
    sweeps: int = 0

    def owner(self) -> Address:
        return Cancellation, self.name

    async def apply(self, cancellation: Cancellation) -> Continue | None:
        if self.sweeps == 2:
            return None
        cancellation.rows.letters += _letters(self.inputs, end=self.sweeps == 1)
        return Continue(replace(self, sweeps=self.sweeps + 1))


@letter("cancelled")
class Cancelled(ForRef[None]):
    ref: str

    async def apply(self, queue: TaskQueue) -> None:
        if slot := queue.slots.get(token_of(self.ref)):
            task = await queue.read(slot)
            # Its agent has the steps, and may still need them to clean up.
            await queue.finish(task, "cancelled", error=CANCELLED)


@letter("cancel_task")
class CancelTask(ForRef[None]):
    bulky = True

    ref: str
    end: bool

    async def apply(self, queue: TaskQueue) -> None:
        if (slot := queue.slots.get(token_of(self.ref))) is None:
            return
        if slot.taker is None:
            await queue.discard(await queue.read(slot), "cancelled", CANCELLED)
        else:
            queue.rows.send(CancelTurns(slot.taker, [self.ref], self.end))


@letter("cancel_turns")
class CancelTurns(ForAgent[None]):
    bulky = True

    agent: str
    ids: Sequence[str]
    end: bool

    async def apply(self, agent: Agent) -> None:
        unstarted = []
        for turn in self.ids:
            held = await _find(agent, turn)
            # If the first sweep has been here, it has been through all that is below.
            sweeps = int(bool(held and held.course and held.course.is_doomed))
            if held is None:
                unstarted += [turn] * (queue_of(turn) is None)
            elif self.end:
                await end(agent, turn, sweeps)
            elif await doom(agent, turn) and held.course and held.course.has_children:
                children = (await rows_of.children_of(agent, turn)).items()
                below = [(child.to, id) for id, child in children if child.outcome is None]
                agent.rows.letters += _letters(below, end=False)
        if unstarted and agent.state.inbox_size:
            agent.rows.send(Retract(agent.name, ids=unstarted))


def held_as(agent: Agent, turn: str) -> Held | None:
    held = agent.state.held
    return held if held and held.source != "timer" and held.name == turn else None


async def _find(agent: Agent, turn: str) -> Held | None:
    if held := held_as(agent, turn):
        return held
    parked = await rows_of.load(agent, turn)
    return parked.held if parked else None


async def doom(agent: Agent, turn: str) -> Held | None:
    """From now on nothing of the turn commits. None if it is not open, or is cleaning up."""
    held = held_as(agent, turn)
    parked = None if held else await rows_of.load(agent, turn)
    if (held := held or (parked.held if parked else None)) is None:
        return None
    course = held.course = held.course or Course()
    if course.is_cancelled:
        return None
    agent.edit()
    course.is_doomed = True
    if parked is not None:
        await rows_of.withdraw(agent, parked)
        await rows_of.save(agent, parked, None)
    return held


async def end(agent: Agent, turn: str, sweeps: int = 0) -> bool:
    """A turn that is at a wait goes on from there, to clean up. Returns whether it was open."""
    if (held := await doom(agent, turn)) is None:
        return False
    if held.source == "task":
        agent.rows.send(Cancelled(turn))
    else:
        message = await agent.rows.require(held.row, Message[Encoded])
        await outcomes.conclude(agent, message, error=CANCELLED)
        if not message.awaited:
            await outcomes.keep(agent, message.id, Outcome(error=CANCELLED))
        agent.amend(held.row, replace(message, awaited=False, parent=None))
    if held is agent.state.held or (parked := await rows_of.load(agent, turn)) is None:
        await parking.close(agent, held, cancel=True, sweeps=sweeps)
        if held.holder is not None or held.failures or held.part:
            held.failures += 1
            await agent.record_attempt(held, {"outcome": "failed", "error": CANCELLED}, last=True)
        agent.let_go(held)
        return True
    await rows_of.end_wait(agent, parked, "cancelled")
    await parking.close(agent, parked.held, cancel=True, sweeps=sweeps)
    parked.held.course = Course(part=held.part, is_cancelled=True)
    await rows_of.save(agent, parked, parked.due)
    return True
