"""The only ways in which a version goes. Each is the operator's, and commits with its record."""

from typing import Literal

import orjson

from perdure.actors.core.machine import read_record
from perdure.actors.core.operation import Continue, letter, operation
from perdure.actors.core.records import Text
from perdure.actors.core.retention import SPANS, span_prefix
from perdure.actors.pages.layout import Holders, newest_first
from perdure.actors.pages.paths import ROOT, page_path
from perdure.actors.pages.project import ForProject, Project
from perdure.actors.pages.records import HUMAN, Audit, Purged
from perdure.persist import keys
from perdure.persist.errors import Conflict, NotFound

# Contents are deleted by name, so that they are never read.
_TABLES = ("page", "child", "track", "deleted", "history", "kept", "holders", "link", "log")
_RECEIPTS = ("receipt", "receipt-order")


async def _audit(
    project: Project,
    event: Literal["kb_history_forgotten", "project_deleted"],
    actor: str,
    path: str,
    versions: int,
    size_bytes: int,
    shared: int = 0,
) -> Purged:
    """It is not an event on the stream, which agents can read."""
    purged = Purged(
        path=path, versions_forgotten=versions, bytes_forgotten=size_bytes, versions_shared=shared
    )
    audit = Audit(
        **vars(purged), event=event, project=project.name, actor=actor, at=project.node.now()
    )
    counter = project.keys.audit_count
    project.rows.save(counter, number := (await project.rows.load(counter, int) or 0) + 1)
    project.rows.save(newest_first(project.keys.audits, number), audit)
    return purged


async def _scrub_receipts(project: Project, path: str, spared: str | None) -> None:
    """The lint in a write's receipt quotes the page's links."""
    mark = b'"path":%b' % orjson.dumps(path)
    for key, text in await project.rows.scan(f"{project.prefix}receipt/"):
        if mark in text and b'"lint":[{' in text:
            written = (kept := orjson.loads(text))["value"]["result"]
            if written["version"] != spared:
                written["lint"] = []
                project.rows.save(key, kept)


@operation("page_purge", "admin")
class Purge(ForProject[Purged]):
    """Drop the bytes of all of a page's versions but the current one. The rows stay.

    With `if_newest`, only while that is the id of the newest row of its history.
    """

    project: str
    path: Text
    actor: str = HUMAN
    idempotency_key: str | None = None
    if_newest: int | None = None

    async def apply(self, project: Project) -> Purged:
        if not (track := await project.track(path := page_path(self.path))).rows:
            raise NotFound(f"{path} has no history in the project {project.name!r}")
        if self.if_newest not in (None, track.newest):
            raise Conflict(f"{path} was written after row {self.if_newest:,} of its history")
        entry, prefix, sizes = await project.entry(path), project.keys.kept(path), []
        for key, _ in await project.rows.scan(prefix):
            version = keys.unescape(key.removeprefix(prefix))
            if entry is not None and entry.version == version:
                continue
            sizes.append(await project.release(path, version))
        project.rows.delete(project.keys.deleted(path))
        await _scrub_receipts(project, path, entry.version if entry else None)
        project.save_state()
        freed = [size for size in sizes if size is not None]
        counts = len(freed), sum(freed), sizes.count(None)
        return await _audit(project, "kb_history_forgotten", self.actor, path, *counts)


@operation("project_delete", "admin")
class DeleteProject(ForProject[Purged]):
    """Remove a project with every page, version and row of history. Its audit records stay."""

    project: str
    actor: str = HUMAN
    idempotency_key: str | None = None

    async def apply(self, project: Project) -> Purged | Continue:
        if not project.state.rows:
            raise NotFound(f"there is no project named {project.name!r}")
        project.start_over()
        return await EraseProject(self.project, self.actor).apply(project)


@letter("erase_project")
class EraseProject(ForProject[Purged]):
    project: str
    actor: str
    after: str | None = None
    versions: int = 0
    size_bytes: int = 0

    async def apply(self, project: Project) -> Purged | Continue:
        rows, holders = project.rows, project.keys.holders()
        tables = [f"{project.prefix}{table}/" for table in (*_TABLES, *_RECEIPTS, "vectors")]
        found, last = await rows.page(*tables, SPANS + span_prefix(project), after=self.after)
        versions, size = self.versions, self.size_bytes
        for key, text in found:
            rows.delete(key)
            if key.startswith(holders):
                rows.delete(project.keys.content(keys.unescape(key.removeprefix(holders))))
                versions, size = versions + 1, size + read_record(key, text, Holders).size_bytes
        if last is not None:
            return Continue(EraseProject(self.project, self.actor, last, versions, size))
        return await _audit(project, "project_deleted", self.actor, ROOT, versions, size)


@operation("page_audit", "admin", writes=False)
class ReadAudit(ForProject[list[Audit]]):
    """The records of a project's purges and deletions, newest first."""

    project: str
    limit: int = 200

    async def apply(self, project: Project) -> list[Audit]:
        found = await project.rows.scan(project.keys.audits, limit=self.limit)
        return [read_record(key, text, Audit) for key, text in found]
