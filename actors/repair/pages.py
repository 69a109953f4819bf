"""Projects. What is left of the log is replayed through the actor, which derives all else."""

import sys
from collections import Counter
from dataclasses import replace

import trio

from perdure.actors.core.limits import Limits
from perdure.actors.pages.layout import AUDITS, STATES, Layout, State, newest_first
from perdure.actors.pages.paths import ROOT, page_path
from perdure.actors.pages.project import version_of
from perdure.actors.pages.records import Change, Op
from perdure.actors.pages.writing import Replay, Replayed
from perdure.actors.repair.table import Table, last_name, number_of
from perdure.actors.system import System
from perdure.persist.errors import Invalid, TooLarge
from perdure.persist.memory import MemoryBackend
from perdure.persist.values import records

_ACTOR = "repair"
_SUMMARY = "repaired"
_OF_A_WRITE = ("path", "actor", "at", "version", "size_bytes")
_PARTS = (
    *("page/", "child/", "deleted/", "link/"),
    *("content/", "holders/", "kept/"),
    *("log/", "history/", "track/"),
)


async def repair_projects(table: Table, now: float) -> None:
    if names := table.names(STATES) | table.names("pages/", *_PARTS):
        system, started = System(MemoryBackend(), Limits(project_quota=sys.maxsize)), trio.Event()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(system.run, started.set)
            await started.wait()
            for name in sorted(names):
                await _rebuild(table, system, name, _Remains(table, Layout(name), now).log())
            system.close()
    for name in sorted(table.names(AUDITS, "record/")):
        layout = Layout(name)
        newest = number_of(newest_first("", number_of(table.keys(layout.audits)[0])))
        table.save(layout.audit_count, max(newest, table.get(layout.audit_count) or 0))


async def _rebuild(table: Table, system: System, name: str, log: list[Replayed]) -> None:
    layout, count = Layout(name), 0
    for row in log:
        # A page whose deletion was lost may stand where another needs a directory.
        for path in (row.change.path, _found_path(version_of(row.change.path.encode()))):
            change = replace(row.change, id=count + 1, path=path)
            try:
                await system.call(Replay(name, [Replayed(change, row.content)]))
            except (Invalid, TooLarge) as error:
                table.found.lose(layout.page(path), f"a write cannot be made there: {error}")
            else:
                count += 1
                break
    for part in _PARTS:
        table.replace(prefix := layout.prefix + part, dict(await system.backend.scan(prefix)))
    if text := await system.backend.get(layout.state):
        old, new = table.get(layout.state), records.load(text, State)
        table.save(layout.state, replace(new, origin=(old or new).origin))
    else:
        table.remove(layout.state)


class _Remains:
    """A write is recorded in the log, in its path's history and, if it is the last, in its page."""

    def __init__(self, table: Table, layout: Layout, now: float) -> None:
        self._table = table
        self._layout = layout
        self._now = now
        self._contents = {}
        for key, content in table.under(layout.content("")).items():
            if version_of(content.encode()) == last_name(key):
                self._contents[last_name(key)] = content
            else:
                table.lose(key, "the content does not match its hash")

    def log(self) -> list[Replayed]:
        changes = self._changes()
        kept = self._kept(changes)
        log = [Replayed(change, kept.get((change.path, change.version))) for change in changes]
        newest = {row.change.path: row for row in log}
        readable = {row.change.path: row.content for row in log if row.content is not None}
        for path, row in newest.items():
            if row.content is None and row.change.op != "kb.delete":
                op: Op = "kb.revert" if path in readable else "kb.delete"
                state = "an earlier version is restored" if path in readable else "it is absent"
                self._table.found.lose(self._layout.page(path), f"its content is gone; {state}")
                log.append(self._ours(op, path, readable.get(path)))
        for version in sorted(self._contents.keys() - {version for _, version in kept}):
            log.append(self._ours("kb.put", _found_path(version), self._contents[version]))
        return log

    def _ours(self, op: Op, path: str, content: str | None) -> Replayed:
        text = (content or "").encode()
        change = Change(
            id=0,
            op=op,
            path=path,
            actor=_ACTOR,
            at=self._now,
            version=None if content is None else version_of(text),
            size_bytes=None if content is None else len(text),
            summary=_SUMMARY,
        )
        return Replayed(change, content)

    def _changes(self) -> list[Change]:
        table, layout = self._table, self._layout
        by_id = {}
        for key, change in (
            table.under(layout.prefix + "history/") | table.under(layout.log)
        ).items():
            places = (layout.log, layout.history(change.path))
            if key in (newest_first(place, change.id) for place in places):
                by_id[change.id] = change
        for change in table.under(layout.deleted()).values():
            by_id.setdefault(change.id, replace(change, version=None))
        state = table.get(layout.state)
        if (missing := max([state.rows if state else 0, *by_id]) - len(by_id)) > 0:
            table.found.lose(layout.log[:-1], f"{missing:,} of its rows are gone")
        changes = [change for _, change in sorted(by_id.items())]
        newest = {change.path: change for change in changes}
        for key, entry in table.under(layout.prefix + "page/").items():
            last = newest.get(entry.path)
            is_later = last is None or (last.at < entry.at and last.version != entry.version)
            if key == layout.page(entry.path) and is_later:
                facts = {name: vars(entry)[name] for name in _OF_A_WRITE}
                changes.append(Change(id=0, op="kb.put", summary=_SUMMARY, **facts))
        return [change for change in changes if _is_page_path(change.path)]

    def _kept(self, changes: list[Change]) -> dict[tuple[str, str | None], str]:
        """What each path can read. What was purged must not come back by a guess."""
        table, layout = self._table, self._layout
        audits = reversed(table.under(layout.audits).values())
        purged_at = {audit.path: audit.at for audit in audits}
        current = {change.path: change.version for change in changes}
        written = {(c.path, c.version): c.at for c in changes if c.version is not None}
        kept = {
            (path, version)
            for path, version in written
            if layout.kept(path, version) in table or current[path] == version
        }
        holding = Counter(version for _, version in kept)
        for (path, version), at in written.items():
            holders = table.get(layout.holders(version))
            lacks_one = holders is None or holders.paths > holding[version]
            if lacks_one and (path not in purged_at or at > purged_at[path]):
                kept.add((path, version))
        return {pair: self._contents[pair[1]] for pair in kept if pair[1] in self._contents}


def _found_path(digest: str) -> str:
    return f"{ROOT}/lost+found/{digest[-12:]}.md"


def _is_page_path(path: str) -> bool:
    try:
        return page_path(path) == path
    except Invalid:
        return False
