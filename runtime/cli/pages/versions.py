"""Versions as people type and compare them."""

import difflib
import re
from collections.abc import Iterator

from perdure.actors.pages.paths import page_path
from perdure.actors.pages.records import ABSENT
from perdure.api.pages import Pages
from perdure.persist.errors import Invalid, NotFound

_HASH_DIGITS = 64
_SHORT_DIGITS = 12


def short(version: str | None) -> str:
    return version.removeprefix("sha256:")[:_SHORT_DIGITS] if version else "-"


async def expand(pages: Pages, path: str, given: str) -> str:
    """The version in the path's history that `given` is the start of."""
    digits = given.lower().removeprefix("sha256:")
    if not re.fullmatch(f"[0-9a-f]{{1,{_HASH_DIGITS}}}", digits):
        raise Invalid(f"{given!r:.80} is not a version; give a hash or its start, from the history")
    start = f"sha256:{digits}"
    if len(digits) == _HASH_DIGITS:
        return start
    versions = {row.version or "" for row in await pages.history(path)}
    found = sorted(version for version in versions if version.startswith(start))
    if not found:
        raise NotFound(f"{page_path(path)} has no version that begins with {digits}")
    if len(found) > 1:
        raise Invalid(f"{len(found)} versions begin with {digits}; give more of the hash")
    return found[0]


async def expand_guard(pages: Pages, path: str, given: str | None) -> str | None:
    return given if given is None or given == ABSENT else await expand(pages, path, given)


async def previous(pages: Pages, path: str) -> str | None:
    """The version before the last change, or None if there was no page."""
    if not (rows := await pages.history(path)):
        raise NotFound(f"{page_path(path)} has no history in the project {pages.project!r}")
    return next((row.version for row in rows if row.version != rows[0].version), None)


def unified_diff(old: str, new: str, *, labels: tuple[str, str]) -> Iterator[str]:
    """Lines end at LF only, as they do for `patch`."""
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old, new))
    for line in difflib.unified_diff(before, after, *labels):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
