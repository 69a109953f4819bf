"""Saving a turn's steps, and finding them again for a later attempt."""

from collections.abc import Sequence
from dataclasses import field, replace

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.agents.state import Course, Held
from perdure.actors.core.machine import read_record
from perdure.actors.core.operation import operation
from perdure.actors.core.steps import Step, Steps, outcome_key, part_key, step_key
from perdure.actors.history import spending
from perdure.actors.history.records import Amounts
from perdure.actors.scheduling.leases import Lease
from perdure.actors.waits.records import FinishedPart, WaitOutcome
from perdure.persist import keys
from perdure.persist.values.records import NULL, Encoded, Opaque


def identity_of(name: str, arguments: str | None) -> str:
    return name if arguments is None else f"{name}({arguments})"


async def load(
    agent: Agent, lease: Lease, held: Held
) -> tuple[dict[str, Step], list[FinishedPart]]:
    """The steps by identity, in the order saved, and the finished parts."""
    rows, prefix = agent.rows, Steps.prefix_of(held.seed)
    # Another agent may have saved them.
    rows.gate = agent.node.store.newest
    found = dict(await rows.scan(prefix))
    found |= {key: text for key, text in rows.writes.items() if key.startswith(prefix) and text}
    parts: list[FinishedPart] = []
    while notes := found.get(part_key(held.seed, len(parts))):
        text = found.get(key := outcome_key(held.seed, len(parts)), NULL)
        outcome = None if text == NULL else read_record(key, text, WaitOutcome)
        parts.append(FinishedPart(Opaque(notes), outcome))
    if len(parts) != held.part:
        agent.edit()
        held.course = replace(held.course or Course(), part=len(parts))
    prefix = step_key(held.seed, "")
    saved = [(k, read_record(k, text, Step)) for k, text in found.items() if k.startswith(prefix)]
    saved.sort(key=lambda pair: pair[1].number)
    lease.steps = {key for key, _ in saved}
    return {keys.unescape(key.removeprefix(prefix)): step for key, step in saved}, parts


@operation("save_once", "member")
class SaveOnce(ForAgent[Encoded]):
    """Save a step's result for later attempts at this input. Returns the first that was saved.

    A step is known by its name and a digest of its `arguments`. Its `effects` are the worker's
    own notes, which a later claim gives back.
    """

    agent: str
    lease: str
    name: str
    value: Encoded
    arguments: str | None = None
    effects: Sequence[Opaque] = ()
    seconds: float | None = None
    spent: Amounts = field(default_factory=dict)

    @property
    def is_patient(self) -> bool:
        return True

    async def apply(self, agent: Agent) -> Encoded:
        lease, held = agent.require_lease(self.lease)
        key = step_key(held.seed, identity := identity_of(self.name, self.arguments))
        lease.steps = lease.steps or set()
        if key in lease.steps and (first := await agent.rows.peek(key, Step)):
            return first.result
        step = Step(len(lease.steps), self.value, self.effects, self.name, self.seconds, held.part)
        agent.rows.save(key, step)
        lease.saved = lease.saved or {}
        lease.saved[identity] = step
        if self.spent:
            await spending.add_for(agent, held, self.spent)
        lease.steps.add(key)
        if not held.stepped:
            agent.edit()
            held.stepped = True
        return self.value
