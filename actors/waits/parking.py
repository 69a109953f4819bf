"""Ending a part of a turn with a wait, going on from it, and closing a turn that has waited."""

import hashlib
from dataclasses import replace

from perdure.actors.agents import timers
from perdure.actors.agents.agent import Agent
from perdure.actors.agents.inbox import Deliver
from perdure.actors.agents.state import Course, Held, Input
from perdure.actors.core.records import Message, Task
from perdure.actors.core.steps import outcome_key, part_key
from perdure.actors.queues.task_queue import outcome_message, queue_of
from perdure.actors.queues.watching import Underway, Watch
from perdure.actors.waits import approvals, deadlock, signals
from perdure.actors.waits import parked as rows_of
from perdure.actors.waits.children import is_decisive
from perdure.actors.waits.parked import Child, Parked, child_key, end_wait
from perdure.actors.waits.records import NewWait, ParkedTurn
from perdure.persist import keys
from perdure.persist.errors import Invalid
from perdure.persist.values import records
from perdure.persist.values.records import Encoded


def turn_of(item: Input) -> str:
    """What a turn is known by."""
    return item.ref if isinstance(item, Task) else item.id


def input_key(prefix: str, turn: str) -> str:
    return f"{prefix}parked-input/{keys.escape(turn)}"


def check(wait: NewWait) -> None:
    if wait.kind in ("ask", "signal") and wait.target is None:
        raise Invalid(f"a wait of the kind {wait.kind} needs a target")
    if wait.kind != "ask" and not all(queue_of(ref) is not None for ref in wait.children):
        raise Invalid("a wait for tasks names them by their refs")


def _target_of(agent: Agent, held: Held, wait: NewWait) -> str | None:
    if wait.kind == "approval":
        name = f"{held.seed} {held.part} {held.began}"
        return f"approval_{hashlib.sha256(name.encode()).hexdigest()[:20]}@" + agent.name
    return wait.target or (wait.children[0] if len(wait.children) == 1 else None)


def as_event(agent: Agent, held: Held, wait: NewWait) -> Encoded:
    about = {"kind": wait.kind, "name": wait.name, "target": _target_of(agent, held, wait)}
    return records.dump(about | {"request": wait.request})


async def park(
    agent: Agent, held: Held, item: Input, wait: NewWait, begun: dict[str, Child]
) -> None:
    """`begun` are the tasks and asks of this part."""
    rows, now, turn = agent.rows, agent.node.now(), turn_of(item)
    target = _target_of(agent, held, wait)
    if held.row != input_key(agent.prefix, turn):
        await _set_input_aside(agent, held, item)
    course = held.course = held.course or Course()
    if wait.notes is not None:
        rows.put(part_key(held.seed, course.part), wait.notes)
        course.part += 1
    course.stale, course.has_children = (), course.has_children or bool(begun or wait.children)
    held.holder, held.stepped, held.error = None, True, None
    held.failures = held.crashes = held.conflicts = 0
    for child_id, child in begun.items():
        rows.save(child_key(agent, turn, child_id), child)

    about = ParkedTurn(
        agent=agent.name,
        id=turn,
        kind=wait.kind,
        name=wait.name,
        target=target,
        since=now,
        until=wait.until if wait.timeout is None else now + wait.timeout,
        hold=wait.hold,
        version=wait.version,
    )
    parked = Parked(wait=about, held=held)
    agent.set_aside()
    await rows_of.save(agent, parked, about.until and max(about.until, now))
    waits = agent.edit().waits
    assert waits is not None
    waits.parked += 1
    if wait.hold:
        waits.holding = turn
        await rows_of.find_next(agent, parked)
    rows.tell("wait", agent=agent.name, id=turn, status="waiting")
    await _put_up(agent, parked, wait)


async def _set_input_aside(agent: Agent, held: Held, item: Input) -> None:
    turn = turn_of(item)
    agent.rows.delete(held.row)
    agent.rows.save(input_key(agent.prefix, turn), item)
    if isinstance(item, Task):
        agent.rows.send(Underway(item.ref, held.seed))
    elif held.source == "timer":
        await timers.advance(agent, held)
        held.source, held.superseded = "message", False
    held.row, held.name = input_key(agent.prefix, turn), turn


async def _put_up(agent: Agent, parked: Parked, wait: NewWait) -> None:
    if wait.kind == "signal":
        await signals.wait_for(agent, parked)
    elif wait.kind == "approval":
        approvals.ask(agent, parked.wait, wait.request)
    elif wait.kind != "sleep":
        await _wait_for_children(agent, parked, wait)


async def _wait_for_children(agent: Agent, parked: Parked, wait: NewWait) -> None:
    rows, turn, decisive = agent.rows, parked.wait.id, None
    parked.stops_at = "success" if wait.kind == "first" else None if wait.patient else "failure"
    rows.save(rows_of.awaited_children_key(agent, turn), wait.children)
    for child_id in dict.fromkeys(wait.children):
        if (child := await rows.load(key := child_key(agent, turn, child_id), Child)) is None:
            # It was assigned before the turn's input was a dead letter.
            child = Child(queue_of(child_id) or "", is_task=True)
            rows.send(Watch(child_id, agent.name, turn))
        if child.outcome is None:
            child.is_awaited, child.is_orphan, parked.pending = True, False, parked.pending + 1
            rows.save(key, child)
        elif is_decisive(parked, child.outcome):
            decisive = decisive or child_id
    if decisive or not parked.pending:
        await end_wait(agent, parked, "ended", decisive=decisive)
        return
    rows.save(rows_of.parked_key(agent.name, turn), parked)
    if wait.hold:
        rows.send(deadlock.Suspect(agent.name))


async def resume(agent: Agent, turn: str) -> Parked:
    """Make a turn that is due the agent's input again."""
    rows, state = agent.rows, agent.edit()
    parked = await rows.require(key := rows_of.parked_key(agent.name, turn), Parked)
    if parked.outcome is None:
        await end_wait(agent, parked, "ended" if parked.wait.kind == "sleep" else "timed_out")
    assert parked.outcome is not None and state.waits is not None
    held = parked.held
    held.began = parked.outcome.at
    rows.save(outcome_key(held.seed, held.part - 1), parked.outcome)
    state.waits.holding = None
    await rows_of.save(agent, parked, None)
    rows.delete(key)
    state.waits.parked -= 1
    if not state.waits.parked:
        state.waits = None
    agent.take_up(held)
    return parked


async def close(agent: Agent, held: Held, *, cancel: bool = False, sweeps: int = 0) -> None:
    """Let go of a turn's children. The outcomes that it has not taken become messages."""
    if held.course is None or not held.course.has_children:
        return
    node, unfinished = agent.node, []
    for child_id, child in (await rows_of.children_of(agent, held.name)).items():
        key = child_key(agent, held.name, child_id)
        if child.outcome is None and (cancel or child.is_taken) and child.is_task:
            # Nobody is to hear of its end, so its row stays until then.
            agent.rows.save(key, replace(child, is_awaited=False, is_taken=True, is_orphan=True))
        else:
            agent.rows.delete(key)
        if child.outcome is None:
            unfinished.append((child.to, child_id))
        elif child.is_task and not (child.is_taken or cancel):
            told: Message = outcome_message(
                child_id, child.finisher or child.to, child.status, child.outcome, node
            )
            agent.rows.send(Deliver(agent.name, told))
    if cancel:
        rows_of.cancel_all(agent, unfinished, sweeps)
    held.course.has_children = False
