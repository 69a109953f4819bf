"""Applies a folder's edits to a project.

Three versions of each page are compared: the file's, the project's, and the base, which is the
manifest's. All is decided before the first write, and each write is guarded by what was seen.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from perdure.actors.pages.browsing import HISTORY_ROWS_MAX, Get, GetHistory
from perdure.actors.pages.paths import page_path
from perdure.actors.pages.project import version_of
from perdure.actors.pages.records import ABSENT, PAGE_BYTES_MAX
from perdure.actors.pages.writing import Delete, Put
from perdure.api.pages import Pages
from perdure.folders import history, manifest, names
from perdure.folders.folder import Folder
from perdure.folders.scanning import check_limits, decode, scan, tidy
from perdure.links.link import Link
from perdure.persist.errors import Conflict, Invalid, NotFound, StoreUnavailable, TooLarge
from perdure.persist.values.codec import is_unicode

Action = Literal[
    "created", "updated", "deleted", "unchanged", "behind", "kept", "skipped", "conflict", "refused"
]

# A full page of empty lines, saved with CRLF and a byte order mark.
_FILE_BYTES_MAX = 2 * PAGE_BYTES_MAX + 3
_CHANGED = "the page changed since the folder last had it"


@dataclass(frozen=True)
class Outcome:
    """`path` is a page's, or for what is no page, the name of the file."""

    action: Action
    path: str
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Imported:
    dry_run: bool
    changes_replayed: int
    outcomes: list[Outcome]
    warnings: list[str]

    @property
    def is_complete(self) -> bool:
        return not any(outcome.action in ("conflict", "refused") for outcome in self.outcomes)


@dataclass
class _Import:
    link: Link
    project: str
    folder: Folder
    actor: str
    # By path: the manifest's versions, the project's, and the names of the files.
    bases: dict[str, str]
    theirs: dict[str, str]
    files: dict[str, str] = field(default_factory=dict)

    def text_of(self, path: str) -> tuple[str, str]:
        """The file's version as it is, and its text tidied."""
        data = self.folder.read(self.files[path], _FILE_BYTES_MAX)
        if len(data) <= _FILE_BYTES_MAX:
            return version_of(data), tidy(decode(data, "the file"))
        raise _too_large()

    async def reads_as(self, path: str, version: str | None, text: str) -> bool:
        """Line endings alone are no edit, whichever side has CRLF."""
        if version is None or version == version_of(text.encode()):
            return version is not None
        with suppress(NotFound):
            return tidy((await self.link.call(Get(self.project, path, version))).content) == text
        # A dry run has not rebuilt the history.
        saved = history.has_version(self.folder, version)
        return saved and tidy(history.read_version(self.folder, version).decode()) == text

    async def has_had(self, path: str, version: str) -> bool:
        """If not, the manifest is another project's, and says nothing about this one's page."""
        before = None
        while True:
            rows = await self.link.call(GetHistory(self.project, path, before, HISTORY_ROWS_MAX))
            if any(row.version == version for row in rows.versions):
                return True
            if (before := rows.next_before) is None:
                return False

    async def judge_file(self, path: str) -> Outcome:
        if not is_unicode(path):
            return Outcome("refused", _shown(self.files[path]), "its name is not UTF-8")
        base, theirs = self.bases.get(path), self.theirs.get(path)
        try:
            page_path(path)
            exact, text = self.text_of(path)
            if exact == theirs or await self.reads_as(path, theirs, text):
                return Outcome("unchanged", path)
            if base and base != theirs and await self.has_had(path, base):
                if exact == base or await self.reads_as(path, base, text):
                    return Outcome("behind", path, f"the file has no edits, and {_CHANGED}")
                return Outcome("conflict", path, _CHANGED)
            if theirs not in (None, base):
                return Outcome("conflict", path, "the project has another page at this path")
            _check_page(text)
        except (Invalid, TooLarge) as error:
            return Outcome("refused", path, str(error))
        return Outcome("updated" if theirs else "created", path)

    def judge_missing(self, *, prune: bool) -> Iterator[Outcome]:
        """Only a page that the folder once had can have been removed from it."""
        for path in sorted(self.theirs.keys() - self.files.keys()):
            if path not in self.bases:
                if prune:
                    yield Outcome("kept", path, "the folder never had it")
            elif not prune:
                yield Outcome("kept", path, "its file is gone; --prune deletes it")
            elif self.bases[path] == self.theirs[path]:
                yield Outcome("deleted", path)
            else:
                yield Outcome("conflict", path, f"its file is gone, but {_CHANGED}")

    async def carry_out(self, outcome: Outcome) -> Outcome:
        path = outcome.path
        guard = self.theirs.get(path, ABSENT)
        try:
            if outcome.action == "deleted":
                with suppress(NotFound):
                    await self.link.call(Delete(self.project, path, self.actor, guard))
                del self.bases[path]
            elif outcome.action in ("created", "updated"):
                put = Put(self.project, path, self.text_of(path)[1], self.actor, guard)
                self.bases[path] = (await self.link.call(put)).version
            elif outcome.action == "unchanged":
                self.bases[path] = guard
        except Conflict:
            return replace(outcome, action="conflict", reason=_CHANGED)
        except (Invalid, TooLarge) as error:
            return replace(outcome, action="refused", reason=str(error))
        return outcome

    def save_manifest(self) -> list[str]:
        """Gives a warning if it cannot, since a folder that is read-only can still be imported."""
        present = self.files.keys() | self.theirs.keys()
        try:
            listed = {path: base for path, base in self.bases.items() if path in present}
            manifest.write(self.folder, self.project, listed)
        except StoreUnavailable as error:
            return [f"the manifest is out of date: {error}"]
        return []


def _too_large() -> TooLarge:
    return TooLarge(f"the file is over a page's limit of 1 MiB ({PAGE_BYTES_MAX:,} bytes)")


def _check_page(text: str) -> None:
    if "\0" in text:
        raise Invalid("the file has NUL bytes, as UTF-16 and binary files do; save it as UTF-8")
    if len(text.encode()) > PAGE_BYTES_MAX:
        raise _too_large()


async def import_folder(
    link: Link, project: str, folder: Folder, *, actor: str, prune: bool, dry_run: bool
) -> Imported:
    listed = manifest.read(folder).versions
    if rebuild := await history.plan_rebuild(link, project, folder):
        # An import elsewhere may have moved the manifest on, past the end of the history.
        theirs = rebuild.versions
        bases = {path: base for path, base in theirs.items() if not names.why_no_file(path)}
    else:
        theirs = {entry.path: entry.version for entry in await Pages(link, project).list()}
        bases = listed
    found = scan(folder, [*listed, *bases])
    check_limits(str(folder.root), found.sizes.values())
    names.refuse_twins(found.sizes)
    known = names.KnownPaths([*bases, *theirs])
    bases = {known.path_of(names.file_name(path)): base for path, base in bases.items()}
    files = {known.path_of(name): name for name in sorted(found.sizes)}
    work = _Import(link, project, folder, actor, bases, theirs, files)

    # Deletes come first, since a directory may take the place of a page.
    outcomes = [*work.judge_missing(prune=prune), *[await work.judge_file(p) for p in files]]
    staying = theirs.keys() - {each.path for each in outcomes if each.action == "deleted"}
    created = [each.path for each in outcomes if each.action == "created"]
    names.refuse_twins(created, beside=staying)
    warnings: list[str] = []
    if not dry_run:
        if rebuild:
            await history.replay(link, project, folder, rebuild)
            # After the first edit the project is past the history, and only this has the bases.
            work.save_manifest()
        try:
            outcomes = [await work.carry_out(outcome) for outcome in outcomes]
        finally:
            warnings = work.save_manifest()
    skipped = [Outcome("skipped", _shown(name), why) for name, why in sorted(found.skipped.items())]
    return Imported(
        dry_run=dry_run,
        changes_replayed=rebuild.rows - rebuild.rows_done if rebuild else 0,
        outcomes=outcomes + skipped,
        warnings=warnings,
    )


def _shown(name: str) -> str:
    """A file's name need not be UTF-8, but JSON must."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
