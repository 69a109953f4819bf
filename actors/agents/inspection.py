"""What an agent is doing now: how it fares, and the inputs whose turns are not over."""

from dataclasses import dataclass, field, replace
from typing import Literal

from perdure.actors.agents.agent import Agent, ForAgent, inbox_key
from perdure.actors.agents.directory import Condition, conditions_of, failures_in_a_row
from perdure.actors.agents.lifecycle import GetAgent
from perdure.actors.agents.state import Held, Input
from perdure.actors.core.machine import read_record
from perdure.actors.core.operation import operation
from perdure.actors.core.records import AgentInfo, Message, Ref, Source, Task
from perdure.actors.history import entries
from perdure.actors.history.records import Amounts
from perdure.actors.history.spending import SpentBy
from perdure.actors.waits.approvals import OpenApproval
from perdure.actors.waits.parked import PARKED, Parked, approval_key, parked_key, prefix_in
from perdure.actors.waits.records import Approval, ParkedTurn
from perdure.persist.values.records import Encoded

Stage = Literal["queued", "running", "retrying", "parked"]

# How far back the error of an agent that keeps failing is looked for.
_RECENT_ENTRIES = 8


@dataclass(frozen=True, kw_only=True)
class OpenInput:
    # As the history has it, and as a stream does. They differ for a task that was given an id.
    id: str
    ref: str
    source: Source
    sender: str | None
    timer: str | None
    body: Encoded
    at: float
    stage: Stage = "queued"
    # Of its present part.
    began: float = 0
    failures: int = 0
    error: str | None = None
    retry_at: float = 0
    steps: list[str] = field(default_factory=list)
    wait: ParkedTurn | None = None
    approval: Approval[Encoded] | None = None


def _opened(item: Input) -> OpenInput:
    source: Source
    if isinstance(item, Task):
        ref, source, timer, at = item.ref, "task", None, item.assigned_at
    else:
        ref, timer, at = item.id, item.timer, item.sent_at
        source = "message" if timer is None else "timer"
    return OpenInput(
        id=item.id, ref=ref, source=source, sender=item.sender, timer=timer, body=item.body, at=at
    )


async def _read(agent: Agent, held: Held) -> OpenInput:
    if held.source == "task":
        return _opened(await agent.rows.require(held.row, Task[Encoded]))
    return _opened(await agent.rows.require(held.row, Message[Encoded]))


async def _current(agent: Agent) -> OpenInput | None:
    if (held := agent.state.held) is None or held.superseded:
        return None
    saved = (agent.lease and agent.lease.saved) or {}
    stage: Stage = "retrying" if held.failures or held.retry_at else "queued"
    return replace(
        await _read(agent, held),
        stage="running" if held.holder in agent.node.processes else stage,
        began=held.began,
        failures=held.failures,
        error=held.error,
        retry_at=held.retry_at,
        steps=[step.name or identity for identity, step in saved.items()],
    )


async def _parked(agent: Agent, limit: int, after: str | None = None) -> list[OpenInput]:
    if agent.state.waits is None:
        return []
    found, after = [], after and parked_key(agent.name, after)
    for key, text in await agent.rows.scan(prefix_in(PARKED, agent.name), after=after, limit=limit):
        parked, asked = read_record(key, text, Parked), None
        if parked.wait.kind == "approval":
            row = approval_key(agent.name, parked.wait.target or "")
            asked = await agent.rows.load(row, OpenApproval)
        item = await _read(agent, parked.held)
        approval = asked.approval if asked else None
        found.append(replace(item, stage="parked", wait=parked.wait, approval=approval))
    return found


@dataclass(frozen=True, kw_only=True)
class Inspection:
    info: AgentInfo[Encoded]
    conditions: list[Condition]
    # The attempts that have failed since its last commit, and the error of the latest.
    failures: int
    error: str | None
    current: OpenInput | None
    # Some of its parked turns, and how many there are.
    parked: list[OpenInput]
    parked_count: int
    # The seq of its history's latest entry, or 0.
    latest: int
    spent: Amounts


@operation("inspect_agent", "read-only", internal=True)
class InspectAgent(ForAgent[Inspection]):
    agent: str
    parked: int = 0

    async def apply(self, agent: Agent) -> Inspection:
        state, latest = agent.state, entries.extent_of(agent).tail - 1
        failures, error = failures_in_a_row(state), state.held.error if state.held else None
        if failures and error is None:
            recent = (await entries.load(agent, latest - _RECENT_ENTRIES)).values()
            error = next((entry.error for entry in reversed(recent) if entry.error), None)
        return Inspection(
            info=await GetAgent(agent.name).apply(agent),
            conditions=conditions_of(agent.require().status, state, agent.node.processes),
            failures=failures,
            error=error,
            current=await _current(agent),
            parked=await _parked(agent, self.parked),
            parked_count=state.waits.parked if state.waits else 0,
            latest=latest,
            spent=await SpentBy(agent.name).apply(agent),
        )


@operation("list_parked", "read-only", internal=True)
class ListParked(ForAgent[list[OpenInput]]):
    """In the order of the ids that their waits have."""

    agent: str
    limit: int
    after: Ref | None = None

    async def apply(self, agent: Agent) -> list[OpenInput]:
        agent.require()
        return await _parked(agent, self.limit, self.after)


@operation("list_open_inputs", "read-only", internal=True)
class ListOpenInputs(ForAgent[list[OpenInput]]):
    """The current input, and up to `limit` each of the parked and of the newest in the inbox."""

    agent: str
    limit: int

    async def apply(self, agent: Agent) -> list[OpenInput]:
        agent.require()
        first = max(agent.state.inbox_head, agent.state.inbox_tail - self.limit)
        after = inbox_key(agent.prefix, first - 1) if first else None
        rows = await agent.rows.scan(agent.prefix + "inbox/", after=after, limit=self.limit)
        queued = [_opened(read_record(key, text, Message[Encoded])) for key, text in rows]
        current = await _current(agent)
        return [*queued, *await _parked(agent, self.limit), *([current] if current else [])]
