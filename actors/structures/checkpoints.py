"""Saving and reading the checkpoints of LangGraph threads.

The actor decides whatever two processes could disagree on. It never looks inside a value.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from perdure.actors.agents.agent import PROFILES, Agent, ForAgent
from perdure.actors.core.context import JobContext
from perdure.actors.core.operation import Forward, Operation, operation, step
from perdure.actors.structures import batches
from perdure.actors.structures import checkpoints_removal as removal
from perdure.actors.structures import checkpoints_transcripts as transcripts
from perdure.actors.structures.checkpoints_layout import (
    AGENT_PREFIX,
    TOMBSTONES,
    Checkpoint,
    Head,
    Thread,
    Tombstone,
    Value,
    Write,
    key_of,
    refs_in,
)
from perdure.actors.structures.checkpoints_transcripts import Addition, Overtaken
from perdure.persist import keys
from perdure.persist.errors import Conflict
from perdure.persist.values.records import Encoded

# A trim reads the whole thread, so it waits for this many puts, or for as many as the last kept.
_PUTS_PER_TRIM_MIN = 16


@dataclass
class Saved:
    """Unless the outcome is `saved`, nothing was."""

    outcome: Literal["saved", "deleted", "incomplete", "overtaken"] = "saved"
    # The pieces that are neither stored nor sent.
    missing: Sequence[str] = ()
    reason: str = ""
    # Whether the thread has grown enough for a trim to be worth its cost.
    trim_is_due: bool = False


@dataclass
class Found:
    checkpoint: Checkpoint
    writes: list[Write]


@dataclass
class Listed:
    namespace: str
    id: str
    metadata: Value


@operation("save_checkpoint", "member")
class SaveCheckpoint(ForAgent[Saved]):
    """Store a checkpoint of a LangGraph thread, writes and the pieces of their values, as one.

    An `import` replaces nothing. A `migration` replaces a checkpoint of an older state version
    together with its writes, and otherwise does nothing.
    """

    agent: str
    pieces: dict[str, Encoded] = field(default_factory=dict)
    checkpoint: Checkpoint | None = None
    writes: Sequence[Write] = ()
    additions: Sequence[Addition] = ()
    purpose: Literal["run", "import", "migration"] = "run"

    async def apply(self, agent: Agent) -> Saved:
        thread, new = await Thread.open(agent), self.checkpoint
        if (tombstone := await thread.tombstone()) and await self._is_late(thread, tombstone):
            if new is not None and self.purpose == "run":
                await removal.turn_away(thread, tombstone, new)
            return Saved("deleted")
        old = None
        if new is not None and new.id <= (await thread.head(new.namespace)).latest:
            old = await thread.checkpoint(new.namespace, new.id)
        if self.purpose == "migration" and not (
            old and new and old.state_version < new.state_version
        ):
            return Saved()
        if missing := await self._missing(thread):
            return Saved("incomplete", missing)
        try:
            if new is not None and old is not None and self.additions:
                await transcripts.check_replay(thread, old, new, self.additions)
                return Saved()
            if new is not None and old is None and (new.transcripts or self.additions):
                await transcripts.check(thread, new, self.additions)
        except Overtaken as error:
            return Saved("overtaken", reason=str(error))
        await self._store(thread, old)
        puts_due = max(_PUTS_PER_TRIM_MIN, thread.summary.kept_at_trim)
        return Saved(trim_is_due=thread.summary.puts_since_trim >= puts_due)

    async def _is_late(self, thread: Thread, tombstone: Tombstone) -> bool:
        """Whether it continues the deleted thread. What has no parent begins a new one."""

        async def is_gone(namespace: str, id: str) -> bool:
            of_old = id <= tombstone.newest or id in tombstone.late
            return of_old and await thread.checkpoint(namespace, id) is None

        if (new := self.checkpoint) is None:
            places = {(write.namespace, write.checkpoint) for write in self.writes}
        elif self.purpose != "run":
            places = {(new.namespace, new.id)}
        else:
            places = {("", id) for id in new.within[:1]}
            places |= {(new.namespace, new.parent)} if new.parent else set()
        return any([await is_gone(*place) for place in places])

    async def _missing(self, thread: Thread) -> list[str]:
        values = [
            *(self.checkpoint.values() if self.checkpoint else ()),
            *(write.value for write in self.writes),
            *(entry.value for addition in self.additions for entry in addition.entries),
        ]
        refs = {ref for value in values for ref in value.refs()}
        refs.update(*map(refs_in, self.pieces.values()))
        unsent = refs - self.pieces.keys()
        return [ref for ref in unsent if await thread.get(key_of("piece", ref)) is None]

    async def _store(self, thread: Thread, old: Checkpoint | None) -> None:
        if self.purpose != "migration":
            thread.summary.puts_since_trim += self.checkpoint is not None
            await thread.touch()
        elif old is not None:
            for write in await thread.scan(key_of("write", old.namespace, old.id, ""), Write):
                thread.put(write.key, None)
        for ref, piece in self.pieces.items():
            thread.put(key_of("piece", ref), piece)
        await self._store_writes(thread)
        if (new := self.checkpoint) is None or (old is not None and self.purpose == "import"):
            return
        saved_at = thread.agent.node.now() if old is None else old.saved_at
        thread.save(key_of("checkpoint", new.namespace, new.id), replace(new, saved_at=saved_at))
        for addition in self.additions:
            await transcripts.add(thread, new, addition)
        if new.id > (head := await thread.head(new.namespace)).latest and not new.hidden:
            thread.set_head(new.namespace, Head(new.id, head.with_writes))

    async def _store_writes(self, thread: Thread) -> None:
        by_namespace = defaultdict[str, list[Write]](list)
        for write in self.writes:
            by_namespace[write.namespace].append(write)
        for namespace, writes in by_namespace.items():
            head = await thread.head(namespace)
            for write in writes:
                replaces = write.special and self.purpose == "run"
                key, is_first = write.key, write.checkpoint > head.with_writes
                if replaces or is_first or await thread.get(key) is None:
                    thread.save(key, write)
            if (newest := max(write.checkpoint for write in writes)) > head.with_writes:
                thread.set_head(namespace, Head(head.latest, newest))


@operation("read_checkpoint", "read-only")
class ReadCheckpoint(ForAgent[Found | None]):
    """Read a checkpoint of a LangGraph thread with its writes. With no `id`, read the newest."""

    agent: str
    namespace: str = ""
    id: str | None = None

    async def apply(self, agent: Agent) -> Found | None:
        thread = await Thread.open(agent)
        head = await thread.head(self.namespace)
        if (found := await thread.checkpoint(self.namespace, self.id or head.latest)) is None:
            return None
        if found.id > head.with_writes:
            return Found(found, [])
        return Found(found, await thread.scan(key_of("write", self.namespace, found.id, ""), Write))


@operation("read_ancestors", "read-only")
class ReadAncestors(ForAgent[list[Found]]):
    """Read a checkpoint's ancestors, nearest first, until each of `channels` has had a value."""

    agent: str
    channels: Sequence[str]
    namespace: str = ""
    id: str | None = None

    async def apply(self, agent: Agent) -> list[Found]:
        thread, namespace, wanted = await Thread.open(agent), self.namespace, set(self.channels)
        at = await thread.checkpoint(namespace, self.id or (await thread.head(namespace)).latest)
        chain: dict[str, Found] = {}
        while wanted and at and at.parent not in chain:
            if at := await thread.checkpoint(namespace, at.parent):
                chain[at.id], wanted = Found(at, []), at.lacks(wanted)
        if chain:
            start = min(key_of("write", namespace, id) for id in chain)
            for write in await thread.scan(key_of("write", namespace, ""), Write, start):
                if write.checkpoint in chain and write.channel in self.channels:
                    chain[write.checkpoint].writes.append(write)
        return list(chain.values())


@operation("list_checkpoints", "read-only")
class ListCheckpoints(ForAgent[list[Listed]]):
    """List a LangGraph thread's checkpoints, newest first, in one namespace or in all."""

    agent: str
    namespace: str | None = None
    before: str | None = None
    limit: int | None = None

    async def apply(self, agent: Agent) -> list[Listed]:
        within = () if self.namespace is None else (self.namespace,)
        stored = await (await Thread.open(agent)).scan(
            key_of("checkpoint", *within, ""), Checkpoint
        )
        return [
            Listed(found.namespace, found.id, found.metadata)
            for found in sorted(stored, key=lambda found: found.id, reverse=True)
            if not found.hidden and (self.before is None or found.id < self.before)
        ][: self.limit]


@operation("list_threads", "read-only")
class ListThreads(Operation[list[str]]):
    """List the agents that hold LangGraph threads, or those that did until they were deleted."""

    deleted: bool = False
    after: str | None = None
    limit: int | None = None

    async def perform(self, system: JobContext) -> list[str]:
        table = TOMBSTONES if self.deleted else PROFILES
        after = None if self.after is None else table + keys.escape(self.after)
        prefix = table + keys.escape(AGENT_PREFIX)
        found = await system.backend.scan(prefix, after=after, limit=self.limit)
        return [keys.unescape(key.removeprefix(table)) for key, _ in found]


@operation("copy_thread", "member")
class CopyThread(ForAgent[None]):
    """Copy a LangGraph thread, as one change, to an agent that has no other checkpoints."""

    agent: str
    target: str

    async def apply(self, agent: Agent) -> Forward | None:
        if not (await Thread.open(agent)).exists:
            return None
        rows = await batches.scan(agent, "")
        del rows["thread"]
        return Forward(_TakeCopy(self.target, rows))


@step("copy_thread", writes=True)
class _TakeCopy(ForAgent[None]):
    agent: str
    rows: dict[str, Encoded]

    async def apply(self, agent: Agent) -> None:
        thread = await Thread.open(agent)
        # Checkpoints of the source's are from an earlier copy, which may be repeated.
        if (await batches.scan(agent, "checkpoint/")).keys() - self.rows.keys():
            raise Conflict(f"{agent.name!r} has checkpoints of its own; delete it, or use another")
        await thread.touch()
        for key, text in self.rows.items():
            thread.put(key, text)
