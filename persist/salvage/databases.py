"""The rows of a damaged SQLite store."""

from pathlib import Path

from perdure.persist.salvage.btrees import (
    INDEX_INTERIOR,
    INDEX_LEAF,
    PAGE_SIZES,
    TABLE_INTERIOR,
    TABLE_LEAF,
    Pages,
    Record,
)
from perdure.persist.salvage.findings import Findings, is_row, key_from
from perdure.persist.salvage.journals import BROKEN_ORDER
from perdure.persist.sqlite import checksums, wal

_TABLE, _INDEX = (TABLE_LEAF, TABLE_INTERIOR), (INDEX_LEAF, INDEX_INTERIOR)
# Where the table and its index are in a new store, for when the schema is gone.
_ROOTS = {b"perdure_rows": 2, b"sqlite_autoindex_perdure_rows_1": 3}
_SAMPLE_BYTES = 1024 * 1024


def page_size_of(data: bytes) -> int | None:
    """The size at which most records can be read. The header that states it may be damaged."""

    def records(size: int) -> int:
        pages = Pages(data[:_SAMPLE_BYTES], size)
        walks = (pages.walk(number, (TABLE_LEAF,)) for number in pages.numbers())
        return sum(len(walk.records) for walk in walks if not walk.bad)

    # SQLite's default wins a tie.
    best = max([4096, *PAGE_SIZES], key=records)
    return best if records(best) else None


def salvage_database(path: Path, data: bytes, log: bytes, found: Findings) -> bytes | None:
    """Gives what is left of dal's snapshot, if the database is dal's."""
    pages = Pages(data, wal.page_size_in(log) or page_size_of(data) or 4096)
    mixed = _apply_log(f"{path.name}-wal", log, pages, found)
    roots = dict(_ROOTS)
    for record in pages.walk(1, _TABLE).records:
        match record.columns:
            case [_, b"agent_runtime_snapshot", _, int(root), _] if record.columns[0] == b"table":
                roots[b"perdure_rows"] = root
            case [_, bytes(name), _, int(root), _] if name in roots:
                roots[name] = root
    table, index = map(pages.walk, roots.values(), (_TABLE, _INDEX))
    for record in table.records:
        match record.columns:
            case [None, bytes(text), *_]:
                return text
        take_row(record, path.name, found)
    for number in sorted(table.bad):
        found.lose(f"{path.name} page {number}", "it is missing or unreadable, wholly or in part")

    indexed = {key for record in index.records if (key := _key_of(record))}
    if table.bad or mixed or not indexed <= found.rows.keys():
        _take_strays(pages, table.reached, None if index.bad or mixed else indexed, found)
    for key in sorted(indexed - found.rows.keys() - {loss.where for loss in found.lost}):
        found.lose(key, "the index names this row, and no readable page holds it")
    found.warnings.append(f"{path.name} could only be read page by page")
    return None


def _apply_log(name: str, log: bytes, pages: Pages, found: Findings) -> bool:
    """Returns whether the pages are now of different moments."""
    batch: dict[int, bytes] = {}
    bad: list[int] = []
    mixed, committed, end = False, 0, 0
    for frame in wal.frames_despite_damage(log, pages.size):
        if frame.current:
            end = frame.end
        if not frame.valid:
            bad.append(frame.start)
            continue
        batch[frame.page] = log[frame.end - pages.size : frame.end]
        if frame.commits:
            for offset in bad:
                found.lose(f"{name} at offset {offset}", "a page's new content fails its checksum")
            pages.newer.update(batch)
            batch, bad, mixed, committed = {}, [], mixed or bool(bad), frame.end
    if end > committed:
        reason = "the log ends in a torn or damaged batch, which is left out"
        found.lose(f"{name} from offset {committed}", reason)
    if mixed:
        found.warnings.append(BROKEN_ORDER)
    return mixed


def _key_of(record: Record) -> str | None:
    match record.columns:
        case [bytes(key), _] | [bytes(key), _, _]:
            return key_from(key)
    return None


def _keep(key: str, record: Record, found: Findings) -> bool:
    """Returns whether the row is sound. One of format 2 lacks the last column."""
    _, value, stated, *_ = (*record.columns, None)
    if not (record.whole and isinstance(value, bytes) and is_row(value)):
        return False
    if stated not in (None, checksums.checksum(key, value).encode()):
        return False
    found.rows[key] = value
    found.unverified |= stated is None
    return True


def take_row(record: Record, name: str, found: Findings) -> None:
    if not ((key := _key_of(record)) and _keep(key, record, found)):
        remains = b" ".join(column for column in record.columns[:2] if isinstance(column, bytes))
        found.lose(key or name, "a row is unreadable, or fails its checksum", remains)


def _take_strays(
    pages: Pages, reached: set[int], indexed: set[str] | None, found: Findings
) -> None:
    """Look in the pages that the tree no longer leads to. A freed one holds only old rows."""
    free, is_all = pages.free()
    before = len(found.rows)
    for number in sorted(pages.numbers() - reached - free):
        for record in pages.walk(number, (TABLE_LEAF,)).records:
            key = _key_of(record)
            if key and key not in found.rows and (indexed is None or key in indexed):
                _keep(key, record, found)
    if (strays := len(found.rows) - before) and not is_all:
        found.warnings.append(
            f"{strays:,} rows come from pages that may have been freed, and so may be ones that"
            " were deleted or replaced"
        )
