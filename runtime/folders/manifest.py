"""The manifest: the version that each file had when it last agreed with the project."""

import json
import re
from dataclasses import dataclass
from typing import Any

from perdure.actors.pages.paths import ROOT, page_path
from perdure.folders.folder import Folder
from perdure.folders.names import MANIFEST, why_no_file
from perdure.folders.scanning import decode, tidy
from perdure.persist.errors import Invalid
from perdure.persist.values.codec import is_unicode

_FORMAT = 1
_BYTES_MAX = 32 * 1024 * 1024
_VERSION = re.compile(r"sha256:[0-9a-f]{64}")


@dataclass(frozen=True)
class Manifest:
    project: str | None
    versions: dict[str, str]


def check_entry(path: str, version: str | None) -> None:
    """Both become the names of files, so only their exact forms will do."""
    if not is_unicode(path) or page_path(path) != path:
        raise Invalid(f"{path!r:.80} is not a page's path, such as {ROOT}/notes/a.md")
    if version is not None and not _VERSION.fullmatch(version):
        raise Invalid(f"the version of {path} is not sha256: and 64 hex digits")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise Invalid(f"it has {key!r:.80} twice")
        found[key] = value
    return found


def _parse(data: bytes) -> Manifest:
    if len(data) > _BYTES_MAX:
        raise Invalid(f"it is over {_BYTES_MAX:,} bytes")
    parsed = json.loads(tidy(decode(data, "it")), object_pairs_hook=_without_repeats)
    if not (isinstance(parsed, dict) and isinstance(pages := parsed.get("pages"), dict)):
        raise Invalid('it has no "pages" with a version for each path')
    if parsed.get("format") != _FORMAT:
        raise Invalid(f"its format is {parsed.get('format')!r:.20}, and not {_FORMAT}")
    for path, version in pages.items():
        check_entry(path, str(version))
    versions = {path: version for path, version in pages.items() if not why_no_file(path)}
    return Manifest(parsed.get("project"), versions)


def read(folder: Folder) -> Manifest:
    if not folder.has(MANIFEST):
        return Manifest(None, {})
    data = folder.read(MANIFEST, _BYTES_MAX)
    try:
        return _parse(data)
    except (ValueError, RecursionError) as error:
        raise Invalid(
            f"the manifest {folder.root / MANIFEST} cannot be read: {error}. Repair it, or delete "
            "it; without one, a file that differs from its page is a conflict"
        ) from None


def write(folder: Folder, project: str, versions: dict[str, str]) -> None:
    manifest = {"format": _FORMAT, "project": project, "pages": dict(sorted(versions.items()))}
    folder.write(MANIFEST, f"{json.dumps(manifest, ensure_ascii=False, indent=2)}\n".encode())
