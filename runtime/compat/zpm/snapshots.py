"""The tools that save and restore. The store has each snapshot, and a project a copy as a file."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import anyio

from perdure.actors.kb.mounts import NoteFile
from perdure.actors.kb.snapshots import (
    Dump,
    ListSnapshots,
    ReadLog,
    RestoreSnapshot,
    SaveSnapshot,
)
from perdure.admin.status import GetStatus
from perdure.compat.zpm.declare import About, MemoryName, tool
from perdure.compat.zpm.files import HEADER, SIGNATURE, digest_of, inspect_source
from perdure.compat.zpm.importer import Importer
from perdure.compat.zpm.memories import Memories, Memory
from perdure.compat.zpm.project import Folder, write_file
from perdure.persist.errors import Conflict, Invalid, StoreUnavailable

Name = Annotated[str, About("The snapshot's name, with or without .pl.")]

_NAME_BYTES_MAX = 200
# The changes that led up to the latest snapshot. As zpm's retired journals, it is never replayed.
_RETIRED_LOG = "retired.wal"


def _checked(name: str) -> str:
    name = name.removesuffix(".pl")
    fits = 0 < len(name.encode()) <= _NAME_BYTES_MAX
    if not (fits and name.isprintable()) or name.startswith(".") or {"/", "\\"} & set(name):
        raise Invalid(f"{name!r:.80} cannot name a snapshot; use a file name with no folder")
    return name


def _lines(log: list[str]) -> str:
    return "".join(f"{line}\n" for line in log)


@tool("member")
async def save_snapshot(memories: Memories, *, name: Name, memory: MemoryName = "") -> str:
    """Keep the knowledge base as it is under a name, in place of any snapshot of that name."""
    stem = _checked(name)
    if stem == "knowledge":
        raise Invalid("knowledge.pl is the name of a memory's program; choose another name")
    async with memories.open(memory, writes=True) as kb:
        if kb.folder is None:
            await kb.link.call(SaveSnapshot(kb.name, stem))
        else:
            async with kb.folder.locked():
                await _save_with_files(kb, kb.folder, stem)
    return f"Snapshot '{name}' saved successfully."


async def _save_with_files(kb: Memory, folder: Folder, name: str) -> None:
    file = folder.path / f"{name}.pl"
    if file.exists() and inspect_source(file).saved_at is None:
        raise Conflict(f"{file} is a program, not a snapshot; choose another name")
    log = await kb.link.call(ReadLog(kb.name))
    saved = await kb.link.call(SaveSnapshot(kb.name, name))
    dump = await kb.link.call(Dump(kb.name, name, with_files=True))
    text = f"{HEADER} {int(saved.saved_at)}\n{SIGNATURE}\n{dump}"
    await anyio.to_thread.run_sync(write_file, file, text)
    await kb.link.call(NoteFile(kb.name, file.name, digest_of(text.encode())))
    # This one is only for people to read, and a degraded store's folder cannot take it.
    with suppress(StoreUnavailable):
        retired = folder.journal.with_name(_RETIRED_LOG)
        await anyio.to_thread.run_sync(write_file, retired, _lines(log))


@tool("member")
async def restore_snapshot(memories: Memories, *, name: Name, memory: MemoryName = "") -> str:
    """Replace the clauses with those of a snapshot. The restore itself survives a restart."""
    stem = _checked(name)
    async with memories.open(memory, writes=True) as kb:
        if kb.folder is None:
            await kb.link.call(RestoreSnapshot(kb.name, stem))
        else:
            async with kb.folder.locked():
                await _restore_with_files(kb, kb.folder, stem)
    return f"Snapshot '{name}' restored successfully."


async def _restore_with_files(kb: Memory, folder: Folder, name: str) -> None:
    importer, file = Importer(kb.link, kb.name, folder), folder.path / f"{name}.pl"
    # One that came with a pull, or was edited, is what its user means by that name.
    if await importer.is_foreign(file):
        await importer.restore_file(file)
        return
    for snapshot in await kb.link.call(ListSnapshots(kb.name)):
        if snapshot.name == name:
            await importer.expire_programs(since=snapshot.saved_at)
    await kb.link.call(RestoreSnapshot(kb.name, name))
    await importer.catch_up()


@tool("read-only")
async def list_snapshots(memories: Memories, *, memory: MemoryName = "") -> str:
    """List what restore_snapshot can restore."""
    async with memories.open(memory) as kb:
        names = {f"{each.name}.pl" for each in await kb.link.call(ListSnapshots(kb.name))}
        names |= {file.name for file in kb.folder.sources()} if kb.folder else set()
    return f"Snapshots: [{', '.join(sorted(names))}]"


@tool("read-only")
async def get_persistence_status(memories: Memories) -> str:
    """Say whether changes are being saved, where, and how many came since the last snapshot."""
    async with memories.open() as kb:
        status = await kb.link.call(GetStatus())
        snapshots = await kb.link.call(ListSnapshots(kb.name))
        log = await kb.link.call(ReadLog(kb.name))
    location = Path(status.location)
    return (
        f"status: {'active' if status.durable and status.health == 'ok' else 'degraded'}\n"
        f"dir: {location.parent if location.is_absolute() else location}\n"
        f"last_snapshot: {f'{snapshots[-1].name}.pl' if snapshots else 'none'}\n"
        f"journal_size: {len(_lines(log).encode())} bytes"
    )


TOOLS = (save_snapshot, restore_snapshot, list_snapshots, get_persistence_status)
