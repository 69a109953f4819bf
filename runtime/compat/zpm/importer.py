"""Brings a zpm project's files into its store, and changes none of them.

The store notes each file that it has taken in. The note is written last, and what comes before
it can be repeated, so an import that is killed simply runs again.
"""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import anyio

from perdure.actors.kb.changes import Change, Load
from perdure.actors.kb.mounts import FileNote, ListFileNotes, Mount, MountMemory, NoteFile
from perdure.actors.kb.records import DEFAULT, Edit, Edited
from perdure.actors.kb.snapshots import Dump, SaveSnapshot
from perdure.api.kb import read_program
from perdure.compat.zpm.files import (
    Record,
    Source,
    digest_of,
    inspect_source,
    read_bytes,
    read_journal,
    read_mounts,
    split_clauses,
)
from perdure.compat.zpm.project import JOURNAL, Folder, Project
from perdure.links.link import Link
from perdure.persist.errors import Invalid, NotFound, PrologError, TooLarge

logger = logging.getLogger("perdure")

# Keeps what a knowledge base held before its first import, in the rare case that it held any.
BEFORE_IMPORT = "before_import"

_MOUNTS = "mounts.json"
_REMOVED = ""
_EDITS_PER_CHANGE = 2000
# These say nothing of the text that met them, so it must not be skipped for good.
_PASSING_ERRORS = ("timeout", "unavailable", "resource_error")
_FROM_A_PROGRAM = re.compile(r'(?m)^.*\. % from "[^/"\n]*"$')
_JUSTIFICATION = re.compile(r"tms_justification\((.+),\s*([a-z]\w*)\)", re.DOTALL)


def skip(place: str, reason: str) -> None:
    logger.warning("%s was skipped: %s", place, reason)


async def _notes(link: Link, kb: str) -> dict[str, FileNote]:
    return {note.file: note for note in await link.call(ListFileNotes(kb))}


async def import_mounts(link: Link, project: Project) -> None:
    if _MOUNTS in await _notes(link, DEFAULT):
        return
    async with project.folder(DEFAULT).locked():
        if _MOUNTS in await _notes(link, DEFAULT):
            return
        content = read_bytes(path := project.path / _MOUNTS)
        mounts = read_mounts(content, str(path), skip)
        for mount in map(Mount, project.memory_folders()) if mounts is None else mounts:
            # A project can come from anyone, so the file does not get to say where we write.
            if (folder := project.folder(mount.name, mount.scope).path).is_dir():
                await link.call(MountMemory(mount.name, mount.scope, mount.mode))
            else:
                skip(f"the memory {mount.name} in {path}", f"there is no folder {folder}")
        await link.call(NoteFile(DEFAULT, _MOUNTS, digest_of(content)))


class Importer:
    """Of one memory's files. Its callers hold the folder's lock."""

    def __init__(self, link: Link, kb: str, folder: Folder) -> None:
        self._link = link
        self._kb = kb
        self._folder = folder

    async def catch_up(self) -> None:
        """On first use, import everything. From then on, only programs that have changed."""
        notes, sources = await _notes(self._link, self._kb), await self._sources()
        journal = await anyio.to_thread.run_sync(read_bytes, self._folder.journal)
        await self._load_programs(sources, notes)
        if JOURNAL not in notes or notes[JOURNAL].digest is None:
            await self._import_history(sources, journal, begun=JOURNAL in notes)
        elif notes[JOURNAL].digest == digest_of(journal):
            return
        elif journal:
            skip(str(self._folder.journal), "it has changed since the import, which runs once")
        await self._note(JOURNAL, digest_of(journal))

    async def is_foreign(self, file: Path) -> bool:
        """Whether a file holds something other than what the store has under its name."""
        if not file.is_file():
            return False
        source = await anyio.to_thread.run_sync(inspect_source, file)
        note = (await _notes(self._link, self._kb)).get(file.name)
        return source.saved_at is None or note is None or note.digest != source.digest

    async def restore_file(self, file: Path) -> None:
        """Replace the clauses with those of the programs and of `file`, as one change."""
        # Files are tried out in a knowledge base that no memory can name, since this one is in use.
        trial = f"{self._kb}/trial"
        programs = await self._programs(trial, await self._sources())
        edits = await self._edits_to_restore(trial, programs, file)
        await self._link.call(Change(trial, [Edit("clear")]))
        await self._link.call(Change(self._kb, edits))

    async def expire_programs(self, since: float) -> None:
        """Have `catch_up` load again the programs that a snapshot of that time cannot know."""
        snapshots = {each.path.name for each in await self._sources() if each.saved_at is not None}
        for file, note in (await _notes(self._link, self._kb)).items():
            if file.endswith(".pl") and file not in snapshots and note.at > since:
                await self._note(file, None)

    async def _sources(self) -> list[Source]:
        return await anyio.to_thread.run_sync(
            lambda: [*map(inspect_source, self._folder.sources())]
        )

    async def _note(self, file: str, digest: str | None) -> None:
        await self._link.call(NoteFile(self._kb, file, digest))

    async def _load_programs(self, sources: list[Source], notes: dict[str, FileNote]) -> None:
        present = {source.path.name for source in sources}
        for file, note in notes.items():
            if file.endswith(".pl") and file not in present and note.digest != _REMOVED:
                await self._link.call(Load(self._kb, "", file))
                await self._note(file, _REMOVED)
        digests = {file: note.digest for file, note in notes.items()}
        # Twice, since a program may need the operators or the predicates of a later one.
        for quiet in (True, False):
            for source in sources:
                changed = source.saved_at is None and digests.get(source.path.name) != source.digest
                if changed and await self._load(self._kb, source.path, quiet=quiet):
                    await self._note(source.path.name, source.digest)
                    digests[source.path.name] = source.digest

    async def _load(self, kb: str, file: Path, *, quiet: bool = False) -> Edit | None:
        """The edit that loaded a program, if it does load."""
        try:
            edit = Edit("load", await self._read(file), file.name)
            await self._link.call(Change(kb, [edit]))
        except (Invalid, NotFound, TooLarge, PrologError) as error:
            _raise_if_passing(str(error))
            if not quiet:
                skip(str(file), str(error))
            return None
        return edit

    async def _programs(self, trial: str, sources: list[Source]) -> list[Edit]:
        files = [source.path for source in sources if source.saved_at is None]
        loaded: dict[Path, Edit | None] = {}
        for file in files * 2:
            loaded[file] = loaded.get(file) or await self._load(trial, file, quiet=True)
        return [*filter(None, loaded.values())]

    async def _read(self, file: Path) -> str:
        return self._unqualified(await anyio.to_thread.run_sync(read_program, file))

    def _unqualified(self, text: str) -> str:
        """Early named memories were modules. Line numbers are kept."""
        name = re.escape(self._kb)
        text = re.sub(rf"(?m)^:- *module\({name}, *\[\]\)\.", "", text)
        return re.sub(rf"(?m)^(:- *dynamic[( ])?{name}:(?!-)", r"\1", text)

    async def _import_history(self, sources: list[Source], journal: bytes, *, begun: bool) -> None:
        snapshots = [source for source in sources if source.saved_at is not None]
        if not (snapshots or journal):
            return
        programs = await self._programs(self._kb, sources)
        if not begun:
            await self._keep_earlier_clauses(programs)
            await self._note(JOURNAL, None)
        await self._link.call(Change(self._kb, [Edit("clear"), *programs]))
        latest = None
        for source in sorted(snapshots, key=lambda s: (s.saved_at, s.path.stat().st_mtime)):
            try:
                edits = await self._edits_to_restore(self._kb, programs, source.path)
            except (Invalid, NotFound, TooLarge) as error:
                skip(str(source.path), str(error))
                continue
            await self._link.call(Change(self._kb, edits))
            await self._link.call(SaveSnapshot(self._kb, source.path.stem))
            await self._note(source.path.name, source.digest)
            latest = source
        records = list(read_journal(journal, str(self._folder.journal), skip))
        if latest and latest.ours and latest.saved_at:
            # zpm empties its journal at a snapshot. We leave it alone, so ours take it in.
            records = [record for record in records if record.at > latest.saved_at]
        await self._replay(records)

    async def _keep_earlier_clauses(self, programs: list[Edit]) -> None:
        await self._link.call(Change(self._kb, [Edit("load", "", each.name) for each in programs]))
        if await self._clauses(self._kb):
            await self._link.call(SaveSnapshot(self._kb, BEFORE_IMPORT))
            logger.warning("what %s held before is in the snapshot %s", self._kb, BEFORE_IMPORT)

    async def _edits_to_restore(self, trial: str, programs: list[Edit], file: Path) -> list[Edit]:
        """A snapshot repeats clauses of the programs. As the store spells them, they are equal."""
        # Ours say which they are, so that one which has left its program does not come back.
        source, marked = _FROM_A_PROGRAM.subn("", await self._read(file))
        pieces = list(split_clauses(source))
        await self._link.call(Change(trial, [Edit("clear"), *programs]))
        shared = Counter(() if marked else await self._clauses(trial))
        await self._link.call(Change(trial, [Edit("clear")]))
        kept = []
        results = await self._apply(trial, [Edit("add", text) for _, text in pieces])
        for (line, text), result in zip(pieces, results, strict=True):
            if result.error:
                skip(f"{file}:{line}", f"{text!r:.200}: {result.error}")
            elif text.startswith(":-") and text not in kept:
                kept.append(text)
        for clause in await self._clauses(trial):
            shared[clause] -= 1
            if shared[clause] < 0:
                kept.append(clause)
        return [Edit("clear"), *programs, *([Edit("add", "\n".join(kept))] if kept else [])]

    async def _clauses(self, kb: str) -> list[str]:
        pieces = split_clauses(await self._link.call(Dump(kb)))
        return [text for _, text in pieces if not text.startswith(":-")]

    async def _replay(self, records: list[Record]) -> None:
        steps = self._steps(records)
        results = await self._apply(self._kb, [edit for _, edit in steps])
        unmatched_at = None
        for (record, _), result in zip(steps, results, strict=True):
            place = f"{self._folder.journal}:{record.line}"
            if result.error:
                skip(place, f"{record.op} {record.clause!r:.200}: {result.error}")
            elif record.op == "assert" and record.at == unmatched_at:
                # Or it is a write of its own that zpm acknowledged, and to drop that is worse.
                logger.warning(
                    "%s was kept, but may be half of a refused update: %r", place, record.clause
                )
            unmatched_at = record.at if result.error and record.op == "retract" else None

    def _steps(self, records: list[Record]) -> list[tuple[Record, Edit]]:
        """zpm writes an assumption as two records, which would add a second copy of its fact."""
        steps: list[tuple[Record, Edit]] = []
        for record in records:
            text = record.clause.strip()
            text = re.sub(rf"^{re.escape(self._kb)}:(?!-)", "", text)
            if record.op == "retract":
                edit = Edit("remove", text, shape="clause", required=True)
            elif record.op == "retractall":
                edit = Edit("remove_all", text, shape="clause")
            elif steps and (assumed := _assumption(steps[-1][1], text)):
                record, edit = steps.pop()[0], assumed
            else:
                edit = Edit("add", text, shape="clause")
            steps.append((record, edit))
        return steps

    async def _apply(self, kb: str, edits: Sequence[Edit]) -> list[Edited]:
        results: list[Edited] = []
        for start in range(0, len(edits), _EDITS_PER_CHANGE):
            part = edits[start : start + _EDITS_PER_CHANGE]
            results += await self._link.call(Change(kb, part, skip_errors=True))
        for result in results:
            _raise_if_passing(result.error or "")
        return results


def _assumption(previous: Edit, text: str) -> Edit | None:
    """The one edit that stands for both, if `text` justifies the fact that `previous` adds."""
    found = _JUSTIFICATION.fullmatch(text.removesuffix("."))
    if found and previous.action == "add" and previous.text.removesuffix(".") == found[1]:
        return Edit("assume", previous.text, found[2])
    return None


def _raise_if_passing(message: str) -> None:
    if message.partition(":")[0] in _PASSING_ERRORS:
        raise PrologError(message)
