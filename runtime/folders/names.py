"""Which files are pages, and how a page's path and a file's name correspond."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import accumulate

from perdure.actors.pages.paths import ROOT
from perdure.folders.folder import DRAFT
from perdure.persist.errors import Invalid

MANIFEST = ".agent-hub-kb.json"
HISTORY = ".perdure-history"

_NAME_BYTES_MAX = 255
# A page written to .git/config could make git run a command.
_RESERVED = {MANIFEST, HISTORY, DRAFT, ".git", ".hg", ".svn"}
_MARKDOWN = (".md", ".markdown", ".mdown", ".mkd")
_BACKUP = re.compile(r".*(~|\.(bak|orig|rej|swp|tmp))|#.*#|~\$.*", re.IGNORECASE)


def file_name(path: str) -> str:
    return path.removeprefix(ROOT + "/")


def composed(name: str) -> str:
    """macOS saves "é" as an "e" and an accent, where keyboards and agents give one character."""
    return unicodedata.normalize("NFC", name)


def _folded(name: str) -> str:
    return composed(composed(name).casefold())


def with_parents(name: str) -> list[str]:
    return list(accumulate(name.split("/"), lambda above, part: f"{above}/{part}"))


def why_no_file(path: str) -> str | None:
    """Why a page cannot be a file in a folder, if it cannot."""
    for part in file_name(path).split("/"):
        if _folded(part) in _RESERVED:
            return f"the name {part} is reserved"
        if len(part.encode()) > _NAME_BYTES_MAX:
            return f"a file's name may have {_NAME_BYTES_MAX} bytes"
    return None


def why_ignored(name: str) -> str | None:
    """Why a file or a directory is nobody's page, whatever it holds."""
    if name.startswith(".") or name == "__MACOSX":
        return "hidden"
    return "an editor's backup" if _BACKUP.fullmatch(name) else None


def is_markdown(name: str) -> bool:
    return name.lower().endswith(_MARKDOWN)


def refuse_twins(names: Iterable[str], beside: Iterable[str] = ()) -> None:
    """On macOS and Windows twins are one file. Twins among those `beside` alone are let be."""
    seen = {_folded(each): each for name in beside for each in with_parents(name)}
    for name in names:
        for each in with_parents(name):
            if (twin := seen.setdefault(_folded(each), each)) != each:
                how = "Unicode normalisation" if composed(twin) == composed(each) else "case"
                raise Invalid(f"{twin} and {each} differ only in {how}; rename one of them")


class KnownPaths:
    """Gives a file's page: spelled as a known path spells it, and otherwise composed."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._known = {composed(p): p for path in paths for p in with_parents(file_name(path))}

    def __contains__(self, name: str) -> bool:
        return composed(name) in self._known

    def path_of(self, name: str) -> str:
        spelled = ""
        for part in name.split("/"):
            spelled = f"{spelled}/{composed(part)}".lstrip("/")
            spelled = self._known.get(composed(spelled), spelled)
        return f"{ROOT}/{spelled}"
