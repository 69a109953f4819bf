"""The pages actor, one for each project. A page, its bytes and its log row are one change."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from perdure.actors.core.machine import Machine, read_record
from perdure.actors.core.operation import Address, Forward, Operation
from perdure.actors.pages import paths, reading
from perdure.actors.pages.layout import Holders, Layout, State, Track, newest_first
from perdure.actors.pages.links import Places, stem
from perdure.actors.pages.records import (
    ABSENT,
    PAGE_BYTES_MAX,
    Change,
    Child,
    Entry,
    Finding,
    Op,
    Trust,
    Written,
)
from perdure.persist.errors import Conflict, Invalid, NotFound, ProjectFull, TooLarge

R = TypeVar("R")

_REREAD_PAGES = 20

_SUMMARIES: dict[Op, str] = {
    "kb.put": "edited",
    "kb.delete": "deleted",
    "kb.revert": "reverted",
    "kb.review": "reviewed",
    "kb.promote": "promoted",
}
_EVENTS = {op: "kb_" + ("written" if op == "kb.put" else done) for op, done in _SUMMARIES.items()}


def version_of(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def check_guard(entry: Entry | None, if_version: str | None) -> None:
    current = entry.version if entry else ABSENT
    if if_version not in (None, current):
        raise Conflict(f"the page is not at the version that was read; current_version={current}")


def broken_link(source: str, target: str) -> Finding:
    return Finding("broken_link", source, f"there is no page {target}")


def _link_bytes(entry: Entry | None) -> int:
    """Equal content is stored once, but its links are stored for each page that has it."""
    if entry is None:
        return 0
    escaping = (f.message for f in entry.findings if f.code == "link_escapes_bundle")
    return sum(len(text.encode()) for text in (*entry.links, *escaping))


def _summary(op: Op, before: Entry | None, version: str) -> str:
    if op == "kb.put" and (before is None or before.version == version):
        return "unchanged" if before else "created"
    return "restored" if op == "kb.revert" and before is None else _SUMMARIES[op]


def _trust(found: reading.Reading, version: str, track: Track) -> Trust:
    """Any writer can put `by: human` in a page, so only a review that happened here counts."""
    if track.reviewed == version:
        return "human_reviewed"
    if track.reviewed or found.claims_human:
        return "edited_since_review"
    return "machine_confirmed" if found.claims_machine else "unverified"


def _as_read(found: reading.Reading, version: str, track: Track) -> dict[str, Any]:
    """The fields of an entry that come from its content."""
    same = {name: vars(found)[name] for name in ("title", "frontmatter", "links", "findings")}
    return same | {"trust": _trust(found, version, track)}


class Project(Machine):
    table = "pages"
    # For a large page to be parsed.
    may_wait = True

    async def load(self) -> None:
        self.keys = Layout(self.name)
        self.state = await self.rows.load(self.keys.state, State) or self._new_state()
        self._places: Places | None = None

    def _new_state(self) -> State:
        return State(origin=self.node.new_token(), edition=reading.EDITION)

    def start_over(self) -> None:
        self.rows.delete(self.keys.state)
        self.state, self._places = self._new_state(), None

    def save_state(self) -> None:
        self.rows.save(self.keys.state, self.state)

    async def entry(self, path: str) -> Entry | None:
        return await self.rows.load(self.keys.page(path), Entry)

    async def require(self, path: str) -> Entry:
        if entry := await self.entry(path):
            return entry
        if await self.rows.get(self.keys.child(path)):
            raise Invalid(f"{path} is a directory that has pages")
        raise NotFound(f"the project {self.name!r} has no page {path}")

    async def places(self) -> Places:
        """Read from the pages' keys at first need, and then kept in step with them."""
        if self._places is None:
            prefix, found, after = self.keys.page(paths.ROOT) + "/", dict[str, bool](), None
            while True:
                rows, after = await self.rows.page(prefix, after=after)
                found |= {key: True for key, _ in rows}
                if after is None:
                    break
            found |= {k: bool(text) for k, text in self.rows.writes.items() if k.startswith(prefix)}
            self._places = Places(self.keys.path_of(key) for key in found if found[key])
        return self._places

    async def resolved(self, entry: Entry) -> Entry:
        """The entry as callers get it."""
        if not entry.links:
            return entry
        targets = (await self.places()).targets(entry.path, entry.links)
        return replace(entry, links=tuple(target.path for target in targets))

    async def reread_some(self) -> bool:
        """Read a few more of the pages that an earlier release read. False if none were left."""
        state = self.state
        if state.edition >= reading.EDITION:
            return False
        after = state.reread_to and self.keys.page(state.reread_to)
        prefix = self.keys.page(paths.ROOT) + "/"
        rows = await self.rows.scan(prefix, after=after, limit=_REREAD_PAGES)
        for key, text in rows:
            before = read_record(key, text, Entry)
            found = await reading.read(before.path, await self.content(before.version))
            entry = replace(
                before, **_as_read(found, before.version, await self.track(before.path))
            )
            self.rows.save(key, entry)
            self._relink(entry.path, before.links, entry.links)
            # Not charged, since the quota must not refuse it.
            state.bytes_used += _link_bytes(entry) - _link_bytes(before)
            state.reread_to = entry.path
        if not rows:
            state.edition, state.reread_to = reading.EDITION, None
        self.save_state()
        return True

    async def track(self, path: str) -> Track:
        return await self.rows.load(self.keys.track(path), Track) or Track()

    async def content(self, version: str) -> str:
        return await self.rows.require(self.keys.content(version), str)

    async def kept_write(self, path: str, version: str) -> Change:
        """The newest write of a version that this path can still read."""
        if (number := await self.rows.load(self.keys.kept(path, version), int)) is None:
            raise NotFound(f"{path} has no version {version}, or it was purged")
        return await self.rows.require(newest_first(self.keys.log, number), Change)

    async def write(
        self,
        op: Op,
        path: str,
        content: str,
        actor: str,
        at: float | None = None,
        summary: str | None = None,
    ) -> Written:
        if (size := len(encoded := content.encode())) > PAGE_BYTES_MAX:
            raise TooLarge(f"the page is {size:,} bytes; the limit is 1 MiB ({PAGE_BYTES_MAX:,})")
        version, before, track = version_of(encoded), await self.entry(path), await self.track(path)
        found = await reading.read(path, content)
        if before is None:
            await self._add_child(Child(path, "file", size))
            if self._places is not None:
                self._places.add(path)
            self.rows.delete(self.keys.deleted(path))
        else:
            self.rows.save(self.keys.child(path), Child(path, "file", size))
            if before.version != version:
                self.rows.delete(self.keys.vectors(path))
        await self._keep(path, version, content, size)
        summary = summary or _summary(op, before, version)
        change = self.log(op, path, actor, at, version, size, summary, track)
        self.rows.save(self.keys.kept(path, version), change.id)
        entry = Entry(
            path=path,
            version=version,
            size_bytes=size,
            actor=actor,
            at=change.at,
            **_as_read(found, version, track),
        )
        self.rows.save(self.keys.page(path), entry)
        self._relink(path, before.links if before else (), entry.links)
        self._charge(_link_bytes(entry) - _link_bytes(before))
        return await self.describe(entry)

    async def describe(self, entry: Entry) -> Written:
        targets = (await self.places()).targets(entry.path, entry.links) if entry.links else []
        broken = [broken_link(entry.path, target.path) for target in targets if not target.exists]
        used, quota = self.state.bytes_used, self.node.limits.project_quota
        return Written(
            path=entry.path,
            version=entry.version,
            size_bytes=entry.size_bytes,
            actor=entry.actor,
            at=entry.at,
            lint=[*entry.findings, *broken],
            warnings=[f"the project uses {used:,} of its {quota:,} bytes"] * (used > quota / 4),
        )

    async def remove(self, entry: Entry, actor: str, at: float | None = None) -> None:
        """Its bytes are kept already, so no quota can refuse this."""
        path = entry.path
        self.rows.delete(self.keys.page(path))
        self.rows.delete(self.keys.vectors(path))
        await self._remove_child(path)
        if self._places is not None:
            self._places.remove(path)
        self._relink(path, entry.links, ())
        self._charge(-_link_bytes(entry))
        change = self.log(
            "kb.delete", path, actor, at, None, None, "deleted", await self.track(path)
        )
        self.rows.save(self.keys.deleted(path), replace(change, version=entry.version))

    def log(
        self,
        op: Op,
        path: str,
        actor: str,
        at: float | None,
        version: str | None,
        size: int | None,
        summary: str,
        track: Track,
    ) -> Change:
        change = Change(
            id=self.state.rows + 1,
            op=op,
            path=path,
            actor=actor,
            at=self.node.now() if at is None else at,
            version=version,
            size_bytes=size,
            summary=summary,
        )
        for prefix in (self.keys.log, self.keys.history(path)):
            self.rows.save(newest_first(prefix, change.id), change)
        self.state.rows = track.newest = change.id
        track.rows += 1
        if op == "kb.review":
            track.reviewed = version
        self.rows.save(self.keys.track(path), track)
        self.save_state()
        self.rows.tell(_EVENTS[op], project=self.name, path=path, actor=actor)
        return change

    def _charge(self, size: int) -> None:
        used, quota = self.state.bytes_used, self.node.limits.project_quota
        if size > 0 and used + size > quota:
            raise ProjectFull(
                f"the project {self.name!r} uses {used:,} of its quota of {quota:,} bytes, and "
                f"has no room for {size:,} more; purge old versions or raise project_quota"
            )
        self.state.bytes_used += size
        self.save_state()

    async def _keep(self, path: str, version: str, content: str, size: int) -> None:
        if await self.rows.get(self.keys.kept(path, version)):
            return
        if (holders := await self.rows.load(self.keys.holders(version), Holders)) is None:
            self._charge(size)
            self.rows.save(self.keys.content(version), content)
            holders = Holders(0, size)
        self.rows.save(self.keys.holders(version), Holders(holders.paths + 1, size))

    async def release(self, path: str, version: str) -> int | None:
        """Stop the path from reading a version. Gives its size if no other path reads it."""
        self.rows.delete(self.keys.kept(path, version))
        holders = await self.rows.require(self.keys.holders(version), Holders)
        if holders.paths > 1:
            self.rows.save(self.keys.holders(version), replace(holders, paths=holders.paths - 1))
            return None
        self.rows.delete(self.keys.holders(version))
        self.rows.delete(self.keys.content(version))
        self.state.bytes_used -= holders.size_bytes
        return holders.size_bytes

    async def _add_child(self, child: Child) -> None:
        """A directory is there for as long as it has children."""
        if await self.rows.get(self.keys.child(child.path)):
            raise Invalid(f"{child.path} is a directory, and so cannot be a page")
        self.rows.save(self.keys.child(child.path), child)
        if (above := paths.parent(child.path)) == paths.ROOT:
            return
        if (directory := await self.rows.load(self.keys.child(above), Child)) is None:
            await self._add_child(Child(above, "dir", children=1))
        elif directory.type == "file":
            raise Invalid(f"{above} is a page, and so cannot hold others")
        else:
            self.rows.save(self.keys.child(above), Child(above, "dir", 0, directory.children + 1))

    async def _remove_child(self, path: str) -> None:
        self.rows.delete(self.keys.child(path))
        if (above := paths.parent(path)) != paths.ROOT:
            if left := (await self.rows.require(self.keys.child(above), Child)).children - 1:
                self.rows.save(self.keys.child(above), Child(above, "dir", children=left))
            else:
                await self._remove_child(above)

    def _relink(self, path: str, before: Sequence[str], after: Sequence[str]) -> None:
        old, new = set(map(stem, before)), set(map(stem, after))
        gone, added = old - new, new - old
        if self.state.edition == 1:
            # Its rows may still be under the targets' whole paths.
            gone, added = gone.union(before), new
        for name in gone:
            self.rows.delete(self.keys.link(name, path))
        for name in added:
            self.rows.save(self.keys.link(name, path), path)


class ForProject(Operation[R]):
    project: str

    def owner(self) -> Address:
        return Project, self.project


class AboutLinks(ForProject[R]):
    """An operation that needs every page to have been read by today's parser."""

    async def apply(self, project: Project) -> R | Forward:
        return Forward(self) if await project.reread_some() else await self.answer(project)

    async def answer(self, project: Project) -> R:
        raise NotImplementedError
