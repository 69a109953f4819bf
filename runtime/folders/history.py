"""A project's history in a folder. It is streamed, and so may be larger than memory.

log.jsonl has a heading, then the log's rows, oldest first. Each says whether its path can still
read its version. versions/ has a file for each such version, named by its hash.
"""

import stat
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import islice

import orjson

from perdure.actors.core.checks import check_fields
from perdure.actors.pages.browsing import HISTORY_ROWS_MAX, Get
from perdure.actors.pages.project import version_of
from perdure.actors.pages.records import PAGE_BYTES_MAX, Change
from perdure.actors.pages.surveys import ReadLog
from perdure.actors.pages.writing import Replay, Replayed
from perdure.folders.folder import Folder
from perdure.folders.manifest import check_entry
from perdure.folders.names import HISTORY
from perdure.links.link import Link
from perdure.persist.errors import Conflict, Error, Invalid, NotFound
from perdure.persist.values import records

LOG = f"{HISTORY}/log.jsonl"
VERSIONS = f"{HISTORY}/versions"

_FORMAT = 1
_LINE_BYTES_MAX = 64 * 1024
_BATCH_ROWS = 200
_BATCH_CHARS = PAGE_BYTES_MAX


@dataclass(frozen=True)
class _Heading:
    format: int
    rows: int


@dataclass(frozen=True)
class _Row:
    change: Change
    kept: bool


def _file_of(version: str) -> str:
    return f"{VERSIONS}/{version.removeprefix('sha256:')}"


def has_version(folder: Folder, version: str) -> bool:
    return folder.has(_file_of(version))


def refuse_links(folder: Folder) -> None:
    for directory in filter(folder.has, (HISTORY, VERSIONS)):
        for last, status in folder.entries(directory):
            if stat.S_ISLNK(status.st_mode):
                raise folder.link_refused(f"{directory}/{last}")


async def count_rows(link: Link, project: str) -> int:
    return (await link.call(ReadLog(project, limit=1))).total


async def changes(link: Link, project: str, rows: int) -> AsyncIterator[Change]:
    """The first `rows` of a project's log, which later writes leave as they are."""
    for start in range(0, rows, HISTORY_ROWS_MAX):
        count = min(HISTORY_ROWS_MAX, rows - start)
        log = await link.call(ReadLog(project, before=start + count + 1, limit=count))
        if log.total < rows:
            raise Conflict(f"the project {project!r} was deleted while it was read")
        for change in reversed(log.rows):
            yield change


@asynccontextmanager
async def saving(link: Link, project: str, rows: int, folder: Folder) -> AsyncIterator[int]:
    """Gives the number of versions. Those of an earlier export that are now purged are removed.

    The log takes its name after the block. Beside a newer log, old files would pass for edits.
    """
    saved: set[str] = set()
    # Git would otherwise convert line endings, and so change the hashes.
    folder.write(f"{HISTORY}/.gitattributes", b"* -text\n")
    with folder.writer(LOG) as log:
        log.write(records.dump(_Heading(_FORMAT, rows)) + b"\n")
        async for change in changes(link, project, rows):
            kept = False
            if change.version is not None:
                # Asked for each row: one path may have purged bytes that another still reads.
                with suppress(NotFound):
                    page = await link.call(Get(project, change.path, change.version))
                    folder.write(name := _file_of(change.version), page.content.encode())
                    saved.add(name)
                    kept = True
            log.write(records.dump(_Row(change, kept)) + b"\n")
        for last, _ in folder.entries(VERSIONS) if folder.has(VERSIONS) else ():
            if (name := f"{VERSIONS}/{last}") not in saved:
                folder.remove(name)
        yield len(saved)


def _damaged(folder: Folder, what: str) -> Invalid:
    return Invalid(
        f"the history in {folder.root} is damaged: {what}. Export again, "
        f"or move {HISTORY} away to import the pages without it"
    )


def read_version(folder: Folder, version: str) -> bytes:
    if not folder.has(name := _file_of(version)):
        raise _damaged(folder, f"{name} is missing")
    if version_of(data := folder.read(name, PAGE_BYTES_MAX)) != version:
        raise _damaged(folder, f"{name} was changed")
    return data


def _parse(line: bytes, number: int) -> _Row:
    row = records.load(line, _Row)
    check_fields(row)
    check_entry(row.change.path, row.change.version)
    if row.change.id != number or (row.change.version is None) != (row.change.op == "kb.delete"):
        raise Invalid("it is out of place")
    return row


def _rows(folder: Folder) -> Iterator[_Row]:
    number = 0
    with folder.reader(LOG) as log:
        lines = filter(bytes.strip, iter(lambda: log.readline(_LINE_BYTES_MAX), b""))
        try:
            heading = records.structure(orjson.loads(next(lines, b"")), _Heading)
            if heading.format != _FORMAT:
                raise Invalid(f"this release reads format {_FORMAT}, not {heading.format}")
            for number, line in enumerate(lines, 1):
                yield _parse(line, number)
        except (Error, ValueError, LookupError, TypeError) as error:
            raise _damaged(folder, f"line {number + 1:,} of {LOG} is wrong ({error})") from None
    if number != heading.rows:
        raise _damaged(folder, f"{LOG} has {number:,} of its {heading.rows:,} rows")


def _content(folder: Folder, row: _Row) -> str | None:
    if not (row.kept and row.change.version):
        return None
    # What is not UTF-8 was never a page, and fails the project's own check of the hash.
    return read_version(folder, row.change.version).decode(errors="replace")


@dataclass(frozen=True)
class Rebuild:
    """The rows that a project has of a folder's history, and the versions that it ends with."""

    rows_done: int
    rows: int
    versions: dict[str, str]


async def plan_rebuild(link: Link, project: str, folder: Folder) -> Rebuild | None:
    """None if the project has a history of its own. All that would be replayed is checked here.

    The project's log tells how far an interrupted rebuild came, so nothing else records that.
    """
    if not folder.has(HISTORY):
        return None
    if not folder.has(LOG):
        raise _damaged(folder, f"{LOG} is missing")
    log = await link.call(ReadLog(project, limit=1))
    rows, versions = 0, {}
    for rows, row in enumerate(_rows(folder), 1):
        if rows == log.total and row.change != log.rows[0]:
            return None
        if rows > log.total:
            _content(folder, row)
        versions[row.change.path] = row.change.version if row.kept else None
    if rows < log.total:
        return None
    return Rebuild(log.total, rows, {path: v for path, v in versions.items() if v})


async def replay(link: Link, project: str, folder: Folder, rebuild: Rebuild) -> None:
    batch: list[Replayed] = []
    chars = 0
    for row in islice(_rows(folder), rebuild.rows_done, None):
        batch.append(Replayed(row.change, content := _content(folder, row)))
        chars += len(content or "")
        if chars >= _BATCH_CHARS or len(batch) == _BATCH_ROWS or row.change.id == rebuild.rows:
            await link.call(Replay(project, batch))
            batch, chars = [], 0
