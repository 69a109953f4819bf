"""What a page says about itself: its frontmatter, its title and its links."""

import itertools
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from perdure.actors.pages import frontmatter, markdown, paths
from perdure.actors.pages.records import HUMAN, Finding, Frontmatter
from perdure.persist.errors import Invalid
from perdure.persist.threads import in_thread
from perdure.persist.values.codec import is_unicode

if TYPE_CHECKING:
    from markdown_it.token import Token

# Raise it when the same page would be read otherwise. Stored pages are then read again.
EDITION = 2
LINKS_MAX = 1000

_FIELD_CHARS_MAX = 1000
# Most pages take less than this. The others go to a thread, and hold up only their project.
_IN_PLACE_S = 0.02
_IN_PLACE_CHARS_MAX = 32 * 1024
_DEADLINE_S = 15
# They list other pages, and need no frontmatter.
_LISTS = ("index.md", "log.md")


@dataclass(frozen=True)
class Reading:
    title: str
    frontmatter: Frontmatter
    # Who the page says has verified it: people, or others.
    claims_human: bool
    claims_machine: bool
    links: list[str]
    findings: list[Finding]


def _text(value: Any) -> str | None:
    usable = isinstance(value, str) and is_unicode(value)
    return (value.strip()[:_FIELD_CHARS_MAX] or None) if usable else None


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def links_in(path: str, tokens: list["Token"]) -> dict[tuple[str, bool], str]:
    """What each link to a page says, by its form and whether it tried to leave the tree."""
    inline = (child for token in tokens for child in token.children or ())
    return {
        link: str(token.meta.get("name") or token.attrs["href"])
        for token in inline
        if (link := markdown.link_in(path, token))
    }


def _heading(tokens: list["Token"]) -> str | None:
    for opening, text in itertools.pairwise(tokens):
        if opening.type == "heading_open" and opening.markup[0] == "#" and not opening.level:
            return _text(text.content)
    return None


async def _parse(body: str) -> list["Token"]:
    if "[" not in body and "#" not in body:
        return []
    parse = partial(markdown.parse, body, links_only=True)
    if len(body) <= _IN_PLACE_CHARS_MAX:
        with suppress(markdown.Overdue):
            return parse(seconds=_IN_PLACE_S)
    return await in_thread(partial(parse, seconds=_DEADLINE_S))


async def read(path: str, content: str) -> Reading:
    text, keys, body = frontmatter.divide(content)
    findings = []

    def find(code: str, message: str) -> None:
        findings.append(Finding(code, path, message))

    if isinstance(keys, Invalid):
        find("unparsed_frontmatter", str(keys))
        keys = {}
    if not (findings or _text(keys.get("type")) or paths.name_of(path) in _LISTS):
        if text is None:
            find("missing_frontmatter", "the page has no frontmatter")
        else:
            find("missing_type", "the frontmatter has no type")
    if "okf_version" in keys and path != paths.INDEX:
        find("okf_version_misplaced", f"okf_version belongs on {paths.INDEX} only")

    try:
        tokens = await _parse(body)
    except markdown.Overdue:
        tokens = []
        find("unparsed_links", f"the page takes over {_DEADLINE_S} s to parse, so no link counts")
    links = []
    for (link, escapes), written in itertools.islice(links_in(path, tokens).items(), LINKS_MAX):
        if escapes:
            find("link_escapes_bundle", f"the link to {written:.100} leaves {paths.ROOT}")
        else:
            links.append(link)

    tags = keys.get("tags")
    tags = tags.split(",") if isinstance(tags, str) else _items(tags)
    fields: Any = {name: _text(keys.get(name)) for name in Frontmatter.__annotations__}
    known = Frontmatter(**fields | {"tags": [*filter(None, map(_text, tags[:100]))]})
    verifiers = [v.get("by") if isinstance(v, dict) else v for v in _items(keys.get("verified"))]
    humans = [(_text(by) or "").partition(":")[0] == HUMAN for by in verifiers]
    title = known.title or _heading(tokens) or paths.name_of(path)
    return Reading(title, known, any(humans), not all(humans), links, findings)
