"""Salvaging a damaged store into a new one."""

import time
from dataclasses import dataclass
from pathlib import Path

from perdure.actors.repair.reconcile import reconcile
from perdure.persist.copying import copy_store
from perdure.persist.errors import Conflict, NotFound, StoreDamaged, StoreLocked
from perdure.persist.local.disk import Disk, numbered, reporting
from perdure.persist.local.location import DiskKind, logs_of, resolve, set_aside_from
from perdure.persist.opening import ReadOnlyBackend
from perdure.persist.salvage.findings import NO_CHECKSUMS, Findings, Loss
from perdure.persist.salvage.reading import SalvageDal, salvage
from perdure.persist.threads import in_thread


@dataclass(frozen=True)
class Repaired:
    source: str
    # The new store.
    path: str
    rows: int
    lost: list[Loss]
    # The keys of the rows that were rebuilt, moved or removed to agree with the others.
    mended: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class _Salvaged:
    source: Path
    kind: DiskKind
    found: Findings
    mended: list[str]


async def repair(location: str, into: str | None, salvage_dal: SalvageDal) -> Repaired:
    target = None if into is None else resolve(into)
    if target and _is_taken(target):
        raise Conflict(f"{target} exists, or a journal of it does; choose another name")
    if target and target.name.endswith((".wal", "-wal", "-shm", "-journal", ".lock")):
        raise Conflict(f"{target} would be taken for a part of another store; choose another name")
    salvaged = await _salvage_what_needs_it(resolve(location), salvage_dal)
    source, found = salvaged.source, salvaged.found
    if found.lost and not found.rows:
        raise StoreDamaged(f"nothing in {source} can be read; restore a backup")
    if found.unverified:
        found.warnings.append(NO_CHECKSUMS)
    target = target or next(name for name in numbered(source, ".repaired") if not _is_taken(name))
    backend = ReadOnlyBackend(source, salvaged.kind, found.rows)
    rows = await copy_store(backend, target)
    # A row that was unreadable is also missed by its owner.
    lost = list({loss.where + loss.remains: loss for loss in found.lost}.values())
    return Repaired(str(source), str(target), rows, lost, salvaged.mended, found.warnings)


def _is_taken(store: Path) -> bool:
    with reporting(f"read {store}"):
        return store.exists() or bool(logs_of(Disk(), store))


async def _salvage_what_needs_it(store: Path, salvage_dal: SalvageDal) -> _Salvaged:
    """A server sets a damaged store aside and starts anew, so the one named may be sound."""
    aside = set_aside_from(store)
    try:
        salvaged = await _salvage(store, salvage_dal)
        if salvaged.found.lost or salvaged.found.warnings or salvaged.mended or not aside:
            return salvaged
    except (NotFound, StoreLocked):
        if not aside:
            raise
    salvaged = await _salvage(aside[-1], salvage_dal)
    salvaged.found.warnings.append(
        f"this is {aside[-1].name}, which was set aside; what {store.name} has taken in since is"
        " not part of it"
    )
    return salvaged


async def _salvage(store: Path, salvage_dal: SalvageDal) -> _Salvaged:
    found, kind = await in_thread(salvage, store, salvage_dal)
    return _Salvaged(store, kind, found, await reconcile(found, time.time()))
