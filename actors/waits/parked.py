"""A parked turn's rows, and how its wait ends."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from perdure.actors.agents.agent import Agent
from perdure.actors.agents.state import Held, Waits
from perdure.actors.core.lines import Line
from perdure.actors.core.machine import read_record
from perdure.actors.core.operation import letter_named
from perdure.actors.core.retention import Retained
from perdure.actors.waits.due_index import DueIndex
from perdure.actors.waits.records import Outcome, ParkedTurn, WaitOutcome, WaitStatus
from perdure.persist import keys
from perdure.persist.values.records import NULL, Encoded

# These stand apart from an agent's other rows, so that all agents' can be listed quickly.
PARKED = "parked/"
APPROVALS = "approvals/"


@dataclass(kw_only=True)
class Parked:
    wait: ParkedTurn
    held: Held
    # When it goes on: at its timeout, or as soon as may be once it has an outcome.
    due: float | None = None
    outcome: WaitOutcome | None = None
    # How many children have yet to finish, and the outcome of one that ends the wait early.
    pending: int = 0
    stops_at: Literal["success", "failure"] | None = None
    # Its place among those that wait for the same signal.
    place: int | None = None
    # Once nothing is left that could end the wait.
    is_withdrawn: bool = False


@dataclass
class Child:
    """A task that an open turn has assigned, or a message that it has asked."""

    to: str
    is_task: bool
    outcome: Outcome | None = None
    # Who has given the outcome, and how the task ended.
    finisher: str | None = None
    status: str = "completed"
    is_awaited: bool = False
    is_taken: bool = False
    # Once its turn is over.
    is_orphan: bool = False


def prefix_in(table: str, agent: str) -> str:
    return f"{table}{keys.escape(agent)}/"


def parked_key(agent: str, turn: str) -> str:
    return prefix_in(PARKED, agent) + keys.escape(turn)


def approval_key(agent: str, approval_id: str) -> str:
    return prefix_in(APPROVALS, agent) + keys.escape(approval_id.partition("@")[0])


def child_key(agent: Agent, turn: str, child: str) -> str:
    return f"{agent.prefix}child/{keys.escape(turn)}/{keys.escape(child)}"


def awaited_children_key(agent: Agent, turn: str) -> str:
    return f"{agent.prefix}awaited-children/{keys.escape(turn)}"


def signal_waiters(agent: Agent, name: str) -> Line[str]:
    return Line(agent.rows, f"{agent.prefix}signal-waiters/{keys.escape(name)}/", str)


async def load(agent: Agent, turn: str) -> Parked | None:
    if agent.state.waits is None:
        return None
    return await agent.rows.load(parked_key(agent.name, turn), Parked)


async def load_waiting(agent: Agent, turn: str) -> Parked | None:
    """One whose wait is still open. Whatever comes after the timeout is too late."""
    parked = await load(agent, turn)
    if parked is None or parked.is_withdrawn:
        return None
    if parked.wait.until is not None and parked.wait.until <= agent.node.now():
        await end_wait(agent, parked, "timed_out")
        return None
    return parked


def dues_of(agent: Agent) -> DueIndex:
    if agent.dues is None:
        agent.dues = DueIndex(agent.rows, agent.prefix, is_empty=agent.state.waits is None)
    return agent.dues


async def save(agent: Agent, parked: Parked, due: float | None) -> None:
    turn, dues = parked.wait.id, dues_of(agent)
    if parked.due is not None:
        dues.remove(turn, parked.due)
    if due is not None:
        dues.add(turn, due)
    parked.due = due
    agent.rows.save(parked_key(agent.name, turn), parked)
    await find_next(agent, parked)


async def find_next(agent: Agent, changed: Parked | None = None) -> None:
    state = agent.edit()
    waits = state.waits = state.waits or Waits()
    if waits.holding is None:
        waits.next_turn, waits.next_due = await dues_of(agent).first() or (None, None)
    elif changed is not None and changed.wait.id == waits.holding:
        waits.next_turn, waits.next_due = waits.holding, changed.due


async def children_of(agent: Agent, turn: str) -> dict[str, Child]:
    prefix = child_key(agent, turn, "")
    found: dict[str, bytes | None] = dict(await agent.rows.scan(prefix))
    found |= {key: text for key, text in agent.rows.writes.items() if key.startswith(prefix)}
    return {
        keys.unescape(key.removeprefix(prefix)): read_record(key, text, Child)
        for key, text in found.items()
        if text is not None
    }


def cancel_all(agent: Agent, inputs: Sequence[tuple[str, str]], sweeps: int = 0) -> str:
    """Of each input's receiver and id, after so many `sweeps`. Returns who sees to it."""
    name = agent.node.new_token()
    if inputs:
        agent.rows.send(letter_named("cancel_all", name, inputs, sweeps))
    return name


async def withdraw(agent: Agent, parked: Parked) -> None:
    """Take back what the wait has put up, so that nothing else can end it."""
    wait, rows = parked.wait, agent.rows
    if parked.is_withdrawn or wait.target is None:
        pass
    elif parked.place is not None:
        await signal_waiters(agent, wait.target).remove(parked.place)
    elif wait.kind == "approval":
        rows.delete(approval_key(agent.name, wait.target))
        rows.tell("approval", agent=agent.name, id=wait.target, status="closed")
    parked.is_withdrawn = True


async def end_wait(
    agent: Agent,
    parked: Parked,
    status: WaitStatus,
    value: Encoded = NULL,
    decisive: str | None = None,
) -> None:
    """`decisive` is the child whose outcome ends it."""
    wait, now = parked.wait, agent.node.now()
    await withdraw(agent, parked)
    if wait.kind == "approval" and wait.target is not None and parked.outcome is None:
        await Retained(agent, "decision").put(wait.target, value)
    taken = await _take_children(agent, parked, decisive)
    parked.outcome = WaitOutcome(status, now, value, taken, wait.kind, wait.name, wait.since)
    # One that has timed out keeps its place among the agent's inputs.
    await save(agent, parked, min(now, parked.due or now))
    agent.rows.tell("wait", agent=agent.name, id=wait.id, status=status)


async def _take_children(agent: Agent, parked: Parked, decisive: str | None) -> dict[str, Outcome]:
    wait, rows, taken, rest = parked.wait, agent.rows, {}, []
    if wait.kind not in ("ask", "result", "gather", "first"):
        return {}
    ids = await rows.load(key := awaited_children_key(agent, wait.id), list[str]) or []
    rows.delete(key)
    for child_id in dict.fromkeys([decisive, *ids] if decisive else ids):
        if (child := await rows.load(key := child_key(agent, wait.id, child_id), Child)) is None:
            continue
        if child.outcome is not None:
            taken[child_id] = child.outcome
        elif wait.kind in ("gather", "first"):
            rest.append((child.to, child_id))
        child.is_awaited = False
        child.is_taken |= child.outcome is not None or wait.kind != "result"
        if child.is_task or child.outcome is None:
            rows.save(key, child)
        else:
            rows.delete(key)
    cancel_all(agent, rest)
    return taken
