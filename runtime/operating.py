"""Operations on the store as a whole: status, check, backup and restore."""

import datetime as dt
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from perdure.actors.census import Census, take_census
from perdure.actors.operation import Operation, operation
from perdure.actors.records import Text
from perdure.engine import Engine, Work
from perdure.importers.dal import upgrade
from perdure.persist.backend import Chunks, Progress
from perdure.persist.copying import check_store, copy_store
from perdure.persist.errors import StoreDamaged, StoreUnavailable
from perdure.persist.location import as_path
from perdure.persist.opening import read_backend
from perdure.settings import MEMORY


@dataclass(frozen=True, kw_only=True)
class Status(Census):
    """`rejected`, `commits` and `failed_commits` count from the start of the process."""

    location: str
    backend: str
    # "ok", or else "degraded" or "recovering" for the reason given.
    health: str
    reason: str | None
    durable: bool
    # The process that holds the store, if one does.
    pid: int | None
    # The kinds whose behaviors it runs, and the agent for whom it has a model answer.
    behaviors: list[str]
    model_agent: str | None
    warnings: list[str]
    set_aside: list[str]
    rejected: int
    commits: int
    failed_commits: int


@dataclass(frozen=True)
class Report:
    path: str
    rows: int
    warnings: list[str]
    # After a restore: where the state that it replaced was saved.
    previous: str | None = None


@contextmanager
def _reporting(engine: Engine, what: str) -> Iterator[Progress]:
    def progress(done: int, total: int) -> None:
        engine.work = Work(what, done, total)

    try:
        yield progress
    finally:
        engine.work = None


def _require_in_use(engine: Engine) -> None:
    if engine.opened.degraded:
        raise StoreUnavailable(f"the store is not in use: {engine.opened.degraded}")


def _location(engine: Engine) -> str:
    return str(engine.opened.path or MEMORY)


@operation("status", "read-only")
class GetStatus(Operation[Status]):
    """Report the store's health and what it holds."""

    async def perform(self, engine: Engine) -> Status:
        opened, meters = engine.opened, engine.meters
        outage = engine.outage if engine.serving and engine.node is None else None
        census, _ = await take_census(engine.backend, engine.process)
        return Status(
            **vars(census),
            location=_location(engine),
            backend=engine.backend.kind,
            health="recovering" if outage else "degraded" if opened.degraded else "ok",
            reason=outage or opened.degraded,
            durable=engine.durable,
            pid=os.getpid() if engine.serving else None,
            behaviors=engine.behaviors,
            model_agent=engine.model_agent,
            warnings=opened.warnings + engine.skill_warnings,
            set_aside=[str(path) for path in opened.set_aside],
            rejected=meters.overflows["reject"] + meters.overflows["bury"],
            commits=meters.commits,
            failed_commits=meters.failed_commits,
        )


@operation("get_progress", "read-only")
class GetProgress(Operation[Work | None]):
    """Report how far a check, backup or restore has come, if one is running."""

    async def perform(self, engine: Engine) -> Work | None:
        return engine.work


@operation("check", "admin", writes=False)
class Check(Operation[Report]):
    """Verify the store's files, and change nothing."""

    async def perform(self, engine: Engine) -> Report:
        # Imported here, since a start has no use for it.
        from perdure.actors.mending.shapes import check_row

        _require_in_use(engine)
        with _reporting(engine, "checking") as progress:
            rows = await check_store(engine.opened, progress=progress, check_row=check_row)
        return Report(_location(engine), rows, engine.opened.warnings)


@operation("backup", "admin", writes=False)
class Backup(Operation[Report]):
    """Write a consistent copy of the store to one file on its machine, while writes go on."""

    target: Text
    backend: Literal["file", "sqlite"] | None = None
    overwrite: bool = False

    async def perform(self, engine: Engine) -> Report:
        target = Path(as_path(self.target)).absolute()
        if self.overwrite:
            # What a degraded server holds is worth saving, but not in place of a real backup.
            _require_in_use(engine)
        with _reporting(engine, "copying") as progress:
            rows = await copy_store(
                engine.backend,
                target,
                backend=self.backend,
                overwrite=self.overwrite,
                progress=progress,
            )
        return Report(str(target), rows, engine.opened.warnings)


@operation("compact", "admin")
class Compact(Operation[Report]):
    """Rewrite the store's files, so that nothing purged or deleted is left in them."""

    async def perform(self, engine: Engine) -> Report:
        _require_in_use(engine)
        with _reporting(engine, "compacting") as progress:
            progress(0, 1)
            await engine.backend.compact()
        path = engine.opened.path
        kept = sorted(p for p in path.parent.iterdir() if _is_kept_copy(p, path)) if path else []
        warnings = [f"{copy} was left alone, and may hold what was purged" for copy in kept]
        return Report(_location(engine), await engine.backend.count(""), warnings)


def _is_kept_copy(file: Path, store: Path) -> bool:
    marks = (".v1", ".torn", ".foreign", ".damaged", ".repaired", ".before-restore-")
    rest = file.name.removeprefix(store.name)
    return rest != file.name and any(mark in rest for mark in marks)


@operation("restore", "admin")
class Restore(Operation[Report]):
    """Replace the whole state with a backup's, after saving the present state beside the store."""

    source: Text

    async def perform(self, engine: Engine) -> Report:
        _require_in_use(engine)
        async with read_backend(self.source, upgrade=upgrade) as source:
            with _reporting(engine, "checking the backup") as progress:
                rows = await check_store(source, progress=progress)
            async with engine.paused("the store is being restored"):
                previous = await _save_present_state(engine)
                with _reporting(engine, "restoring") as progress:
                    async with source.backend.everything() as chunks:
                        await engine.backend.replace(_counted(chunks, rows, progress))
        return Report(_location(engine), rows, source.warnings, previous)


async def _save_present_state(engine: Engine) -> str | None:
    if not engine.durable or not await engine.backend.scan("", limit=1):
        return None
    target = f"{engine.opened.path}.before-restore-{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%S.%f}"
    with _reporting(engine, "saving the present state") as progress:
        try:
            await copy_store(engine.backend, Path(target), progress=progress)
        except StoreDamaged as error:
            cure = "stop the process that holds the store, and restore again"
            raise StoreDamaged(f"{error}. To do that, {cure}") from None
    return target


async def _counted(chunks: Chunks, total: int, progress: Progress) -> Chunks:
    done = 0
    async for chunk in chunks:
        yield chunk
        done += len(chunk)
        progress(done, total)
