"""How a thread of checkpoints lies in an agent's memory. Later releases must open this format.

    thread                                       Summary
    namespace/<namespace>                        Head
    checkpoint/<namespace>/<id>                  Checkpoint
    write/<namespace>/<id>/<task>/<index>        Write
    transcript/<namespace>/<id>                  Transcript
    entry/<namespace>/<transcript>/<seq>         Entry
    piece/<ref>                                  a chunk of a value, or a list of further refs

A piece is named by its content, so all values of a thread that have a chunk in common share
it. Whatever is stored has all the pieces under it stored too.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self, TypeVar

import orjson

from perdure.actors.agents import memory
from perdure.actors.agents.agent import Agent
from perdure.actors.agents.spawning import Spawn
from perdure.actors.core.machine import read_record
from perdure.persist import keys
from perdure.persist.errors import Invalid, StoreTooNew
from perdure.persist.values import records
from perdure.persist.values.records import Encoded

T = TypeVar("T")

FORMAT = 1
KIND = "langgraph"
AGENT_PREFIX = "langgraph/"
# These rows outlive their agents, and so stand apart from the agents' others.
TOMBSTONES = "deleted-threads/"


@dataclass
class Value:
    """Serialized bytes, in parts. A part is a piece's ref, or a short chunk given in place."""

    type: str
    parts: Sequence[Encoded]

    def refs(self) -> Iterator[str]:
        return (orjson.loads(part) for part in self.parts if part.startswith(b'"'))


@dataclass
class Pointer:
    """The first `head` entries of a transcript."""

    transcript: str
    head: int


@dataclass(kw_only=True)
class Checkpoint:
    namespace: str
    id: str
    parent: str | None = None
    # Of a subgraph: the checkpoints that the graphs around it were at, outermost first.
    within: Sequence[str] = ()
    run: str | None = None
    state_version: int = 1
    saved_at: float = 0
    # Deleted, and kept only because a later checkpoint replays its writes.
    hidden: bool = False
    # The channels that are rebuilt from its ancestors' writes. None if it does not tell.
    replayed: Sequence[str] | None = ()
    channels: dict[str, Value] = field(default_factory=dict)
    transcripts: dict[str, Pointer] = field(default_factory=dict)
    metadata: Value
    # All else that LangGraph keeps in a checkpoint.
    rest: Value

    def values(self) -> list[Value]:
        return [self.metadata, self.rest, *self.channels.values()]

    def lacks(self, channels: Iterable[str]) -> set[str]:
        return set(channels).difference(self.channels, self.transcripts)


@dataclass(kw_only=True)
class Write:
    namespace: str
    checkpoint: str
    task: str
    path: str = ""
    index: int
    # An error, an interrupt or the like. Its index counts as negative, and a later one replaces it.
    special: bool = False
    channel: str
    value: Value

    @property
    def signed_index(self) -> int:
        return -self.index if self.special else self.index

    @property
    def key(self) -> str:
        return key_of("write", self.namespace, self.checkpoint, self.task, str(self.signed_index))


@dataclass
class Transcript:
    namespace: str
    id: str
    head: int
    # What it shares with the transcript that it was forked from.
    fork: Pointer | None = None


@dataclass
class Entry:
    seq: int
    message_id: str
    value: Value


@dataclass
class Head:
    """The greatest ids in a namespace. They save a look at the disk for anything newer."""

    latest: str = ""
    with_writes: str = ""


@dataclass
class Summary:
    format: int = FORMAT
    updated_at: float = 0
    # Whether an earlier thread of this name left a tombstone.
    reused: bool = False
    puts_since_trim: int = 0
    kept_at_trim: int = 0


@dataclass
class Tombstone:
    deleted_at: float
    # The greatest id that the thread had, and those of the checkpoints that came too late.
    newest: str
    late: list[str] = field(default_factory=list)


def key_of(table: str, *segments: str) -> str:
    """With an empty last segment, it is the prefix of the keys below."""
    return "/".join((table, *map(keys.escape, segments)))


def entry_key(namespace: str, transcript: str, seq: int) -> str:
    return key_of("entry", namespace, transcript, keys.counter(seq))


def refs_in(piece: bytes) -> list[str]:
    refs = orjson.loads(piece) if piece.startswith(b"[") else []
    if not all(type(ref) is str for ref in refs):
        raise Invalid("a piece that is a list must be a list of refs")
    return refs


class Thread:
    """An agent's memory, read as a thread, for the length of one operation."""

    def __init__(self, agent: Agent, summary: Summary | None) -> None:
        self.agent = agent
        self.exists = summary is not None
        self.summary = summary or Summary()
        self._heads: dict[str, Head] = {}

    @classmethod
    async def open(cls, agent: Agent) -> Self:
        if agent.profile is None or agent.profile.kind != KIND:
            return cls(agent, None)
        summary = await agent.rows.load(memory.memory_key(agent.prefix, "thread"), Summary)
        if summary is not None and summary.format > FORMAT:
            raise StoreTooNew(
                f"{agent.name!r} is in thread format {summary.format}, and this release reads "
                f"up to {FORMAT}; upgrade perdure"
            )
        return cls(agent, summary)

    @property
    def tombstone_key(self) -> str:
        return TOMBSTONES + keys.escape(self.agent.name)

    async def touch(self) -> None:
        """Create it if need be, and note that it is in use."""
        if not self.exists:
            self.summary.reused = await self.tombstone() is not None
            await Spawn(self.agent.name, KIND).apply(self.agent)
            self.exists = True
        self.summary.updated_at = self.agent.node.now()
        self.save("thread", self.summary)

    async def tombstone(self) -> Tombstone | None:
        if self.exists and not self.summary.reused:
            return None
        return await self.agent.rows.load(self.tombstone_key, Tombstone)

    async def head(self, namespace: str) -> Head:
        if namespace not in self._heads:
            self._heads[namespace] = await self.load(key_of("namespace", namespace), Head) or Head()
        return self._heads[namespace]

    def set_head(self, namespace: str, head: Head) -> None:
        self._heads[namespace] = head
        self.put(key_of("namespace", namespace), None if head == Head() else records.dump(head))

    async def checkpoint(self, namespace: str, id: str | None) -> Checkpoint | None:
        return await self.load(key_of("checkpoint", namespace, id), Checkpoint) if id else None

    async def get(self, key: str) -> bytes | None:
        return await self.agent.rows.get(self._row(key)) if self.exists else None

    async def load(self, key: str, as_type: type[T]) -> T | None:
        text = await self.get(key)
        return None if text is None else read_record(self._row(key), text, as_type)

    async def scan(self, prefix: str, as_type: type[T], after: str | None = None) -> list[T]:
        """The records as they were before this operation."""
        if not self.exists:
            return []
        start = None if after is None else self._row(after)
        found = await self.agent.rows.scan(self._row(prefix), after=start)
        return [read_record(key, text, as_type) for key, text in found]

    def put(self, key: str, text: Encoded | None) -> None:
        memory.write(self.agent, key, text)

    def save(self, key: str, record: object) -> None:
        self.put(key, records.dump(record))

    def _row(self, key: str) -> str:
        return memory.memory_key(self.agent.prefix, key)
