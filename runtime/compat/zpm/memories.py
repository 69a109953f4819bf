"""From a memory's name to its knowledge base: in which store, with which files, and whether
it may be written. Mounts are read from the store at each call, so all clients see the same."""

import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from perdure.actors.kb.changes import Change
from perdure.actors.kb.mounts import ListMounts, Mount
from perdure.actors.kb.records import DEFAULT, Edit, Edited
from perdure.compat.zpm.importer import Importer, import_mounts
from perdure.compat.zpm.project import Folder, Project, global_store
from perdure.compat.zpm.replies import Refusal
from perdure.links.link import Link
from perdure.mcp.tools import Connection
from perdure.settings import load_settings

_STATE = "zpm"
_PREFIX = re.compile(r"\s*([a-z][A-Za-z0-9_]*)\s*:(?![-+*/\\^<>=~:.?@#&$])(.*)", re.DOTALL)


@dataclass(frozen=True)
class Memory:
    link: Link
    name: str
    # None outside a project.
    folder: Folder | None

    async def change(self, *edits: Edit) -> Edited:
        return (await self.link.call(Change(self.name, edits)))[-1]


class Memories:
    """Those of one connection."""

    def __init__(self, connection: Connection, project: Project | None = None) -> None:
        self.link = connection.link
        self._open_link = connection.open_link
        self.project = project
        self._mounts_imported = False
        self._caught_up: set[Folder] = set()

    @staticmethod
    def of(connection: Connection, project: Project | None = None) -> "Memories":
        """The first call for a connection says whether it has a project."""
        if _STATE not in connection.state:
            connection.state[_STATE] = Memories(connection, project)
        memories: Memories = connection.state[_STATE]
        return memories

    async def known(self) -> dict[str, Mount]:
        if self.project and not self._mounts_imported:
            await import_mounts(self.link, self.project)
            self._mounts_imported = True
        mounts = await self.link.call(ListMounts())
        return {mount.name: mount for mount in mounts} | {DEFAULT: Mount(DEFAULT)}

    async def mounted(self) -> dict[str, Mount]:
        """The default one comes first."""
        known = await self.known()
        return {DEFAULT: known[DEFAULT]} | {n: m for n, m in known.items() if m.mounted}

    async def route(self, goal: str, memory: str) -> tuple[str, str]:
        """A goal that starts with `<mounted memory>:` loses that, and runs there."""
        if (found := _PREFIX.fullmatch(goal)) and found[1] in await self.mounted():
            return found[2], found[1]
        return goal, memory

    @asynccontextmanager
    async def open(self, name: str = "", *, writes: bool = False) -> AsyncIterator[Memory]:
        name = name or DEFAULT
        mount = Mount(DEFAULT) if name == DEFAULT else (await self.mounted()).get(name)
        if mount is None:
            raise Refusal(f"Memory not mounted: {name}")
        if writes and mount.mode == "ro":
            raise Refusal("Memory is read-only")
        async with AsyncExitStack() as stack:
            link = self.link
            folder = self.project.folder(name, mount.scope) if self.project else None
            if folder and mount.scope == "global" and self._open_link:
                # For one call only, so that no project's server holds what all projects share.
                settings = load_settings({"runtime_path": global_store()})
                link = await stack.enter_async_context(self._open_link(settings))
            if folder and folder not in self._caught_up:
                async with folder.locked():
                    await Importer(link, name, folder).catch_up()
                self._caught_up.add(folder)
            yield Memory(link, name, folder)
