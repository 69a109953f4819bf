"""What a page says about itself: its frontmatter, its title and its links.

These are patterns that take linear time, and not a Markdown parser, which takes seconds over a
large page.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from perdure.actors.pages import frontmatter, paths
from perdure.actors.pages.records import HUMAN, Finding, Frontmatter
from perdure.persist.errors import Invalid
from perdure.persist.values.codec import is_unicode

LINKS_MAX = 1000

_FIELD_CHARS_MAX = 1000
_FENCE = re.compile(r"^[ \t]*+(`{3,}+(?!.*`)|~{3,}+)(.*)", re.MULTILINE)
_CODE = re.compile(r"(?<!`)(`{1,3}+)(?!`)(?:[^`\n]++|(?!\1(?!`))`++){1,50}+\1(?!`)")
_IMAGE = re.compile(r"!\[[^\[\]]*+\]\([^()]*+\)")
_HEADING = re.compile(r"^#{1,6}[ \t]++(.+)", re.MULTILINE)
_TARGET = r"[ \t]*+(?:<([^<>\n]{1,1024}+)>|((?:[^\s()]|\([^\s()]{0,200}+\)){1,1024}+))"
_INLINE = re.compile(r"(?<!!)\[[^\[\]]*+\]\(" + _TARGET)
_DEFINED = re.compile(r"^ {0,3}\[[^\[\]\n^]++\]:" + _TARGET, re.MULTILINE)
_ELSEWHERE = re.compile(r"[a-zA-Z][\w+.-]*:|//")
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


def link_target(path: str, href: str) -> tuple[str, bool] | None:
    """The page that a link on the page `path` leads to, and whether it tried to leave the tree."""
    href = unquote(re.split("[#?]", href, maxsplit=1)[0]) if not _ELSEWHERE.match(href) else ""
    if not href:
        return None
    if href.startswith("/"):
        return paths.resolve(href.removeprefix(paths.ROOT + "/").split("/"))
    return paths.resolve([*paths.parent(path).split("/")[2:], *href.split("/")])


def _text(value: Any) -> str | None:
    usable = isinstance(value, str) and is_unicode(value)
    return (value.strip()[:_FIELD_CHARS_MAX] or None) if usable else None


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _without_fences(body: str) -> str:
    prose, start, opening = [], 0, ""
    for fence in _FENCE.finditer(body):
        if not opening:
            prose.append(body[start : fence.start()])
            opening = fence[1]
        elif fence[1].startswith(opening) and not fence[2].strip():
            start, opening = fence.end(), ""
    return "".join(prose) + ("" if opening else body[start:])


def _hrefs(prose: str) -> Iterator[str]:
    prose = _IMAGE.sub("", _CODE.sub("", prose))
    for found in itertools.chain(_INLINE.finditer(prose), _DEFINED.finditer(prose)):
        yield found[1] or found[2]


def read(path: str, content: str) -> Reading:
    text, body = frontmatter.split(content)
    keys: dict[str, Any] = {}
    findings = []

    def find(code: str, message: str) -> None:
        findings.append(Finding(code, path, message))

    try:
        keys = frontmatter.parse(text) if text else {}
    except Invalid as error:
        find("unparsed_frontmatter", str(error))
    if not (findings or _text(keys.get("type")) or paths.name_of(path) in _LISTS):
        if text is None:
            find("missing_frontmatter", "the page has no frontmatter")
        else:
            find("missing_type", "the frontmatter has no type")
    if "okf_version" in keys and path != paths.INDEX:
        find("okf_version_misplaced", f"okf_version belongs on {paths.INDEX} only")

    prose = _without_fences(body)
    links: dict[str, None] = {}
    for href in itertools.islice(dict.fromkeys(_hrefs(prose)), LINKS_MAX):
        if (target := link_target(path, href)) and target[1]:
            find("link_escapes_bundle", f"the link to {href:.100} leaves {paths.ROOT}")
        elif target and target[0] not in (path, paths.ROOT):
            # No page has a longer path, so this much is enough to report it as broken.
            links[target[0][: paths.PATH_BYTES_MAX + 1]] = None

    tags = keys.get("tags")
    tags = tags.split(",") if isinstance(tags, str) else _items(tags)
    fields: Any = {name: _text(keys.get(name)) for name in Frontmatter.__annotations__}
    known = Frontmatter(**fields | {"tags": [*filter(None, map(_text, tags[:100]))]})
    verifiers = [v.get("by") if isinstance(v, dict) else v for v in _items(keys.get("verified"))]
    humans = [(_text(by) or "").partition(":")[0] == HUMAN for by in verifiers]
    heading = _HEADING.search(prose)
    title = known.title or (heading and _text(heading[1])) or paths.name_of(path)
    return Reading(title, known, any(humans), not all(humans), [*links], findings)
