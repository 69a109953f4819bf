"""LangGraph's checkpointer. Each call has one body, which takes a blocking link or an async one."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import trio
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from perdure.actors.core.checks import check_fields
from perdure.actors.structures.checkpoints import CopyThread, ListThreads, SaveCheckpoint
from perdure.actors.structures.checkpoints_layout import AGENT_PREFIX
from perdure.actors.structures.checkpoints_removal import (
    DeleteRuns,
    DeleteThread,
    PruneThread,
    Retention,
)
from perdure.adapters.bridge import link_of
from perdure.adapters.langgraph.classes import allowing_records
from perdure.adapters.langgraph.expiry import Expiry
from perdure.adapters.langgraph.packing import Packer
from perdure.adapters.langgraph.reading import Migration, Reader, config_of
from perdure.adapters.langgraph.threads import Thread, Threads, Writes
from perdure.adapters.langgraph.transcripts import (
    Transcript,
    TranscriptConflictError,
    TranscriptRef,
)
from perdure.links.link import BlockingLink, Link, finish
from perdure.persist.errors import Invalid

T = TypeVar("T")
Body = Coroutine[Any, Any, T]

logger = logging.getLogger("perdure")


def _place(config: RunnableConfig) -> tuple[Any, str, str | None]:
    given = config.get("configurable") or {}
    if "thread_id" not in given:
        raise Invalid('a checkpointer needs a thread: {"configurable": {"thread_id": ...}}')
    return given["thread_id"], given.get("checkpoint_ns") or "", given.get("checkpoint_id") or None


def _several(ids: Sequence[str], name: str) -> Sequence[str]:
    if isinstance(ids, str):
        raise Invalid(f"{name} must be a list, such as [{ids!r:.60}]")
    return [str(id) for id in ids]


async def _settled(write: Body[T]) -> T:
    """A cancellation takes effect only once the write has ended, one way or the other."""
    if trio.lowlevel.in_trio_task():
        with trio.CancelScope(shield=True):
            return await write
    task = asyncio.ensure_future(write)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        while not task.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([task])
        raise


class PerdureSaver(BaseCheckpointSaver[str]):
    """Keeps each thread in the memory of the agent `langgraph/<thread_id>`.

    `keep_last` is a number of checkpoints. `keep_for` is the age of a checkpoint in seconds, and
    `delete_after` the time for which a thread may be idle. When a checkpoint of an older `version`
    is first read, `migrate(saved, old_version)` changes it in place, and the result is stored.
    """

    def __init__(
        self,
        runtime: Any,
        *,
        serde: SerializerProtocol | None = None,
        keep_last: int | None = None,
        keep_for: float | None = None,
        delete_after: float | None = None,
        version: int = 1,
        migrate: Migration | None = None,
    ) -> None:
        super().__init__(serde=serde)
        self.serde = allowing_records(self.serde)
        retention = Retention(keep_last=keep_last, keep_for=keep_for, delete_after=delete_after)
        check_fields(retention)
        if keep_last == 0 or delete_after == 0:
            raise Invalid("keep_last and delete_after must be above 0, or None for no limit")
        if type(version) is not int or version < 1:
            raise Invalid(f"version must be a whole number from 1, not {version!r:.60}")
        if migrate is not None and (not callable(migrate) or asyncio.iscoroutinefunction(migrate)):
            raise Invalid("migrate must be a plain function of a checkpoint and its version")
        self._link = link_of(runtime)
        self._blocking = BlockingLink(self._link)
        self._threads = Threads(serde.cipher if isinstance(serde, EncryptedSerializer) else None)
        self._expiry = Expiry(retention)
        self._version, self._migrate = version, migrate

    def get_next_version(self, current: str | None, channel: None) -> str:
        # As wide as SqliteSaver's, since versions are compared as text and imports have those.
        return f"{int(str(current or 0).partition('.')[0]) + 1:032}"

    def _reader(self, link: Link) -> Reader:
        return Reader(link, self.serde, self._threads, self._version, self._migrate)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return finish(self._reader(self._blocking).checkpoint(*_place(config)))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._reader(self._link).checkpoint(*_place(config))

    def _list(
        self,
        link: Link,
        config: RunnableConfig | None,
        filter: dict[str, Any] | None,
        before: RunnableConfig | None,
        limit: int | None,
    ) -> AsyncIterator[CheckpointTuple]:
        where = config.get("configurable", {}) if config else {}
        end = get_checkpoint_id(before) if before else None
        return self._reader(link).listing(where, filter, end, limit)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        listing = self._list(self._blocking, config, filter, before, limit)

        async def following() -> CheckpointTuple | None:
            return await anext(listing, None)

        while saved := finish(following()):
            yield saved

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        async for saved in self._list(self._link, config, filter, before, limit):
            yield saved

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return finish(self._reader(self._blocking).delta_history(*_place(config), channels))

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await self._reader(self._link).delta_history(*_place(config), channels)

    def get_transcript(self, *, config: RunnableConfig, ref: TranscriptRef) -> Transcript:
        return finish(self._reader(self._blocking).transcript(*_place(config)[:2], ref))

    async def aget_transcript(self, *, config: RunnableConfig, ref: TranscriptRef) -> Transcript:
        return await self._reader(self._link).transcript(*_place(config)[:2], ref)

    def _put(
        self,
        link: Link,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> Body[RunnableConfig]:
        """Serializes now, so that nothing the caller does afterwards changes what is stored."""
        thread_id, namespace, parent = _place(config)
        thread, metadata = self._threads.get(thread_id), get_checkpoint_metadata(config, metadata)
        new = Packer(self.serde, thread).checkpoint(
            namespace, parent, checkpoint, metadata, new_versions, self._version
        )
        # The writes that led here go along, so that the checkpoint cannot overtake them.
        writes = [
            (write, packed)
            for call in thread.in_flight.copy().values()
            for write, packed in call
            if (write.namespace, write.checkpoint, write.special) == (namespace, parent, False)
        ]
        op = SaveCheckpoint(
            thread.agent,
            checkpoint=new.record,
            writes=[write for write, _ in writes],
            additions=new.additions,
        )

        async def send() -> RunnableConfig:
            saved = await thread.save(link, op, [*new.values, *(packed for _, packed in writes)])
            if saved.outcome == "overtaken":
                raise TranscriptConflictError(saved.reason)
            if saved.outcome == "deleted":
                logger.warning("the thread %r was deleted, so its run is not saved", thread.id)
            else:
                self._threads.note(thread, namespace, new.recent)
                await self._expiry.after_put(link, thread.agent, trim_is_due=saved.trim_is_due)
            return config_of(thread_id, namespace, new.record.id)

        return send()

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return finish(self._put(self._blocking, config, checkpoint, metadata, new_versions))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await _settled(self._put(self._link, config, checkpoint, metadata, new_versions))

    def _put_writes(
        self,
        link: Link,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str,
    ) -> Body[None]:
        thread_id, namespace, id = _place(config)
        if id is None:
            raise Invalid("writes belong to a checkpoint, and the config has no checkpoint_id")
        thread, call = self._threads.get(thread_id), object()
        packer = Packer(self.serde, thread)
        thread.in_flight[call] = packer.writes(namespace, id, task_id, task_path, writes)
        return _send_writes(link, thread, call)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        finish(self._put_writes(self._blocking, config, writes, task_id, task_path))

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await _settled(self._put_writes(self._link, config, writes, task_id, task_path))

    async def _prune(self, link: Link, thread_ids: Sequence[str], strategy: str) -> None:
        if strategy not in ("keep_latest", "delete"):
            raise Invalid(f"strategy must be keep_latest or delete, not {strategy!r:.60}")
        for id in _several(thread_ids, "thread_ids"):
            agent = AGENT_PREFIX + id
            await link.call(DeleteThread(agent) if strategy == "delete" else PruneThread(agent))
            self._threads.forget(id)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        finish(self._prune(self._blocking, thread_ids, strategy))

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await self._prune(self._link, thread_ids, strategy)

    def delete_thread(self, thread_id: str) -> None:
        self.prune([thread_id], strategy="delete")

    async def adelete_thread(self, thread_id: str) -> None:
        await self.aprune([thread_id], strategy="delete")

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        finish(_delete_for_runs(self._blocking, run_ids))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await _delete_for_runs(self._link, run_ids)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        finish(_copy_thread(self._blocking, source_thread_id, target_thread_id))

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await _copy_thread(self._link, source_thread_id, target_thread_id)

    def expire(self) -> None:
        """Apply the retention to every thread now."""
        finish(self._expiry.run(self._blocking))

    async def aexpire(self) -> None:
        """Apply the retention to every thread now."""
        await self._expiry.run(self._link)


async def _send_writes(link: Link, thread: Thread, call: object) -> None:
    writes: Writes = thread.in_flight[call]
    try:
        op = SaveCheckpoint(thread.agent, writes=[write for write, _ in writes])
        if writes:
            await thread.save(link, op, [packed for _, packed in writes])
    finally:
        del thread.in_flight[call]


async def _delete_for_runs(link: Link, run_ids: Sequence[str]) -> None:
    if runs := _several(run_ids, "run_ids"):
        for agent in await link.call(ListThreads()):
            await link.call(DeleteRuns(agent, runs))


async def _copy_thread(link: Link, source: str, target: str) -> None:
    await link.call(CopyThread(f"{AGENT_PREFIX}{source}", f"{AGENT_PREFIX}{target}"))
