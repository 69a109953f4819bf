"""agent-hub's replies, which the REST routes and the MCP tools share."""

import datetime as dt
import time
from typing import Any

from perdure.actors.core.checks import check_name
from perdure.actors.pages.paths import normalize
from perdure.actors.pages.records import Change, Entry, History, Page, Written
from perdure.actors.pages.surveys import is_stale

Shape = dict[str, Any]


def full_path(given: str) -> str:
    # The length is left to `normalize`, so that any bad path is `Invalid`.
    check_name(given, "path", len(given))
    return normalize(given)


def moment(seconds: float) -> str:
    text = dt.datetime.fromtimestamp(seconds, dt.UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")


def pick(record: object, *names: str) -> Shape:
    return {name: getattr(record, name) for name in names}


def writer(record: Page | Entry) -> Shape:
    return {"actor": record.actor, "at": moment(record.at)}


def page(found: Page, *, by_version: bool) -> Shape:
    shown = pick(found, "path", "content", "version", "size_bytes")
    return shown | {"current": found.current} | writer(found) if by_version else shown


def promoted(done: Written) -> Shape:
    return {"ok": True, **pick(done, "path", "version"), "lint": [*map(vars, done.lint)]}


def written(done: Written) -> Shape:
    return promoted(done) | {"size_bytes": done.size_bytes, "warnings": [*done.warnings]}


def row(change: Change) -> Shape:
    return vars(change) | {"at": moment(change.at)}


def paging(total: int, next_before: int | None) -> Shape:
    return {"total": total, "next_before": next_before, "truncated": next_before is not None}


def history(path: str, found: History) -> Shape:
    rows = [{k: v for k, v in row(each).items() if k != "path"} for each in found.versions]
    shown = {"path": path, "current_version": found.current_version, "versions": rows}
    return shown | paging(found.total, found.next_before)


def entry(found: Entry) -> Shape:
    return pick(found, "path", "size_bytes", "version", "title", "frontmatter", "trust") | {
        "type": "file",
        "children": 0,
        "stale": is_stale(found, time.time()),
        "last_write": writer(found),
    }
