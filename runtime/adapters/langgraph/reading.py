"""Reads checkpoints back, and brings those of an older state version up to date."""

from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, DeltaChannelHistory, writes_sort_key
from langgraph.checkpoint.serde.base import SerializerProtocol

from perdure.actors.structures.checkpoints import (
    Found,
    ListCheckpoints,
    ListThreads,
    ReadAncestors,
    ReadCheckpoint,
    SaveCheckpoint,
)
from perdure.actors.structures.checkpoints_layout import AGENT_PREFIX, Checkpoint, Value, Write
from perdure.actors.structures.checkpoints_transcripts import ReadTranscript
from perdure.adapters.langgraph.packing import Packer
from perdure.adapters.langgraph.pieces import PieceMissing
from perdure.adapters.langgraph.threads import Recent, Thread, Threads
from perdure.adapters.langgraph.transcripts import Transcript, TranscriptEntry, TranscriptRef
from perdure.links.link import Link
from perdure.persist.errors import Conflict, StoreDamaged

T = TypeVar("T")

Migration = Callable[[CheckpointTuple, int], object]


def config_of(thread_id: Any, namespace: str, id: str) -> RunnableConfig:
    return {
        "configurable": {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": id}
    }


def _in_order(writes: list[Write]) -> list[Write]:
    return sorted(writes, key=lambda w: writes_sort_key(w.path, w.task, w.signed_index))


def _pointers(record: Checkpoint) -> dict[str, TranscriptRef]:
    return {name: TranscriptRef(p.transcript, p.head) for name, p in record.transcripts.items()}


async def _despite_trims(thread: Thread, read: Callable[[], Awaitable[T]]) -> T:
    """A read takes several calls, and starts again if its records are removed in between."""
    missed: set[str] = set()
    while True:
        try:
            return await read()
        except PieceMissing as error:
            if (ref := str(error)) in missed:
                raise StoreDamaged(f"the key piece/{ref} of {thread.agent!r} is missing") from None
            missed.add(ref)


@dataclass
class Reader:
    link: Link
    serde: SerializerProtocol
    threads: Threads
    version: int
    migrate: Migration | None

    async def checkpoint(
        self, thread_id: Any, namespace: str, id: str | None
    ) -> CheckpointTuple | None:
        thread = self.threads.get(thread_id)

        async def read() -> CheckpointTuple | None:
            while found := await self.link.call(ReadCheckpoint(thread.agent, namespace, id)):
                if found.checkpoint.hidden:
                    break
                if found.checkpoint.state_version == self.version:
                    return await self._rebuild(thread, found)
                await self._upgrade(thread, found)
            return None

        return await _despite_trims(thread, read)

    async def _rebuild(
        self, thread: Thread, found: Found, *, strict: bool = True
    ) -> CheckpointTuple:
        record, writes = found.checkpoint, _in_order(found.writes)
        metadata, rest, *others = await thread.load(
            self.link, [*record.values(), *(write.value for write in writes)]
        )
        channels = dict(zip(record.channels, others, strict=False))
        unpack = Packer(self.serde, thread).unpack
        checkpoint = unpack(rest, "a checkpoint", strict=strict)
        # An import leaves a checkpoint whole if only the serializer can open it.
        values = checkpoint.setdefault("channel_values", {})
        for name, packed in channels.items():
            values[name] = unpack(packed, f"the channel {name!r}", strict=strict)
        values.update(_pointers(record))
        if record.state_version == self.version:
            recent = Recent(record.id, dict(checkpoint["channel_versions"]), channels)
            self.threads.note(thread, record.namespace, recent)
        return CheckpointTuple(
            config_of(thread.id, record.namespace, record.id),
            checkpoint,
            unpack(metadata, "the metadata", strict=strict),
            config_of(thread.id, record.namespace, record.parent) if record.parent else None,
            [
                (w.task, w.channel, unpack(packed, f"a write to {w.channel!r}", strict=strict))
                for w, packed in zip(writes, others[len(channels) :], strict=True)
            ],
        )

    async def _upgrade(self, thread: Thread, found: Found) -> None:
        """If several processes try at once, the first to save is the only one that does."""
        old = found.checkpoint
        if old.state_version > self.version or self.migrate is None:
            cure = "run the newer program" if old.state_version > self.version else "pass migrate="
            raise Conflict(
                f"the thread {thread.id!r} has state version {old.state_version}, and this saver "
                f"has version {self.version}; {cure}"
            )
        saved = await self._rebuild(thread, found, strict=False)
        self.migrate(saved, old.state_version)
        values, versions = saved.checkpoint["channel_values"], saved.checkpoint["channel_versions"]
        if versions:
            versions.update(dict.fromkeys(values.keys() - versions, max(versions.values())))
        packer, by_task = Packer(self.serde, thread), defaultdict[str, list[Any]](list)
        new = packer.checkpoint(
            old.namespace, old.parent, saved.checkpoint, saved.metadata, values, self.version
        )
        for task, channel, value in saved.pending_writes or ():
            by_task[task].append((channel, value))
        paths = {write.task: write.path for write in found.writes}
        writes = [
            write
            for task, pairs in by_task.items()
            for write in packer.writes(old.namespace, old.id, task, paths.get(task, ""), pairs)
        ]
        op = SaveCheckpoint(
            thread.agent,
            checkpoint=replace(new.record, hidden=old.hidden),
            writes=[write for write, _ in writes],
            purpose="migration",
        )
        await thread.save(self.link, op, [*new.values, *(packed for _, packed in writes)])

    async def listing(
        self,
        where: Mapping[str, Any],
        filter: Mapping[str, Any] | None,
        before: str | None,
        limit: int | None,
    ) -> AsyncIterator[CheckpointTuple]:
        """It holds nothing while the caller pauses, and skips what is removed meanwhile."""
        if "thread_id" in where:
            thread_ids = [str(where["thread_id"])]
        else:
            agents = await self.link.call(ListThreads())
            thread_ids = [agent.removeprefix(AGENT_PREFIX) for agent in agents]
        namespace, only = where.get("checkpoint_ns"), where.get("checkpoint_id")
        places = []
        for thread_id in thread_ids:
            thread = self.threads.get(thread_id)
            op = ListCheckpoints(thread.agent, namespace, before, None if filter or only else limit)
            for found in await self._matching(thread, op, filter or {}):
                if not only or found[0] == only:
                    places.append((*found, thread_id))
        for id, namespace, thread_id in sorted(places, reverse=True)[:limit]:
            if saved := await self.checkpoint(thread_id, namespace, id):
                yield saved

    async def _matching(
        self, thread: Thread, op: ListCheckpoints, filter: Mapping[str, Any]
    ) -> list[tuple[str, str]]:
        async def read() -> list[tuple[str, str]]:
            listed = await self.link.call(op)
            if filter:
                stored = await self._unpack(thread, [(x.metadata, "the metadata") for x in listed])
                listed = [
                    found
                    for found, metadata in zip(listed, stored, strict=True)
                    if all(metadata.get(key) == wanted for key, wanted in filter.items())
                ]
            return [(found.id, found.namespace) for found in listed]

        return await _despite_trims(thread, read)

    async def delta_history(
        self, thread_id: Any, namespace: str, id: str | None, channels: Sequence[str]
    ) -> dict[str, DeltaChannelHistory]:
        thread = self.threads.get(thread_id)
        op = ReadAncestors(thread.agent, list(channels), namespace, id)

        async def read() -> dict[str, DeltaChannelHistory]:
            while True:
                chain = await self.link.call(op)
                stale = [x.checkpoint for x in chain if x.checkpoint.state_version != self.version]
                if not stale:
                    return {name: await self._history(thread, chain, name) for name in channels}
                for record in stale:
                    found = await self.link.call(ReadCheckpoint(thread.agent, namespace, record.id))
                    if found and found.checkpoint.state_version != self.version:
                        await self._upgrade(thread, found)

        return await _despite_trims(thread, read)

    async def _history(self, thread: Thread, chain: list[Found], name: str) -> DeltaChannelHistory:
        history, what = DeltaChannelHistory(writes=[]), f"the channel {name!r}"
        writes: list[Write] = []
        for found in chain:
            writes[:0] = [write for write in _in_order(found.writes) if write.channel == name]
            if name in (record := found.checkpoint).transcripts:
                history["seed"] = _pointers(record)[name]
            elif name in record.channels:
                [history["seed"]] = await self._unpack(thread, [(record.channels[name], what)])
            else:
                continue
            break
        values = await self._unpack(thread, [(write.value, what) for write in writes])
        history["writes"] = [(w.task, name, value) for w, value in zip(writes, values, strict=True)]
        return history

    async def transcript(self, thread_id: Any, namespace: str, ref: TranscriptRef) -> Transcript:
        thread = self.threads.get(thread_id)

        async def read() -> Transcript:
            excerpt = await self.link.call(ReadTranscript(thread.agent, namespace, *ref))
            stored = [(e.value, f"the message {e.message_id!r}") for e in excerpt.entries]
            entries = [
                TranscriptEntry(entry.seq, entry.message_id, value)
                for entry, value in zip(
                    excerpt.entries, await self._unpack(thread, stored), strict=True
                )
            ]
            return Transcript(ref.transcript_id, entries, excerpt.has_later_entries)

        return await _despite_trims(thread, read)

    async def _unpack(self, thread: Thread, named: list[tuple[Value, str]]) -> list[Any]:
        loaded = await thread.load(self.link, [value for value, _ in named])
        unpack = Packer(self.serde, thread).unpack
        return [unpack(packed, what) for packed, (_, what) in zip(loaded, named, strict=True)]
