"""The history as an operator reads it: entries in full, their causes, and a rewind's effect."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.core.operation import operation
from perdure.actors.core.records import Ref
from perdure.actors.history import entries
from perdure.actors.history.reading import large_values
from perdure.actors.history.records import HistoryEntry, Stored
from perdure.actors.history.rewinding import Rewind, restorable_state
from perdure.actors.history.views import LOG, MEMORY, view
from perdure.persist import keys
from perdure.persist.errors import Conflict
from perdure.persist.values import records
from perdure.persist.values.records import Encoded

_EVOLUTION = "evolution"


@dataclass(frozen=True)
class Change:
    """Each side is a list of one value, or empty for none, since null is a value."""

    old: list[Encoded]
    new: list[Encoded]

    @classmethod
    def of(cls, old: bytes | None, new: bytes | None) -> "Change":
        return cls(*([] if text is None else [Encoded(text)] for text in (old, new)))


@dataclass(frozen=True)
class Moment:
    """An entry, with what its public form leaves out."""

    entry: HistoryEntry[Encoded]
    evolution: Change | None
    # By log, how many entries it has removed.
    removed: dict[str, int]
    # All the keys that it has written or forgotten, and those whose former values were erased.
    written: list[str]
    erased: list[str]
    was_version: int | None
    rewound_to: int | None
    topic: str | None


@dataclass(frozen=True)
class Timeline:
    # Newest first.
    moments: list[Moment]
    # The entries that are kept run from `first` up to `end`.
    first: int
    end: int


def _key_of(row: str) -> str:
    return keys.unescape(row.removeprefix(MEMORY))


def _keys_among(rows: Iterable[str]) -> list[str]:
    return sorted(_key_of(row) for row in rows if row.startswith(MEMORY))


def _log_of(row: str) -> str:
    return keys.unescape(row.split("/")[1])


def _moment(agent: str, seq: int, stored: Stored, large: dict[str, Encoded]) -> Moment:
    evolution, removed = None, dict[str, int]()
    if (old := stored.was.get(_EVOLUTION)) is not None:
        new = stored.now.get(_EVOLUTION) or large.get(_EVOLUTION)
        evolution = Change.of(old[0] if old else None, new)
    for log in (_log_of(row) for row in stored.gone if row.startswith(LOG)):
        removed[log] = removed.get(log, 0) + 1
    # What it wrote unchanged was also the former value.
    erased = stored.erased + [row for row in stored.same if stored.is_scrubbed]
    return Moment(
        entry=view(agent, seq, stored, large),
        evolution=evolution,
        removed=removed,
        written=_keys_among({*stored.was, *stored.same, *stored.erased}),
        erased=_keys_among(erased),
        was_version=stored.was_version,
        rewound_to=stored.rewound_to,
        topic=stored.topic,
    )


@operation("read_timeline", "read-only", internal=True)
class ReadTimeline(ForAgent[Timeline]):
    agent: str
    last: int
    before: int | None = None

    async def apply(self, agent: Agent) -> Timeline:
        extent = entries.extent_of(agent)
        end = extent.tail if self.before is None else min(extent.tail, self.before)
        found = await entries.load(agent, end - self.last, end)
        large = await large_values(agent, found)
        moments = [_moment(agent.name, n, found[n], large.get(n, {})) for n in sorted(found)[::-1]]
        first = max(extent.head, extent.tail - agent.node.limits.history)
        return Timeline(moments, first, extent.tail)


@operation("find_cause", "read-only", internal=True)
class FindCause(ForAgent[tuple[int, str] | None]):
    """The seq and the input of the entry in which an agent has sent `id`."""

    agent: str
    id: Ref

    async def apply(self, agent: Agent) -> tuple[int, str] | None:
        found = await entries.load(agent, 0, holding=self.id) if agent.profile else {}
        for seq, entry in found.items():
            if entry.input_id and any(self.id == sent[2] for sent in entry.sent):
                return seq, entry.ref or entry.input_id
        return None


@dataclass(frozen=True)
class LogChange:
    log: str
    # How many entries go, and how many come back.
    removed: int
    restored: int


@dataclass(frozen=True)
class Difference:
    """From an agent's present state to an earlier one."""

    memory: dict[str, Change]
    logs: list[LogChange]
    evolution: Change | None
    # The present state version, and the earlier one.
    versions: tuple[int, int]
    # Stands for which keys and logs differ, whatever their values.
    digest: str


@operation("preview_rewind", "read-only", internal=True)
class PreviewRewind(ForAgent[Difference]):
    agent: str
    seq: int

    async def apply(self, agent: Agent) -> Difference:
        rows, version = await restorable_state(agent, self.seq)
        memory, evolution = {}, None
        logs: dict[str, tuple[int, int]] = {}
        for row, then in sorted(rows.items()):
            if (now := await agent.rows.get(agent.prefix + row)) == then:
                continue
            if row == _EVOLUTION:
                evolution = Change.of(now, then)
            elif row.startswith(MEMORY):
                memory[_key_of(row)] = Change.of(now, then)
            elif row.startswith(LOG):
                gone, back = logs.get(_log_of(row), (0, 0))
                logs[_log_of(row)] = gone + (now is not None), back + (then is not None)
        versions = agent.require().state_version, version
        touched = records.dump([list(memory), list(logs), evolution is None, versions])
        changes = [LogChange(log, *counts) for log, counts in logs.items()]
        return Difference(memory, changes, evolution, versions, hashlib.sha256(touched).hexdigest())


@operation("rewind_as_previewed", "admin", internal=True)
class RewindAsPreviewed(ForAgent[None]):
    """The agent may go on meanwhile, as long as the rewind touches nothing else than was shown."""

    agent: str
    seq: int
    digest: str
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> None:
        if (await PreviewRewind(self.agent, self.seq).apply(agent)).digest != self.digest:
            raise Conflict("the agent has changed since the preview, so nothing was done")
        await Rewind(self.agent, self.seq).apply(agent)
