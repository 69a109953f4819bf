"""Operations on the store as a whole: status, check, backup and restore."""

import datetime as dt
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

from perdure.actors.census import Census, take_census
from perdure.actors.core.operation import Operation, operation
from perdure.actors.core.records import Text
from perdure.compat.dal.importer import upgrade
from perdure.engine import Engine, Work
from perdure.persist.backend import Progress
from perdure.persist.copying import Tally, check_store, copy_store
from perdure.persist.errors import StoreDamaged, StoreUnavailable
from perdure.persist.local.location import as_path
from perdure.persist.opening import read_backend
from perdure.persist.postgres.address import is_postgres, parse_address

if TYPE_CHECKING:
    from perdure.persist.postgres.backend import PostgresBackend


@dataclass(frozen=True, kw_only=True)
class NodeStatus:
    """One of the nodes that share a PostgreSQL database."""

    host: str
    pid: int
    release: str
    # Tells it from another node with the same host and pid.
    process: str
    shards: list[int]
    # A guest takes shards only while there are no other nodes.
    guest: bool
    behaviors: list[str]
    model_agent: str | None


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
    # On PostgreSQL, oldest first. `behaviors` and `model_agent` then cover all of them.
    nodes: list[NodeStatus] = field(default_factory=list)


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


def cluster_of(engine: Engine) -> "PostgresBackend | None":
    return cast("PostgresBackend", engine.backend) if engine.opened.url else None


async def _list_nodes(engine: Engine) -> list[NodeStatus]:
    cluster = cluster_of(engine)
    return [
        NodeStatus(**{name: getattr(member, name) for name in NodeStatus.__annotations__})
        for member in (await cluster.roster() if cluster else ())
    ]


@operation("status", "read-only")
class GetStatus(Operation[Status]):
    """Report the store's health and what it holds."""

    async def perform(self, engine: Engine) -> Status:
        opened, meters = engine.opened, engine.meters
        outage = engine.outage if engine.serving and engine.node is None else None
        nodes = await _list_nodes(engine)
        processes = {engine.process, *(node.process for node in nodes)}
        census, _ = await take_census(engine.backend, processes)
        hosts: list[Engine | NodeStatus] = [engine, *nodes]
        return Status(
            **vars(census),
            location=engine.opened.location,
            backend=engine.backend.kind,
            health="recovering" if outage else "degraded" if opened.degraded else "ok",
            reason=outage or opened.degraded,
            durable=engine.durable,
            pid=os.getpid() if engine.serving else None,
            behaviors=list(dict.fromkeys(kind for host in hosts for kind in host.behaviors)),
            model_agent=next(filter(None, (host.model_agent for host in hosts)), None),
            warnings=opened.warnings + engine.skill_warnings,
            set_aside=[str(path) for path in opened.set_aside],
            rejected=meters.overflows["reject"] + meters.overflows["bury"],
            commits=meters.commits,
            failed_commits=meters.failed_commits,
            nodes=nodes,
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
        from perdure.actors.repair.row_types import check_row

        _require_in_use(engine)
        with _reporting(engine, "checking") as progress:
            rows = await check_store(engine.opened, progress=progress, check_row=check_row)
        return Report(engine.opened.location, rows, engine.opened.warnings)


@operation("backup", "admin", writes=False)
class Backup(Operation[Report]):
    """Write a consistent copy of the store to a file on its machine, or to a database."""

    target: Text
    backend: Literal["file", "sqlite"] | None = None
    overwrite: bool = False

    async def perform(self, engine: Engine) -> Report:
        in_database = is_postgres(self.target)
        target = self.target if in_database else Path(as_path(self.target)).absolute()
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
        shown = parse_address(self.target) if in_database else target
        return Report(str(shown), rows, engine.opened.warnings)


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
        if engine.opened.url:
            warnings.append("PostgreSQL's own log, replicas and backups may hold what was purged")
        return Report(engine.opened.location, await engine.backend.count(""), warnings)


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
                cluster = cluster_of(engine)
                previous = None if cluster else await _save_present_state(engine)
                with _reporting(engine, "restoring") as progress:
                    async with source.backend.everything() as chunks:
                        counted = Tally(rows, progress).count(chunks)
                        if cluster is None:
                            await engine.backend.replace(counted)
                        else:
                            previous = await cluster.restore(counted)
        return Report(engine.opened.location, rows, source.warnings, previous)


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
