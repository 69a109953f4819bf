"""Writes a project to a folder, as it was at one row of its log, while writes go on."""

from dataclasses import dataclass

from perdure.actors.pages.records import Change
from perdure.folders import history, manifest, names
from perdure.folders.folder import Folder
from perdure.folders.scanning import check_limits, scan
from perdure.links.link import Link
from perdure.persist.errors import Conflict, NotFound
from perdure.persist.local.disk import reporting


@dataclass(frozen=True, kw_only=True)
class Exported:
    pages: int
    changes: int
    versions: int
    # The files of an earlier export whose pages are gone.
    removed: list[str]
    # The pages that are only in the history, each with the reason.
    left_out: dict[str, str]


async def export_project(link: Link, project: str, folder: Folder, *, force: bool) -> Exported:
    if not (rows := await history.count_rows(link, project)):
        raise NotFound(f"there is no project named {project!r}")
    newest: dict[str, Change] = {}
    async for change in history.changes(link, project, rows):
        newest[change.path] = change
    pages = {path: change.version for path, change in newest.items() if change.version}
    check_limits(f"the project {project!r}", [newest[path].size_bytes or 0 for path in pages])
    left_out = {path: why for path in pages if (why := names.why_no_file(path))}
    pages = {path: version for path, version in pages.items() if path not in left_out}
    names.refuse_twins(map(names.file_name, pages))
    outdated = _outdated(folder, project, pages, force=force)

    with reporting(f"create {folder.root}"):
        folder.root.mkdir(parents=True, exist_ok=True)
    async with history.saving(link, project, rows, folder) as versions:
        for name in outdated:
            folder.remove(name)
        for path, version in pages.items():
            if not history.has_version(folder, version):
                raise Conflict(f"{path} was purged during the export; export again with --force")
            folder.write(names.file_name(path), history.read_version(folder, version))
        manifest.write(folder, project, pages)
    return Exported(
        pages=len(pages), changes=rows, versions=versions, removed=outdated, left_out=left_out
    )


def _outdated(folder: Folder, project: str, pages: dict[str, str], *, force: bool) -> list[str]:
    """The files to remove. They come from the folder itself, and never from a manifest's word."""
    with reporting(f"read {folder.root}"):
        if not (folder.root.exists() and folder.entries()):
            return []
    if not force:
        raise Conflict(f"{folder.root} is not empty; --force exports over what it holds")
    history.refuse_links(folder)
    if (earlier := manifest.read(folder)).project not in (None, project):
        raise Conflict(f"{folder.root} holds the project {earlier.project!r}; use another folder")
    known = [*earlier.versions, *pages]
    ours = {names.composed(names.file_name(path)) for path in known}
    wanted = set(map(names.file_name, pages))
    others = [name for name in scan(folder, known).sizes if name not in wanted]
    names.refuse_twins(wanted, [name for name in others if names.composed(name) not in ours])
    return sorted(name for name in others if names.composed(name) in ours)
