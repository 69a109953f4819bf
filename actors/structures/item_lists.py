"""A list in an agent's memory.

A list is `length`, and `items/<index>` for each of its items. The first ones may be forgotten.
"""

from collections.abc import Sequence

from perdure.actors.agents import memory
from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.core.operation import operation
from perdure.actors.structures.batches import (
    RecallMany,
    check_version,
    load,
    open_for_writing,
    scan,
)
from perdure.persist import keys
from perdure.persist.values.records import Encoded, dump


def _item_key(index: int) -> str:
    return "items/" + keys.counter(index)


@operation("push_items", "member")
class PushItems(ForAgent[None]):
    """Add to the end of the list in an agent's memory. With a `kind`, spawn the agent too."""

    agent: str
    items: Sequence[Encoded]
    kind: str | None = None
    version: int | None = None
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> None:
        await open_for_writing(agent, self.kind, self.version)
        length = await load(agent, "length", int) or 0
        for index, item in enumerate(self.items, length):
            memory.write(agent, _item_key(index), item)
        memory.write(agent, "length", dump(length + len(self.items)))


@operation("read_items", "read-only")
class ReadItems(ForAgent[dict[str, Encoded]]):
    """Read the list in an agent's memory, or its last items, in order and by key."""

    agent: str
    last: int | None = None
    version: int | None = None

    async def apply(self, agent: Agent) -> dict[str, Encoded]:
        check_version(agent, self.version)
        skipped = 0 if self.last is None else (await load(agent, "length", int) or 0) - self.last
        return await scan(agent, "items/", _item_key(skipped - 1) if skipped > 0 else None)


@operation("pop_item", "member")
class PopItem(ForAgent[dict[str, Encoded]]):
    """Take the last item off the list in an agent's memory. The result holds it, or is empty."""

    agent: str
    version: int | None = None
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> dict[str, Encoded]:
        check_version(agent, self.version)
        last = (await load(agent, "length", int) or 0) - 1
        if found := await RecallMany(agent.name, [_item_key(last)]).apply(agent):
            memory.write(agent, _item_key(last), None)
            memory.write(agent, "length", dump(last))
        return found
