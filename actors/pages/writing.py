"""Writing pages. `if_version` is a version, or "absent" for only if no page is there.

Where a call comes with a token, `actor` is replaced by the token's name.
"""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from perdure.actors.core.operation import operation
from perdure.actors.core.records import Text
from perdure.actors.pages import frontmatter
from perdure.actors.pages.paths import page_path
from perdure.actors.pages.project import ForProject, Project, check_guard, version_of
from perdure.actors.pages.records import HUMAN, Change, Content, Written
from perdure.persist.errors import Conflict, Invalid


async def _guarded(project: Project, given: str, if_version: str | None) -> str:
    check_guard(await project.entry(path := page_path(given)), if_version)
    return path


@operation("page_put", "member")
class Put(ForProject[Written]):
    """Write a page, and keep the version that it replaces. The first put creates the project."""

    project: str
    path: Text
    content: Content
    actor: str = "anonymous"
    if_version: str | None = None
    idempotency_key: str | None = None

    async def apply(self, project: Project) -> Written:
        path = await _guarded(project, self.path, self.if_version)
        return await project.write("kb.put", path, self.content, self.actor)


@operation("page_delete", "member")
class Delete(ForProject[None]):
    """Remove a page. Its history and its versions stay."""

    project: str
    path: Text
    actor: str = "anonymous"
    if_version: str | None = None
    idempotency_key: str | None = None

    async def apply(self, project: Project) -> None:
        entry = await project.require(page_path(self.path))
        check_guard(entry, self.if_version)
        await project.remove(entry, self.actor)


@operation("page_revert", "member")
class Revert(ForProject[Written]):
    """Write one of a page's earlier versions again. This also restores a deleted page."""

    project: str
    path: Text
    version: str
    actor: str = "anonymous"
    if_version: str | None = None
    idempotency_key: str | None = None

    async def apply(self, project: Project) -> Written:
        await project.kept_write(path := page_path(self.path), self.version)
        check_guard(entry := await project.entry(path), self.if_version)
        if entry is not None and entry.version == self.version:
            return replace(await project.describe(entry), changed=False)
        return await project.write(
            "kb.revert", path, await project.content(self.version), self.actor
        )


@operation("page_review", "admin")
class Review(ForProject[Written]):
    """Say that a person has checked a page, by adding to `verified` in its frontmatter."""

    project: str
    path: Text
    actor: str = HUMAN
    if_version: str | None = None
    idempotency_key: str | None = None

    async def apply(self, project: Project) -> Written:
        entry = await project.require(page_path(self.path))
        check_guard(entry, self.if_version)
        now = dt.datetime.fromtimestamp(project.node.now(), dt.UTC)
        stamp = {"verified": {"by": HUMAN, "at": f"{now:%Y-%m-%dT%H:%M:%SZ}"}}
        content = frontmatter.with_keys(await project.content(entry.version), {}, append=stamp)
        return await project.write("kb.review", entry.path, content, self.actor)


@operation("page_promote", "member")
class Promote(ForProject[Written]):
    """Write text from elsewhere as a page, and cite its `source` in the frontmatter."""

    project: str
    path: Text
    content: Content
    source: Text
    actor: str = "anonymous"
    type: str | None = None
    title: str | None = None
    description: str | None = None
    tags: Sequence[str] = ()
    if_version: str | None = None
    idempotency_key: str | None = None

    async def apply(self, project: Project) -> Written:
        path = await _guarded(project, self.path, self.if_version)
        given: dict[str, Any] = {
            name: vars(self)[name] for name in ("type", "title", "description")
        }
        values = {key: value for key, value in (given | {"tags": [*self.tags]}).items() if value}
        content = frontmatter.with_keys(self.content, values, append={"sources": self.source})
        return await project.write("kb.promote", path, content, self.actor)


@dataclass(frozen=True)
class Replayed:
    """A row of an exported log, with its bytes unless they were purged or it is a delete."""

    change: Change
    content: Content | None = None


@operation("page_replay", "admin")
class Replay(ForProject[None]):
    """Rebuild a project from its exported log, oldest first, some rows at a time.

    Each row's id must follow the project's newest, so a rebuild can be resumed but not mixed in.
    """

    project: str
    rows: Sequence[Replayed]
    idempotency_key: str | None = None

    async def apply(self, project: Project) -> None:
        for row in self.rows:
            if row.change.id != project.state.rows + 1:
                raise Conflict(
                    f"the project {project.name!r} has {project.state.rows:,} rows of history, "
                    f"which row {row.change.id:,} does not continue"
                )
            await _replay(project, row.change, row.content)


async def _replay(project: Project, row: Change, content: str | None) -> None:
    path = page_path(row.path)
    if content is not None:
        if version_of(content.encode()) != row.version:
            raise Invalid(f"the bytes of row {row.id:,} are not those of {row.version}")
        await project.write(row.op, path, content, row.actor, row.at, row.summary)
    elif row.op == "kb.delete" and (entry := await project.entry(path)):
        await project.remove(entry, row.actor, row.at)
    else:
        facts = (row.actor, row.at, row.version, row.size_bytes, row.summary)
        project.log(row.op, path, *facts, await project.track(path))
