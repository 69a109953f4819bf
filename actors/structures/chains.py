"""Chains in an agent's memory.

A chain is nodes at `nodes/<id>`, each naming its parent, so chains can share their beginnings. A
node lives while a child or a holder names it. `holds/<id>` counts those, if there are several.
"""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from perdure.actors.agents import memory
from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.core.operation import operation
from perdure.actors.structures.batches import EditMemory, check_version, load, value_of
from perdure.persist.errors import Conflict, NotFound
from perdure.persist.values.records import NULL, Encoded, dump


@dataclass(frozen=True)
class Node:
    id: str
    parent: str | None
    value: Encoded


async def _count_holds(agent: Agent, changes: Counter[str], new: set[str]) -> None:
    # What a freed node lets go of comes last, so that no count touches zero on its way up.
    pending = deque(changes.items())
    while pending:
        name, change = pending.popleft()
        if (node := await load(agent, "nodes/" + name, Node)) is None:
            if change > 0:
                raise Conflict(f"the node {name!r} of {agent.name!r} is gone")
            continue
        before = 0 if name in new else await load(agent, "holds/" + name, int) or 1
        new.discard(name)
        if max(before, after := before + change) > 1:
            memory.write(agent, "holds/" + name, dump(after) if after > 1 else None)
        if not after:
            memory.write(agent, "nodes/" + name, None)
            if node.parent is not None:
                pending.append((node.parent, -1))


@operation("edit_chains", "member")
class EditChains(ForAgent[None]):
    """Like `edit_memory`, and add nodes, make the key `holder` hold `tips`, and free the rest.

    It is also a `Conflict` if a tip or a parent is not there. Parents come before their children.
    """

    agent: str
    holder: str
    tips: Sequence[str] = ()
    add: Sequence[Node] = ()
    remember: dict[str, Encoded] = field(default_factory=dict)
    forget: Sequence[str] = ()
    expect: dict[str, Encoded] = field(default_factory=dict)
    absent: Sequence[str] = ()
    kind: str | None = None
    version: int | None = None
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> None:
        edit = EditMemory(agent.name, self.remember, self.forget, (), self.expect, self.absent)
        await replace(edit, kind=self.kind, version=self.version).apply(agent)
        changes, new = Counter(self.tips), set()
        changes.subtract(await load(agent, self.holder, list[str]) or ())
        memory.write(agent, self.holder, dump(self.tips) if self.tips else None)
        for node in self.add:
            if node.parent is not None and await value_of(agent, "nodes/" + node.parent) == NULL:
                raise Conflict(f"the node {node.parent!r} of {agent.name!r} is gone")
            if await value_of(agent, "nodes/" + node.id) == NULL:
                memory.write(agent, "nodes/" + node.id, dump(node))
                new.add(node.id)
                changes.update({node.id: 0} | ({} if node.parent is None else {node.parent: 1}))
        await _count_holds(agent, changes, new)


@operation("read_chain", "read-only")
class ReadChain(ForAgent[list[Node]]):
    """Read the chain in an agent's memory that ends at `tip`, or its last nodes, oldest first."""

    agent: str
    tip: str
    last: int | None = None
    version: int | None = None

    async def apply(self, agent: Agent) -> list[Node]:
        check_version(agent, self.version)
        chain: dict[str, Node] = {}
        name: str | None = self.tip
        # Anyone can write to a memory, so a chain may have been made into a ring.
        while name is not None and name not in chain and len(chain) != self.last:
            if (node := await load(agent, "nodes/" + name, Node)) is None:
                raise NotFound(f"{agent.name!r} has no node {name!r}")
            chain[name], name = node, node.parent
        return list(chain.values())[::-1]
