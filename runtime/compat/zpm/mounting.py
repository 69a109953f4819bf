"""The tools that create, mount and list memories."""

from typing import Annotated, cast, get_args

import anyio

from perdure.actors.kb.mounts import Mode, MountMemory, Scope, UnmountMemory
from perdure.actors.kb.reasoning import ListKnowledgeBases
from perdure.actors.kb.records import DEFAULT
from perdure.compat.zpm.declare import About, tool
from perdure.compat.zpm.memories import Memories
from perdure.compat.zpm.project import MEMORY_NAME, write_file
from perdure.compat.zpm.replies import Refusal
from perdure.persist.errors import Conflict, NotFound

Name = Annotated[str, About("A lower-case letter, then letters, digits and underscores.")]
ScopeName = Annotated[str, About("project (the default), or global for one that projects share.")]


def _scope(text: str) -> Scope:
    if text not in get_args(Scope):
        raise Refusal(f"Invalid scope: {text}")
    return cast(Scope, text)


async def _exists(memories: Memories, name: str, scope: Scope) -> bool:
    known, project = await memories.known(), memories.project
    if name == DEFAULT or (project and project.folder(name, scope).path.is_dir()):
        return True
    if name in known and known[name].scope == scope:
        return True
    return scope == "project" and name in await memories.link.call(ListKnowledgeBases())


@tool("member", additive=True)
async def create_memory(memories: Memories, *, name: Name, scope: ScopeName = "") -> str:
    """Create a memory, which is a knowledge base apart from all others, and mount it."""
    if not MEMORY_NAME.fullmatch(name):
        raise Refusal(f"Invalid memory name: {name}")
    where, taken = _scope(scope or "project"), Refusal(f"Memory already exists: {name}")
    if await _exists(memories, name, where):
        raise taken
    try:
        await memories.link.call(MountMemory(name, where, new=True))
    except Conflict:
        raise taken from None
    if memories.project:
        (folder := memories.project.folder(name, where)).create()
        # git keeps no empty folder.
        text = f"% Clauses in this file are loaded into the memory {name}.\n"
        await anyio.to_thread.run_sync(write_file, folder.path / "knowledge.pl", text)
    return f"Memory created: {name}"


@tool("member", additive=True)
async def mount_memory(
    memories: Memories,
    *,
    name: Name,
    mode: Annotated[str, About("rw (the default), or ro to refuse writes.")] = "",
    scope: ScopeName = "",
) -> str:
    """Mount a memory, for every client. To change the mode of a mounted one, unmount it first."""
    mode = mode or "rw"
    if mode not in get_args(Mode):
        raise Refusal(f"Failed to mount memory: {name}", f"mode is rw or ro, not {mode!r}")
    for where in [_scope(scope)] if scope else get_args(Scope):
        if MEMORY_NAME.fullmatch(name) and await _exists(memories, name, where):
            break
    else:
        raise Refusal(f"Memory directory not found: {name}")
    mount = (await memories.mounted()).get(name)
    mount = mount or await memories.link.call(MountMemory(name, where, cast(Mode, mode)))
    return f"Memory mounted: {name} ({mount.mode})"


@tool("member")
async def unmount_memory(memories: Memories, *, name: Name) -> str:
    """Unmount a memory. Its clauses and files stay."""
    if name == DEFAULT:
        raise Refusal("Cannot unmount the default memory")
    # A project's mounts may not have been imported yet.
    await memories.known()
    try:
        await memories.link.call(UnmountMemory(name))
    except NotFound:
        raise Refusal(f"Memory not mounted: {name}") from None
    return f"Memory unmounted: {name}"


@tool("read-only")
async def list_memories(memories: Memories) -> str:
    """List the mounted memories."""
    mounts = (await memories.mounted()).values()
    return ", ".join(f"{m.name} (scope={m.scope}, mode={m.mode}, mounted=true)" for m in mounts)


TOOLS = (create_memory, mount_memory, unmount_memory, list_memories)
