"""Finding agents by name, kind and condition, from synced rows, with no actor woken."""

from dataclasses import dataclass
from typing import Literal

from perdure.actors.agents.agent import PROFILES, STATES, profile_key, state_key
from perdure.actors.agents.state import TERMINATED, AgentState
from perdure.actors.core.context import JobContext
from perdure.actors.core.machine import read_named, read_record
from perdure.actors.core.operation import Operation, operation
from perdure.actors.core.records import Profile, Text
from perdure.actors.core.selecting import Part, select
from perdure.actors.queues import task_queue
from perdure.actors.waits.parked import PARKED, Parked, prefix_in
from perdure.actors.waits.records import ParkedTurn
from perdure.persist import keys
from perdure.persist.backend import Backend
from perdure.persist.values.records import Encoded

Condition = Literal["idle", "active", "waiting", "failing", "terminated"]


def failures_in_a_row(state: AgentState) -> int:
    """A crash counts only against the input."""
    return max(state.failing, state.held.failures if state.held else 0)


def conditions_of(status: str, state: AgentState, processes: set[str]) -> list[Condition]:
    """An agent may be in several at once."""
    holds: dict[Condition, object] = {
        "terminated": status == TERMINATED,
        "failing": failures_in_a_row(state),
        "active": state.held and state.held.holder in processes,
        "waiting": state.waits and state.waits.parked,
    }
    return [condition for condition, is_met in holds.items() if is_met] or ["idle"]


@dataclass(frozen=True, kw_only=True)
class Listed:
    name: str
    kind: str
    conditions: list[Condition]
    messages_waiting: int
    tasks_waiting: int
    last_active: float
    # One of those that it has.
    wait: ParkedTurn | None


async def _listed(
    backend: Backend, profile: Profile[Encoded], state: AgentState, processes: set[str]
) -> Listed:
    key, wait = task_queue.state_key(profile.name), None
    queue = read_record(key, await backend.get(key) or b"{}", task_queue.QueueState)
    if state.waits is not None:
        async for _, parked in read_named(
            backend, prefix_in(PARKED, profile.name), Parked, None, 1
        ):
            wait = parked.wait
    return Listed(
        name=profile.name,
        kind=profile.kind,
        conditions=conditions_of(profile.status, state, processes),
        messages_waiting=state.inbox_size + state.holds_waiting("message", processes),
        tasks_waiting=queue.waiting + state.holds_waiting("task", processes),
        last_active=state.last_active or profile.created_at,
        wait=wait,
    )


@operation("find_agents", "read-only", internal=True)
class FindAgents(Operation[Part[Listed]]):
    """`name` may be any part of one. Neither its case nor that of `kind` counts."""

    limit: int
    after: Text | None = None
    name: str = ""
    kind: str = ""
    condition: Condition | None = None

    async def perform(self, system: JobContext) -> Part[Listed]:
        backend, processes = system.backend, system.node.processes if system.node else set()
        words, kind, wanted = self.name.casefold(), self.kind.casefold(), self.condition
        # Go through the rows that rule out most agents by themselves.
        prefix = STATES if wanted in ("active", "waiting", "failing") else PROFILES

        async def pick(key: str, text: bytes) -> Listed | None:
            name = keys.unescape(key.removeprefix(prefix))
            if words not in name.casefold():
                return None
            state = read_record(key, text, AgentState) if prefix == STATES else None
            if state and wanted not in conditions_of("", state, processes):
                return None
            if (stored := await backend.get(profile_key(name)) if state else text) is None:
                return None
            profile = read_record(profile_key(name), stored, Profile[Encoded])
            if kind not in ("", profile.kind.casefold()):
                return None
            if wanted == TERMINATED and profile.status != TERMINATED:
                return None
            if state is None:
                key = state_key(name)
                state = read_record(key, await backend.get(key) or b"{}", AgentState)
            listed = await _listed(backend, profile, state, processes)
            return listed if wanted in (None, *listed.conditions) else None

        return await select(backend, prefix, self.after, self.limit, pick)
