"""Putting a backup in place of a store's state."""

import datetime as dt
from contextlib import suppress
from pathlib import Path

from perdure.actors.core.machine import read_named
from perdure.actors.core.operation import Operation, operation
from perdure.actors.core.records import Text
from perdure.actors.registry import kinds
from perdure.admin.progress import Report, reporting, require_in_use
from perdure.admin.status import NodeStatus, cluster_of, list_nodes
from perdure.engine import Engine
from perdure.persist.backend import Backend
from perdure.persist.copying import Tally, check_store, copy_store
from perdure.persist.errors import StoreDamaged, StoreUnavailable
from perdure.persist.opening import read_backend


@operation("restore", "admin")
class Restore(Operation[Report]):
    """Replace the whole state with a backup's, after saving the present state beside the store."""

    source: Text

    async def perform(self, engine: Engine) -> Report:
        # Imported here, since a start has no use for it.
        from perdure.actors.repair.row_types import check_row

        require_in_use(engine)
        async with read_backend(self.source, upgrade=engine.readers.upgrade) as source:
            with reporting(engine, "checking the backup") as progress:
                rows = await check_store(source, progress=progress, check_row=check_row)
            running = await _running_versions(engine)
            await _require_known_state(source.backend, running)
            async with engine.paused("the store is being restored"):
                cluster = cluster_of(engine)
                previous = None if cluster else await _save_present_state(engine)
                with reporting(engine, "restoring") as progress:
                    async with source.backend.everything() as chunks:
                        counted = Tally(rows, progress).count(chunks)
                        if cluster is None:
                            await engine.backend.replace(counted)
                        else:
                            previous = await cluster.restore(counted)
        for kind, version in running.items():
            with suppress(StoreUnavailable):
                await engine.call(kinds.DeclareKind(kind, version))
        return Report(engine.opened.location, rows, source.warnings, previous)


async def _running_versions(engine: Engine) -> dict[str, int]:
    """The state version that each behavior in use knows."""
    hosts: list[Engine | NodeStatus] = [engine, *await list_nodes(engine)]
    names = {kind for host in hosts for kind in host.behaviors}
    names |= engine.node.scheduler.asked_for if engine.node else set()
    known: dict[str, int] = {}
    for prefix in (kinds.ADOPTED, kinds.DECLARED) if names else ():
        async for kind, version in read_named(engine.backend, prefix, int):
            known[kind] = max(version, known.get(kind, 1))
    return {kind: known.get(kind, 1) for kind in names}


async def _require_known_state(backup: Backend, running: dict[str, int]) -> None:
    async for kind, version in read_named(backup, kinds.ADOPTED, int):
        if version > running.get(kind, version):
            raise kinds.too_old(kind, version, running[kind], "the backup")


async def _save_present_state(engine: Engine) -> str | None:
    if not engine.durable or not await engine.backend.scan("", limit=1):
        return None
    target = f"{engine.opened.path}.before-restore-{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%S.%f}"
    with reporting(engine, "saving the present state") as progress:
        try:
            await copy_store(engine.backend, Path(target), progress=progress)
        except StoreDamaged as error:
            cure = "stop the process that holds the store, and restore again"
            raise StoreDamaged(f"{error}. To do that, {cure}") from None
    return target
