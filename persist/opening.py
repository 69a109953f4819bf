"""Opening a store, whatever state it is in."""

import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import trio

from perdure.persist.backend import Backend, Chunks, Writes
from perdure.persist.errors import Invalid, NotFound, StoreDamaged, StoreTooNew, StoreUnavailable
from perdure.persist.file import replay
from perdure.persist.file.backend import FileBackend
from perdure.persist.local.disk import Disk, make_folders, reporting
from perdure.persist.local.location import (
    MEMORY,
    DiskKind,
    kind_for_new,
    kind_on_disk,
    resolve,
    set_aside,
)
from perdure.persist.local.lock import lock_briefly, lock_to_write
from perdure.persist.local.upgrading import Upgrade
from perdure.persist.memory import MemoryBackend
from perdure.persist.postgres.address import is_postgres
from perdure.persist.postgres.roster import NodeOptions
from perdure.persist.sqlite import database
from perdure.persist.threads import in_thread

if TYPE_CHECKING:
    from perdure.persist.sqlite.backend import SqliteBackend

__all__ = ["Opened", "ReadOnlyBackend", "Upgrade", "open_backend", "read_backend"]

logger = logging.getLogger("perdure")


@dataclass
class Opened:
    """A backend, and what happened on the way to it."""

    backend: Backend
    # Absolute, with symbolic links resolved. None for `memory:` and for PostgreSQL.
    path: Path | None
    warnings: list[str] = field(default_factory=list)
    # Why changes are kept in memory only.
    degraded: str | None = None
    # Where the files of a damaged store were moved to.
    set_aside: list[Path] = field(default_factory=list)
    # Whether this process holds the store's lock.
    held: bool = False
    # Of a database, without its password.
    url: str | None = None

    @property
    def location(self) -> str:
        return self.url or str(self.path or MEMORY)

    def warn(self, warning: str) -> None:
        self.warnings.append(warning)
        logger.warning("%s", warning)


class ReadOnlyBackend(MemoryBackend):
    """The rows of a store that was read whole."""

    def __init__(self, path: Path, kind: DiskKind, rows: dict[str, bytes]) -> None:
        super().__init__(rows)
        self.path = path
        self.kind = kind

    async def commit(self, writes: Writes) -> None:
        raise StoreUnavailable(f"{self.path} is open for reading only")

    async def replace(self, chunks: Chunks) -> None:
        raise StoreUnavailable(f"{self.path} is open for reading only")


@asynccontextmanager
async def open_backend(
    location: str | os.PathLike[str],
    *,
    backend: DiskKind | None = None,
    on_damage: Literal["raise", "set_aside"] = "raise",
    on_unavailable: Literal["raise", "degrade"] = "raise",
    upgrade: Upgrade | None = None,
    disk: Disk | None = None,
    damage: StoreDamaged | None = None,
    node: NodeOptions | None = None,
) -> AsyncIterator[Opened]:
    """Open a store for writing, creating, migrating or repairing it as needed.

    `backend` applies to a new store only. With "degrade", a store that is too new or cannot be
    written is left alone, and what can be read of it is served from memory. `damage` is some
    that the caller has found, and that opening alone would not. A PostgreSQL database is joined
    as a `node`, or else refused: it is never set aside or served from memory.
    """
    if on_damage not in ("raise", "set_aside"):
        raise Invalid(f"on_damage is 'raise' or 'set_aside', not {on_damage!r}")
    if on_unavailable not in ("raise", "degrade"):
        raise Invalid(f"on_unavailable is 'raise' or 'degrade', not {on_unavailable!r}")
    if os.fspath(location) == MEMORY:
        yield Opened(MemoryBackend(), None)
        return
    if is_postgres(location):
        async with _in_postgres(location, node or NodeOptions()) as opened:
            yield opened
        return

    await trio.lowlevel.checkpoint()
    path = await in_thread(resolve, location)
    new_kind = kind_for_new(path, backend)
    opener = _Opener(disk or Disk(), path, upgrade)
    async with opener.resources:
        try:
            store = await opener.open(new_kind, damage, set_damage_aside=on_damage == "set_aside")
        except (StoreTooNew, StoreUnavailable) as error:
            if on_unavailable == "raise":
                raise
            forgiving = on_damage == "set_aside" or isinstance(error, StoreTooNew)
            await opener.degrade(str(error), despite_damage=forgiving)
        else:
            await opener.resources.enter_async_context(_in_background(store.upkeep.run))
        yield opener.opened


@asynccontextmanager
async def read_backend(
    location: str | os.PathLike[str], *, upgrade: Upgrade | None = None
) -> AsyncIterator[Opened]:
    """Open an existing store for reading, and change none of its files."""
    if os.fspath(location) == MEMORY:
        raise NotFound(f"{MEMORY} keeps nothing that could be read")
    if is_postgres(location):
        async with _in_postgres(location, None) as opened:
            yield opened
        return
    await trio.lowlevel.checkpoint()
    opener = _Opener(Disk(), await in_thread(resolve, location), upgrade)
    async with opener.resources:
        await opener.read()
        yield opener.opened


@asynccontextmanager
async def _in_postgres(location: str, node: NodeOptions | None) -> AsyncIterator[Opened]:
    # Imported late, since psycopg is an extra.
    from perdure.persist.postgres.opening import open_postgres

    await trio.lowlevel.checkpoint()
    async with open_postgres(location, node) as backend:
        yield Opened(backend, None, url=str(backend.database.address))


class _Opener:
    """The steps of opening. None can be cancelled, so each resource reaches `resources`."""

    def __init__(self, disk: Disk, path: Path, upgrade: Upgrade | None) -> None:
        self._disk = disk
        self._path = path
        self._upgrade = upgrade
        self.opened = Opened(MemoryBackend(), path)
        self.resources = AsyncExitStack()

    async def open(
        self, new_kind: DiskKind, damage: StoreDamaged | None, *, set_damage_aside: bool
    ) -> "FileBackend | SqliteBackend":
        path, opened = self._path, self.opened
        with reporting(f"open {path} for writing"):
            await in_thread(make_folders, self._disk, path.parent)
            lock = await in_thread(lock_to_write, path)
            self.resources.push_async_callback(in_thread, lock.release)
            opened.held = True
            new_kind = "sqlite" if damage and await self._is_sqlite() else new_kind
            try:
                if damage is not None:
                    raise damage
                store = await self._start(new_kind)
            except StoreDamaged as error:
                if not set_damage_aside:
                    raise
                opened.set_aside = await in_thread(set_aside, self._disk, path, ".damaged")
                moved = ", ".join(map(str, opened.set_aside))
                opened.warn(f"{error}. Starting empty, with the files set aside as {moved}")
                store = await self._start(new_kind)
        self._serve(store)
        return store

    async def _start(self, new_kind: DiskKind) -> "FileBackend | SqliteBackend":
        disk, path, warn = self._disk, self._path, self.opened.warn
        if (await in_thread(kind_on_disk, disk, path) or new_kind) == "file":
            state, journals = await in_thread(replay.restore, disk, path, self._upgrade, warn)
            return FileBackend(disk, path, state, journals)
        with database.translating(path):
            await in_thread(database.prepare, disk, path, self._upgrade, warn)
        return await _connect(path)

    async def _is_sqlite(self) -> bool:
        return await in_thread(kind_on_disk, self._disk, self._path) == "sqlite"

    def _serve(self, store: "FileBackend | SqliteBackend") -> None:
        async def close() -> None:
            with trio.CancelScope(shield=True):
                await store.aclose()

        self.resources.push_async_callback(close)
        self.opened.backend = store

    async def degrade(self, reason: str, *, despite_damage: bool) -> None:
        self.opened.degraded = reason
        try:
            rows = await in_thread(self._salvage)
        except (StoreDamaged, StoreTooNew, StoreUnavailable) as error:
            if isinstance(error, StoreDamaged) and not despite_damage:
                raise
            self.opened.warn(f"nothing could be loaded: {error}")
        else:
            self.opened.backend = MemoryBackend(rows)
        self.opened.warn(f"{reason}. Changes are kept in memory only, and are lost at exit")

    def _salvage(self) -> dict[str, bytes] | None:
        disk, path, warn = self._disk, self._path, self.opened.warn
        with reporting(f"read {path}"), database.translating(path), ExitStack() as stack:
            if not self.opened.held and (lock := lock_briefly(path, shared=True)):
                stack.callback(lock.release)
            match kind_on_disk(disk, path):
                case "file":
                    return replay.read_rows(disk, path, self._upgrade, warn, salvage=True)
                case "sqlite":
                    uri = stack.enter_context(database.untouched(path))
                    return database.survey(disk, path, uri, self._upgrade, warn, salvage=True)
        return None

    async def read(self) -> None:
        disk, path, warn = self._disk, self._path, self.opened.warn
        held = ExitStack()
        self.resources.push_async_callback(in_thread, held.close)
        with reporting(f"read {path}"), database.translating(path):
            if lock := await in_thread(lambda: lock_briefly(path, shared=True)):
                held.callback(lock.release)
            kind = await in_thread(kind_on_disk, disk, path)
            if kind is None:
                raise NotFound(f"there is no store at {path}")
            rows: dict[str, bytes] | None
            if kind == "file":
                rows = await in_thread(replay.read_rows, disk, path, self._upgrade, warn)
            else:
                uri = await in_thread(lambda: held.enter_context(database.untouched(path)))
                rows = await in_thread(database.survey, disk, path, uri, self._upgrade, warn)
        if rows is None:
            self._serve(await _connect(path, read_only_uri=uri))
        else:
            self.opened.backend = ReadOnlyBackend(path, kind, rows)


async def _connect(path: Path, *, read_only_uri: str | None = None) -> "SqliteBackend":
    # Imported late, so that the file backend starts without asyncio, anyio and aiosqlite.
    from perdure.persist.sqlite.backend import SqliteBackend

    return await SqliteBackend.open(path, read_only_uri=read_only_uri)


@asynccontextmanager
async def _in_background(job: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Run `job` beside the body, whose exception comes out as it is and not in a group."""
    failure: BaseException | None = None
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(job)
            try:
                yield
            except BaseException as error:
                failure = error
            nursery.cancel_scope.cancel()
    finally:
        if failure is not None:
            raise failure
