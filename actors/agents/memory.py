"""An agent's memory and evolution data. They stay in rows, and are read on demand.

A read that names a `lease` is part of that turn.
"""

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.core.operation import operation
from perdure.persist import keys
from perdure.persist.values.records import NULL, Encoded


def memory_key(prefix: str, key: str) -> str:
    return f"{prefix}memory/{keys.escape(key)}"


def evolution_key(prefix: str) -> str:
    return prefix + "evolution"


# What a turn can read, as it is named in a conflict. An f-string would spell an enum otherwise.
ALL_KEYS, ALL_LOGS, EVOLUTION = "the memory", "a log", "the evolution data"
# Every turn has read this.
STATE_VERSION = "the state version"


def key_mark(key: str) -> str:
    return "the key '" + key + "'"


def log_mark(log: str) -> str:
    return "the log '" + log + "'"


def write(agent: Agent, key: str, value: Encoded | None, *, by_turn: bool = False) -> None:
    agent.write(memory_key(agent.prefix, key), value)
    if not by_turn and agent.lease is not None:
        agent.note_write(key_mark(key), ALL_KEYS)
    agent.rows.tell("memory", agent=agent.name, key=key)


def evolve(agent: Agent, data: Encoded) -> None:
    agent.write(evolution_key(agent.prefix), data)
    agent.edit().counters.learning_sessions += 1
    agent.note_write(EVOLUTION)
    agent.rows.tell("evolution", agent=agent.name)


@operation("remember", "member", tool=True)
class Remember(ForAgent[None]):
    """Store a value under a key of an agent's memory."""

    agent: str
    key: str
    value: Encoded
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> None:
        agent.require()
        write(agent, self.key, self.value)


@operation("recall", "read-only", tool=True)
class Recall(ForAgent[dict[str, Encoded]]):
    """Read one key of an agent's memory. The result holds that key, or is empty."""

    agent: str
    key: str
    lease: str | None = None

    async def apply(self, agent: Agent) -> dict[str, Encoded]:
        agent.note_read(self.lease, key_mark(self.key), self.key)
        agent.require()
        text = await agent.rows.get(memory_key(agent.prefix, self.key))
        return {} if text is None else {self.key: Encoded(text)}


@operation("read_memory", "read-only", tool=True)
class ReadMemory(ForAgent[dict[str, Encoded]]):
    """Read an agent's memory. To read it in pages, pass the last key seen as `after`."""

    agent: str
    after: str | None = None
    limit: int | None = None
    lease: str | None = None

    async def apply(self, agent: Agent) -> dict[str, Encoded]:
        agent.note_read(self.lease, ALL_KEYS)
        agent.require()
        prefix = memory_key(agent.prefix, "")
        after = None if self.after is None else memory_key(agent.prefix, self.after)
        found = await agent.rows.scan(prefix, after=after, limit=self.limit)
        return {keys.unescape(key[len(prefix) :]): Encoded(text) for key, text in found}


@operation("evolve", "member")
class Evolve(ForAgent[None]):
    """Replace an agent's evolution data."""

    agent: str
    data: Encoded
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> None:
        agent.require()
        evolve(agent, self.data)


@operation("read_evolution", "read-only")
class ReadEvolution(ForAgent[Encoded]):
    """Read an agent's evolution data, which is null until it first evolves."""

    agent: str
    lease: str | None = None

    async def apply(self, agent: Agent) -> Encoded:
        agent.note_read(self.lease, EVOLUTION)
        agent.require()
        return Encoded(await agent.rows.get(evolution_key(agent.prefix)) or NULL)
