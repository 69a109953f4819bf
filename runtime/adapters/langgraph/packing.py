"""Turns what LangGraph hands over into records and pieces, at once, and turns values back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from langgraph.checkpoint.base import WRITES_IDX_MAP
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from perdure.actors.structures.checkpoints_layout import Checkpoint, Entry, Pointer, Write
from perdure.actors.structures.checkpoints_transcripts import Addition
from perdure.adapters.langgraph.chunking import new_in
from perdure.adapters.langgraph.classes import lost_classes
from perdure.adapters.langgraph.pieces import Packed
from perdure.adapters.langgraph.threads import Recent, Thread, Writes, facts_of
from perdure.adapters.langgraph.transcripts import TranscriptRef, TranscriptWrite
from perdure.persist.errors import Invalid, UnsupportedValue


@dataclass
class PackedCheckpoint:
    record: Checkpoint
    additions: list[Addition]
    recent: Recent
    # All the values that the record and the additions hold.
    values: list[Packed]


class Packer:
    def __init__(self, serde: SerializerProtocol, thread: Thread) -> None:
        self._serde = serde
        # Equal values never encrypt to equal bytes, so the pool encrypts after it has cut them.
        self._plain = serde.serde if isinstance(serde, EncryptedSerializer) else serde
        self._thread = thread

    def value(self, value: Any, what: str, before: Packed | None = None) -> Packed:
        try:
            type, data = self._plain.dumps_typed(value)
        except TypeError as error:
            raise UnsupportedValue(f"{what} cannot be stored: {error}") from error
        return self._thread.pool.pack(type, bytes(data), before)

    def _state(self, value: Any, what: str, before: Packed | None = None) -> Packed:
        """What could not be read back is refused now. Later, it would shut the whole thread."""
        packed = self.value(value, what, before)
        if packed.value.type == "msgpack":
            comparable = before is not None and before.value.type == "msgpack"
            new = new_in(packed.data, before.data) if before and comparable else packed.data
            if lost := lost_classes(self._plain, new):
                raise UnsupportedValue(
                    f"{what} cannot be stored, since LangGraph's serializer could not rebuild its "
                    f"{lost[0]}. {lost[0].why_lost()}"
                )
        return packed

    def unpack(self, packed: Packed, what: str, *, strict: bool = True) -> Any:
        type = packed.value.type
        if strict and type == "msgpack" and (lost := lost_classes(self._plain, packed.data)):
            raise UnsupportedValue(
                f"{what} of the thread {self._thread.id!r} holds a {lost[0]}, which cannot be "
                "rebuilt: the class is gone, has other fields, or is not allowed by the "
                "serializer. Bring it back, or give the saver a new version and a migration"
            )
        return self._serde.loads_typed((type, packed.data))

    def writes(
        self, namespace: str, id: str, task: str, path: str, writes: Iterable[tuple[str, Any]]
    ) -> Writes:
        packed_writes = []
        for place, (channel, value) in enumerate(writes):
            index = WRITES_IDX_MAP.get(channel, place)
            packed = self._state(value, f"the write to {channel!r}")
            write = Write(
                namespace=namespace,
                checkpoint=id,
                task=task,
                path=path,
                index=abs(index),
                special=index < 0,
                channel=channel,
                value=packed.value,
            )
            packed_writes.append((write, packed))
        return packed_writes

    def checkpoint(
        self,
        namespace: str,
        parent: str | None,
        checkpoint: Mapping[str, Any],
        metadata: Mapping[str, Any],
        changed: Mapping[str, Any],
        state_version: int,
    ) -> PackedCheckpoint:
        rest = {key: value for key, value in checkpoint.items() if key != "channel_values"}
        versions = dict(checkpoint["channel_versions"])
        values = [self.value(metadata, "the metadata"), self.value(rest, "the checkpoint")]
        unchanged = self._unchanged(namespace, parent, versions)
        before = last.channels if (last := self._thread.recent.get(namespace)) else {}
        channels, pointers, additions = {}, {}, []
        for name, value in checkpoint["channel_values"].items():
            if isinstance(value, TranscriptRef | TranscriptWrite):
                pointers[name] = Pointer(value.transcript_id, value.head)
                additions.append(self._addition(name, value, name in changed, values))
            elif name in unchanged and name not in changed:
                channels[name] = unchanged[name]
            else:
                channels[name] = self._state(value, f"the channel {name!r}", before.get(name))
        record = Checkpoint(
            namespace=namespace,
            id=checkpoint["id"],
            parent=parent,
            state_version=state_version,
            channels={name: packed.value for name, packed in channels.items()},
            transcripts=pointers,
            metadata=values[0].value,
            rest=values[1].value,
            **facts_of(namespace, metadata, versions),
        )
        recent = Recent(record.id, versions, channels)
        return PackedCheckpoint(record, additions, recent, [*values, *channels.values()])

    def _unchanged(
        self, namespace: str, parent: str | None, versions: Mapping[str, Any]
    ) -> dict[str, Packed]:
        """Forks reuse versions, so a version says something only beside the parent's."""
        recent = self._thread.recent.get(namespace)
        if recent is None or recent.id != parent:
            return {}
        return {
            name: packed
            for name, packed in recent.channels.items()
            if name in versions and versions[name] == recent.versions.get(name)
        }

    def _addition(
        self,
        channel: str,
        given: TranscriptRef | TranscriptWrite,
        changed: bool,
        values: list[Packed],
    ) -> Addition:
        if isinstance(given, TranscriptRef):
            return Addition(channel=channel, base=given.head, changed=changed)
        entries = []
        for entry in given.entries:
            values.append(self.value(entry.value, f"a message of {channel!r}"))
            entries.append(Entry(entry.seq, entry.message_id, values[-1].value))
        fork = None
        if given.parent_transcript_id is not None and given.fork_seq is not None:
            fork = Pointer(given.parent_transcript_id, given.fork_seq)
        elif given.parent_transcript_id is not None or given.fork_seq is not None:
            raise Invalid("a transcript's parent_transcript_id and fork_seq go together")
        return Addition(
            channel=channel, base=given.base, entries=entries, fork=fork, changed=changed
        )
