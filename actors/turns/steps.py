"""Saving a turn's steps, and finding them again for a later attempt."""

from collections.abc import Sequence

from perdure.actors.agents.agent import Agent, ForAgent, Held
from perdure.actors.core.machine import read_record
from perdure.actors.core.operation import operation
from perdure.actors.core.steps import Step, step_key
from perdure.actors.scheduling.leases import Lease
from perdure.persist import keys
from perdure.persist.values.records import Encoded


def identity_of(name: str, arguments: str | None) -> str:
    return name if arguments is None else f"{name}({arguments})"


async def load(agent: Agent, lease: Lease, held: Held) -> dict[str, Step]:
    """By identity, in the order saved."""
    rows, prefix = agent.rows, step_key(held.seed, "")
    # Another agent may have saved them.
    rows.gate = agent.node.store.newest
    found = dict(await rows.scan(prefix))
    found |= {key: text for key, text in rows.writes.items() if key.startswith(prefix) and text}
    lease.steps = set(found)
    saved = [(key, read_record(key, text, Step)) for key, text in found.items()]
    saved.sort(key=lambda pair: pair[1].number)
    return {keys.unescape(key.removeprefix(prefix)): step for key, step in saved}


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
    effects: Sequence[Encoded] = ()

    @property
    def is_patient(self) -> bool:
        return True

    async def apply(self, agent: Agent) -> Encoded:
        lease, held = agent.require_lease(self.lease)
        key = step_key(held.seed, identity_of(self.name, self.arguments))
        lease.steps = lease.steps or set()
        if key in lease.steps and (first := await agent.rows.peek(key, Step)):
            return first.result
        agent.rows.save(key, Step(len(lease.steps), self.value, self.effects))
        lease.steps.add(key)
        if not held.stepped:
            agent.edit()
            held.stepped = True
        return self.value
