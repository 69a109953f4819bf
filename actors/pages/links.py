"""Where a link leads.

That can depend on pages that are written later, so a link is stored in a form that does not, and
is resolved when it is read. The form is a path, with a last slash if it had one, or `[[name]]`.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from perdure.actors.pages import paths

_ELSEWHERE = re.compile(r"[a-zA-Z][\w+.-]*:|//")


@dataclass(frozen=True)
class Target:
    """For a missing page, `path` is where it would be."""

    path: str
    exists: bool


def _from_page(path: str, written: str) -> tuple[str, bool]:
    if written.startswith("/"):
        return paths.resolve(written.removeprefix(paths.ROOT + "/").split("/"))
    return paths.resolve([*paths.parent(path).split("/")[2:], *written.split("/")])


def place_in(href: str) -> str:
    """The part of an address that names a page, if it does."""
    return "" if _ELSEWHERE.match(href) else unquote(re.split("[#?]", href, maxsplit=1)[0])


def link_of(path: str, place: str, *, is_wikilink: bool) -> tuple[str, bool]:
    """The form of a link on the page `path`, and whether it tried to leave the tree."""
    target, escapes = _from_page(path, place)
    # No page has a longer path, so this much is enough to report it as broken.
    most = paths.PATH_BYTES_MAX + 1
    if not is_wikilink:
        return target[:most] + "/" * place.endswith("/"), escapes
    if place.startswith(("/", "./", "../")):
        return f"[[{target.removeprefix(paths.ROOT)[:most]}]]", escapes
    return f"[[{place[:most]}]]", False


def _name_in(link: str) -> str | None:
    return link[2:-2] if link.startswith("[[") else None


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold().replace("\xa0", " ")).removesuffix(".md")


def stem(link: str) -> str:
    """What a path has in common with every link that can lead to it."""
    return _folded(paths.name_of((_name_in(link) or link).rstrip("/")))


def _directories(path: str) -> Iterator[str]:
    while path := paths.parent(path):
        yield path


class Places:
    """The paths of a project's pages."""

    def __init__(self, pages: Iterable[str] = ()) -> None:
        self._by_stem = defaultdict[str, set[str]](set)
        self._pages_under = Counter([paths.ROOT])
        for path in pages:
            self.add(path)

    def add(self, path: str) -> None:
        self._by_stem[stem(path)].add(path)
        self._pages_under.update(_directories(path))

    def remove(self, path: str) -> None:
        self._by_stem[stem(path)].discard(path)
        self._pages_under.subtract(_directories(path))

    def resolve(self, source: str, link: str) -> Target:
        alike = self._by_stem.get(stem(link), set())
        if (name := _name_in(link)) is not None:
            return _by_name(source, name, alike)
        path = link.removesuffix("/")
        if path not in alike and link + ".md" in alike:
            return Target(link + ".md", True)
        return Target(path, path in alike or self._pages_under[path] > 0)

    def targets(self, source: str, links: Iterable[str]) -> list[Target]:
        """Each once, and not the page itself."""
        found = dict.fromkeys(self.resolve(source, link) for link in links)
        return [target for target in found if target.path not in (source, paths.ROOT)]


def _by_name(source: str, name: str, alike: set[str]) -> Target:
    """As in Obsidian: from the root, or else beside the source, or else the least deep."""
    rooted, _ = paths.resolve(name.split("/"))
    exact = rooted if rooted.lower().endswith(".md") or rooted == paths.ROOT else rooted + ".md"
    whole, end = _folded(rooted), _folded(rooted.removeprefix(paths.ROOT))
    beside = _folded(paths.parent(source) + end)

    def rank(path: str) -> tuple[bool, bool, int, bool, str]:
        folded, is_spelt_so = _folded(path), paths.name_of(path) == paths.name_of(exact)
        return folded != whole, folded != beside, path.count("/"), not is_spelt_so, path

    if name.startswith("/"):
        found = [path for path in alike if _folded(path) == whole]
    else:
        found = [path for path in alike if _folded(path.removeprefix(paths.ROOT)).endswith(end)]
    return Target(min(found, key=rank), True) if found else Target(exact, False)
