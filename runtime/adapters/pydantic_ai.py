"""Conversations for pydantic-ai, as chains of messages in the memory of one agent.

One agent holds them all, because a fork shares messages with its source and the host asks for an
entry by its id alone. Each message is stored once, and goes when no conversation reaches it.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import ConfigDict, TypeAdapter
from pydantic_ai.conversation import Conversation
from pydantic_ai.conversation_store import (
    ConversationConflict,
    ConversationDetails,
    ConversationEntry,
    ConversationRecord,
    ConversationStore,
)
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse

from perdure.actors.structures.batches import EditMemory, RecallMany, ScanMemory
from perdure.actors.structures.chains import EditChains, Node, ReadChain
from perdure.adapters.bridge import link_of
from perdure.adapters.classes import Classes
from perdure.adapters.durable.pydantic_ai import durable
from perdure.adapters.durable.searching import search_memory
from perdure.adapters.pydantic_forms import Form
from perdure.adapters.shielding import ShieldedLink
from perdure.persist.errors import Conflict
from perdure.persist.values.codec import decode, encode
from perdure.persist.values.records import Encoded

__all__ = ["PerdureConversationStore", "durable", "search_memory"]

KIND = "pydantic-ai-conversations"
VERSION = 1

_CONVERSATIONS = "conversations/"
# Each has a key of its own, so that a save and the two kinds of update never undo one another.
_DETAILS = ("title", "metadata")
_PARTS = ("record", "revision", *_DETAILS)

_RECORDS = TypeAdapter(
    list[ConversationRecord],
    config=ConfigDict(defer_build=True, ser_json_bytes="base64", val_json_bytes="base64"),
)


def _key(conversation_id: str, part: str) -> str:
    return f"{_CONVERSATIONS}{conversation_id}/{part}"


def _at_revision(conversation_id: str, revision: str) -> dict[str, Encoded]:
    return {_key(conversation_id, "revision"): encode(revision)}


class PerdureConversationStore(ConversationStore):
    """A `ConversationStore` on an open runtime. `delete` erases what no fork still reaches.

    `name` is the agent that holds the conversations. `classes` gives the class for a stored name,
    after a class was moved or renamed.
    """

    def __init__(
        self, runtime: Any, *, name: str = KIND, classes: Mapping[str, type] | None = None
    ) -> None:
        self._link = ShieldedLink(link_of(runtime))
        self._name = name
        self._classes = Classes(classes)
        self._messages = Form("ModelMessage", ModelMessagesTypeAdapter, self._classes)
        self._records = Form("ConversationRecord", _RECORDS, self._classes)

    async def load(
        self, conversation_id: str, *, limit: int | None = None, scope: str | None = None
    ) -> Conversation | None:
        """A last response whose tool calls nobody will answer comes marked as interrupted.

        pydantic-ai then closes those calls, where it would otherwise refuse every new prompt.
        """
        conversation = await super().load(conversation_id, limit=limit, scope=scope)
        if conversation and conversation.messages and not conversation.deferred_tool_requests:
            last = conversation.messages[-1]
            if isinstance(last, ModelResponse) and last.state == "complete" and last.tool_calls:
                last.state = "interrupted"
        return conversation

    async def delete_idle(self, older_than: timedelta) -> int:
        """Delete the conversations that were last saved that long ago. Returns how many."""
        deleted, cutoff = 0, datetime.now(UTC) - older_than
        for record in await self.read_records():
            if record.updated_at < cutoff:
                # One that is saved meanwhile is no longer idle.
                with suppress(ConversationConflict):
                    await self.delete_record(
                        record.conversation_id, expected_revision=record.revision
                    )
                    deleted += 1
        return deleted

    async def read_record(self, conversation_id: str) -> ConversationRecord | None:
        return self._record_in(await self._read_parts(conversation_id), conversation_id)

    async def read_records(
        self, *, scope: str | None = None, limit: int | None = None
    ) -> Sequence[ConversationRecord]:
        found = await self._link.call(ScanMemory(self._name, _CONVERSATIONS, version=VERSION))
        # Chosen as plain JSON, so that only those that are returned are built.
        plain = [decode(text)["json"] for key, text in found.items() if key.endswith("/record")]
        chosen = [record for record in plain if scope in (None, record["scope"])]
        chosen.sort(key=lambda record: datetime.fromisoformat(record["updated_at"]), reverse=True)
        built = (self._record_in(found, record["conversation_id"]) for record in chosen[:limit])
        return [record for record in built if record]

    async def write_record(
        self,
        record: ConversationRecord,
        *,
        new_entries: Sequence[ConversationEntry] = (),
        expected_revision: str | None,
    ) -> None:
        name, bare = record.conversation_id, replace(record, title=None, metadata=None)
        remember = _at_revision(name, record.revision)
        remember[_key(name, "record")] = self._records.encode(bare, f"the conversation {name!r}")
        if expected_revision is None:
            remember |= self._encode_details(name, {d: getattr(record, d) for d in _DETAILS})
        edit = EditChains(
            self._name,
            holder=_key(name, "tips"),
            tips=[tip for tip in (record.head_id, *record.branches) if tip is not None],
            add=[self._node_of(entry, name) for entry in new_entries],
            remember=remember,
            expect={} if expected_revision is None else _at_revision(name, expected_revision),
            absent=[_key(name, "revision")] if expected_revision is None else [],
            kind=KIND,
            version=VERSION,
        )
        await self._edit(name, edit)

    async def write_details(
        self,
        conversation_id: str,
        details: ConversationDetails,
        *,
        expected_revision: str,
        expected: ConversationDetails | None = None,
    ) -> ConversationRecord:
        wanted: Mapping[str, Any] = expected or {}
        if unknown := {*details, *wanted}.difference(_DETAILS):
            raise NotImplementedError(f"a conversation has no {', '.join(sorted(unknown))}")
        remember = self._encode_details(conversation_id, details)
        found = await self._read_parts(conversation_id)
        before = self._record_in(found, conversation_id)
        after = self._record_in(found | remember, conversation_id)
        if not after or any(getattr(before, part) != value for part, value in wanted.items()):
            raise ConversationConflict(conversation_id)
        expect = {key: found[key] for key in (_key(conversation_id, part) for part in wanted)}
        expect |= _at_revision(conversation_id, expected_revision)
        edit = EditMemory(self._name, remember, expect=expect, version=VERSION)
        await self._edit(conversation_id, edit)
        return after

    async def delete_record(self, conversation_id: str, *, expected_revision: str) -> None:
        edit = EditChains(
            self._name,
            holder=_key(conversation_id, "tips"),
            forget=[_key(conversation_id, part) for part in _PARTS],
            expect=_at_revision(conversation_id, expected_revision),
            version=VERSION,
        )
        await self._edit(conversation_id, edit)

    async def read_entry(self, entry_id: str) -> ConversationEntry:
        return (await self.read_history(entry_id, limit=1))[0]

    async def read_history(
        self, head_id: str | None, *, limit: int | None = None
    ) -> list[ConversationEntry]:
        """Raises `NotFound`, which is the `LookupError` that the host expects."""
        if head_id is None:
            return []
        return [
            ConversationEntry(
                id=node.id,
                parent_id=node.parent,
                message=self._messages.decode(node.value, f"the message {node.id}"),
            )
            for node in await self._link.call(ReadChain(self._name, head_id, limit, VERSION))
        ]

    async def _edit(self, conversation_id: str, edit: EditChains | EditMemory) -> None:
        try:
            await self._link.call(edit)
        except Conflict as error:
            raise ConversationConflict(conversation_id) from error

    async def _read_parts(self, conversation_id: str) -> dict[str, Encoded]:
        wanted = [_key(conversation_id, part) for part in ("record", *_DETAILS)]
        return await self._link.call(RecallMany(self._name, wanted, VERSION))

    def _record_in(self, found: dict[str, Encoded], name: str) -> ConversationRecord | None:
        if (text := found.get(_key(name, "record"))) is None:
            return None
        what = f"the conversation {name!r}"
        details = {d: self._classes.decode(found[_key(name, d)], what) for d in _DETAILS}
        return replace(self._records.decode(text, what), **details)

    def _encode_details(self, name: str, details: Mapping[str, Any]) -> dict[str, Encoded]:
        return {_key(name, part): self._classes.encode(value) for part, value in details.items()}

    def _node_of(self, entry: ConversationEntry, name: str) -> Node:
        message = self._messages.encode(entry.message, f"a message of {name!r}")
        return Node(entry.id, entry.parent_id, message)
