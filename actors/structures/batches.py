"""Many keys of one agent's memory at a time, for programs that keep structures there.

`item_lists`, `entries` and `chains` change theirs inside the actor, so writers that meet wait their
turn and never retry. An operation that names a `version` refuses state of a later one.
"""

from collections.abc import Sequence
from dataclasses import field
from typing import TypeVar

from perdure.actors.agents import memory
from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.agents.spawning import Spawn
from perdure.actors.core.operation import operation
from perdure.persist import keys
from perdure.persist.errors import Conflict, StoreTooNew
from perdure.persist.values.codec import plain
from perdure.persist.values.records import NULL, Encoded

T = TypeVar("T")


def check_version(agent: Agent, version: int | None) -> None:
    if version is not None and agent.profile and agent.profile.state_version > version:
        raise StoreTooNew(
            f"the memory of {agent.name!r} is laid out as version {agent.profile.state_version}, "
            f"and this release only knows version {version}; upgrade perdure"
        )


async def open_for_writing(agent: Agent, kind: str | None, version: int | None) -> None:
    if kind is not None:
        await Spawn(agent.name, kind).apply(agent)
    agent.require()
    check_version(agent, version)


async def load(agent: Agent, key: str, as_type: type[T]) -> T | None:
    return await agent.rows.load(memory.memory_key(agent.prefix, key), as_type)


async def value_of(agent: Agent, key: str) -> Encoded:
    return Encoded(await agent.rows.get(memory.memory_key(agent.prefix, key)) or NULL)


@operation("recall_many", "read-only")
class RecallMany(ForAgent[dict[str, Encoded]]):
    """Read those of some keys that are there, as of one moment. An unknown agent has none."""

    agent: str
    keys: Sequence[str]
    version: int | None = None

    async def apply(self, agent: Agent) -> dict[str, Encoded]:
        check_version(agent, self.version)
        found = {
            key: await agent.rows.get(memory.memory_key(agent.prefix, key)) for key in self.keys
        }
        return {key: Encoded(text) for key, text in found.items() if text is not None}


async def scan(
    agent: Agent, prefix: str, after: str | None = None, limit: int | None = None
) -> dict[str, Encoded]:
    table = memory.memory_key(agent.prefix, "")
    start = None if after is None else memory.memory_key(agent.prefix, after)
    found = await agent.rows.scan(memory.memory_key(agent.prefix, prefix), after=start, limit=limit)
    return {keys.unescape(key[len(table) :]): Encoded(text) for key, text in found}


@operation("scan_memory", "read-only")
class ScanMemory(ForAgent[dict[str, Encoded]]):
    """Read the keys that begin with `prefix`, in order. An unknown agent has none."""

    agent: str
    prefix: str = ""
    after: str | None = None
    limit: int | None = None
    version: int | None = None

    async def apply(self, agent: Agent) -> dict[str, Encoded]:
        check_version(agent, self.version)
        return await scan(agent, self.prefix, self.after, self.limit)


@operation("edit_memory", "member")
class EditMemory(ForAgent[None]):
    """Forget some keys and remember others, as one change. With a `kind`, spawn the agent too.

    It is a `Conflict`, and changes nothing, unless each key of `expect` has that value and each
    of `absent` is not there.
    """

    agent: str
    remember: dict[str, Encoded] = field(default_factory=dict)
    forget: Sequence[str] = ()
    forget_prefixes: Sequence[str] = ()
    expect: dict[str, Encoded] = field(default_factory=dict)
    absent: Sequence[str] = ()
    kind: str | None = None
    idempotency_key: str | None = None
    version: int | None = None

    async def apply(self, agent: Agent) -> None:
        for key, wanted in (*self.expect.items(), *dict.fromkeys(self.absent).items()):
            found = await agent.rows.get(memory.memory_key(agent.prefix, key))
            if (found and plain(found)) != (wanted and plain(wanted)):
                raise Conflict(f"the key {key!r} of {agent.name!r} is not as it was expected")
        await open_for_writing(agent, self.kind, self.version)
        matched = [key for prefix in self.forget_prefixes for key in await scan(agent, prefix)]
        for key in (*self.forget, *matched):
            memory.write(agent, key, None)
        for key, value in self.remember.items():
            memory.write(agent, key, value)
