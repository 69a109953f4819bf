"""From the file backend's files to its rows.

Reading comes first and changes nothing, so a store that is refused is left as it was. The repairs
that a writer then makes are each safe to interrupt and to repeat.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from perdure.persist.backend import FORMAT_VERSION, log_raised_format
from perdure.persist.errors import damage_at
from perdure.persist.file.journal import Journal, Tip
from perdure.persist.file.snapshot import Snapshot, Version1, read_snapshot, write_snapshot
from perdure.persist.local.disk import (
    Disk,
    Draft,
    adopt,
    move_aside,
    save_aside,
    vacant,
    write_all,
    writing,
)
from perdure.persist.local.location import journals_of
from perdure.persist.local.upgrading import (
    Upgrade,
    Warn,
    convert,
    keep_original,
    migrated,
    not_migrated,
)


@dataclass
class Replayed:
    """A snapshot with its journals applied, and what became of each journal."""

    state: Snapshot
    applied: list[Journal] = field(default_factory=list)
    folded: list[Journal] = field(default_factory=list)
    foreign: list[Journal] = field(default_factory=list)


def replay(snapshot: Snapshot, journals: list[Journal]) -> Replayed:
    """Apply to `snapshot` those of `journals`, oldest first, that continue it."""
    result = Replayed(snapshot)

    # A fold always ends a journal, so those it took in form a chain back from the snapshot's tip.
    tip, others = snapshot.tip, []
    for journal in reversed(journals):
        if journal.frames and journal.frames[-1].tip == tip:
            result.folded.insert(0, journal)
            tip = journal.frames[0].previous
        else:
            others.append(journal)

    torn: Journal | None = None
    for journal in reversed(others):
        if torn and journal.frames:
            raise damage_at(
                torn.path, torn.length, f"a batch is bad, and {journal.path.name} follows"
            )
        if journal.frames and journal.frames[0].previous != snapshot.tip:
            result.foreign.append(journal)
            continue
        for key, value in journal.writes():
            if value is None:
                snapshot.rows.pop(key, None)
            else:
                snapshot.rows[key] = value
        if journal.frames:
            snapshot.tip = journal.frames[-1].tip
        if journal.torn:
            torn = journal
        result.applied.append(journal)
    return result


def _read_snapshot(disk: Disk, path: Path, *, salvage: bool = False) -> Snapshot | Version1:
    with disk.reader(path) as file:
        return read_snapshot(path, file, salvage=salvage)


def _read_journal(disk: Disk, path: Path, length: int = -1) -> Journal:
    with disk.reader(path) as file:
        return Journal.parse(path, file.read(length))


def _read_journals(disk: Disk, path: Path) -> list[Journal]:
    return [_read_journal(disk, journal) for journal in journals_of(disk, path)]


def read_rows(
    disk: Disk, path: Path, upgrade: Upgrade | None, warn: Warn, *, salvage: bool = False
) -> dict[str, bytes]:
    """The rows of a store, which is left as it is."""
    snapshot = _read_snapshot(disk, path, salvage=salvage)
    if isinstance(snapshot, Version1):
        warn(not_migrated(path))
        return convert(path, snapshot.text, upgrade, warn)
    result = replay(snapshot, _read_journals(disk, path))
    for journal in result.foreign:
        warn(f"{journal.path} does not continue {path.name}, and is ignored")
    for journal in result.applied:
        if journal.torn:
            warn(
                f"{journal.path} ends in a torn batch at offset {journal.length}, which is ignored"
            )
    return snapshot.rows


def read_acknowledged(
    disk: Disk, path: Path, lengths: Mapping[Path, int], tip: Tip
) -> dict[str, bytes]:
    """The rows on disk of a live store, whose journals must lead to `tip` within `lengths`."""
    snapshot = _read_snapshot(disk, path)
    journals = [_read_journal(disk, journal, length) for journal, length in lengths.items()]
    for journal in journals:
        if journal.length != lengths[journal.path]:
            raise damage_at(journal.path, journal.length, "an acknowledged batch is bad or missing")
    if isinstance(snapshot, Version1) or replay(snapshot, journals).state.tip != tip:
        raise damage_at(path, 0, "it is not the snapshot that the running store wrote")
    return snapshot.rows


def create(disk: Disk, path: Path, rows: Mapping[str, bytes]) -> Snapshot:
    """Start a new history at `path`."""
    tip = Tip.seed()
    with Draft(disk, path, like=path) as draft:
        write_snapshot(draft.write, tip, sorted(rows.items()))
        draft.publish()
    return Snapshot(dict(rows), tip, draft.size)


def restore(
    disk: Disk, path: Path, upgrade: Upgrade | None, warn: Warn
) -> tuple[Snapshot, dict[Path, int]]:
    """Make a store fit for writing. Gives its state, and the length of each journal it needs."""
    if not disk.exists(path):
        return create(disk, path, {}), {}
    snapshot = _read_snapshot(disk, path)
    journals = _read_journals(disk, path)
    if isinstance(snapshot, Version1):
        snapshot = _migrate(disk, path, convert(path, snapshot.text, upgrade, warn), warn)
    result = replay(snapshot, journals)

    adopt(disk, path)
    if snapshot.edited:
        warn(f"{path} has no checksum, so its content is accepted as it is")
    for journal in result.foreign:
        aside = vacant(disk, journal.path, ".foreign")
        move_aside(disk, journal.path, aside)
        warn(f"{journal.path} does not continue {path.name}; it was set aside as {aside}")
    for journal in result.folded:
        _discard(disk, journal.path)
    for journal in result.applied:
        _repair(disk, journal, warn)
    lengths = {journal.path: journal.length for journal in result.applied if journal.frames}
    if snapshot.version < FORMAT_VERSION:
        return _raise_format(disk, path, snapshot, list(lengths)), {}
    return snapshot, lengths


def _raise_format(disk: Disk, path: Path, state: Snapshot, journals: list[Path]) -> Snapshot:
    """A journal states no format, so none of the new one may continue a snapshot of the old.

    Hence a new history. The journals are folded first, or a crash would leave them foreign.
    """
    if journals:
        with Draft(disk, path, like=path) as draft:
            write_snapshot(draft.write, state.tip, sorted(state.rows.items()), state.version)
            draft.publish()
        for journal in journals:
            _discard(disk, journal)
    raised = create(disk, path, state.rows)
    log_raised_format(path)
    return raised


def _discard(disk: Disk, journal: Path) -> None:
    """Remove the oldest journal. Were a later one to go first, this one would look foreign."""
    disk.remove(journal)
    disk.sync_folder(journal.parent)


def _migrate(disk: Disk, path: Path, rows: dict[str, bytes], warn: Warn) -> Snapshot:
    adopt(disk, path)
    with disk.reader(path) as original, Draft(disk, path, like=path, private=True) as copy:
        copy.write(original.read())
        kept = keep_original(disk, path, copy)
    snapshot = create(disk, path, rows)
    warn(migrated(path, kept))
    return snapshot


def _repair(disk: Disk, journal: Journal, warn: Warn) -> None:
    if journal.torn:
        # Decay in the last batch looks just like a tear, so the bytes are kept.
        aside = save_aside(disk, journal.path, ".torn", journal.data[journal.length :])
        warn(f"{journal.path} ended in a torn batch at offset {journal.length}, saved as {aside}")
    if not journal.frames:
        _discard(disk, journal.path)
        return
    # The last frame may exist only in the page cache, and after a failed sync even be marked
    # clean there. Writing it again gives the sync something to do.
    last = journal.frames[-1]
    with writing(disk, journal.path) as descriptor:
        disk.truncate(descriptor, last.end)
        write_all(disk, descriptor, journal.data[last.start : last.end], last.start)
        disk.sync(descriptor)
