"""Which knowledge bases are mounted as zpm's memories, and which of a project's files they hold.

A mount binds only zpm's tools. Other operations reach any knowledge base by its name.
"""

from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from perdure.actors.core.machine import Singleton, read_record
from perdure.actors.core.operation import Address, Operation, operation
from perdure.persist import keys
from perdure.persist.errors import Conflict, NotFound

R = TypeVar("R")
T = TypeVar("T")

Scope = Literal["project", "global"]
Mode = Literal["rw", "ro"]


@dataclass(frozen=True)
class Mount:
    name: str
    scope: Scope = "project"
    mode: Mode = "rw"
    mounted: bool = True


@dataclass(frozen=True)
class FileNote:
    """What a file held when it was last read or written. With no digest, that is under way."""

    file: str
    digest: str | None
    at: float


class Mounts(Singleton):
    table = "mounts"

    def mount_key(self, name: str) -> str:
        return f"{self.prefix}memory/{keys.escape(name)}"

    def file_key(self, kb: str, file: str) -> str:
        return f"{self.prefix}file/{keys.escape(kb)}/{keys.escape(file)}"

    async def read_all(self, prefix: str, as_type: type[T]) -> list[T]:
        return [read_record(key, text, as_type) for key, text in await self.rows.scan(prefix)]


class _ForMounts(Operation[R]):
    def owner(self) -> Address:
        return Mounts, ""


@operation("kb_mounts", "read-only")
class ListMounts(_ForMounts[list[Mount]]):
    """List zpm's named memories, mounted or not."""

    async def apply(self, mounts: Mounts) -> list[Mount]:
        return await mounts.read_all(mounts.mount_key(""), Mount)


@operation("kb_mount", "member")
class MountMemory(_ForMounts[Mount]):
    """Mount a memory. One that is mounted stays as it is. With `new`, a known name is refused."""

    name: str
    scope: Scope = "project"
    mode: Mode = "rw"
    new: bool = False
    idempotency_key: str | None = None

    async def apply(self, mounts: Mounts) -> Mount:
        mount = await mounts.rows.load(key := mounts.mount_key(self.name), Mount)
        if mount and self.new:
            raise Conflict(f"there is a memory named {self.name!r} already")
        if not (mount and mount.mounted):
            mounts.rows.save(key, mount := Mount(self.name, self.scope, self.mode))
        return mount


@operation("kb_unmount", "member")
class UnmountMemory(_ForMounts[None]):
    """Unmount a memory. Its clauses stay."""

    name: str
    idempotency_key: str | None = None

    async def apply(self, mounts: Mounts) -> None:
        mount = await mounts.rows.load(key := mounts.mount_key(self.name), Mount)
        if not (mount and mount.mounted):
            raise NotFound(f"no memory named {self.name!r} is mounted")
        mounts.rows.save(key, replace(mount, mounted=False))


@operation("kb_file_notes", "read-only")
class ListFileNotes(_ForMounts[list[FileNote]]):
    """List the files of a zpm project that a knowledge base has read or written."""

    kb: str

    async def apply(self, mounts: Mounts) -> list[FileNote]:
        return await mounts.read_all(mounts.file_key(self.kb, ""), FileNote)


@operation("kb_note_file", "member")
class NoteFile(_ForMounts[None]):
    """Record that a knowledge base has read or written a file of a zpm project."""

    kb: str
    file: str
    digest: str | None = None

    async def apply(self, mounts: Mounts) -> None:
        note = FileNote(self.file, self.digest, mounts.node.now())
        mounts.rows.save(mounts.file_key(self.kb, self.file), note)
