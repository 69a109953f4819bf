"""A page's Markdown as HTML in which nothing runs and nothing is fetched."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from perdure.actors.pages import markdown
from perdure.actors.pages.links import Places
from perdure.actors.pages.reading import links_in
from perdure.console.urls import url

if TYPE_CHECKING:
    from markdown_it.token import Token

# One long link, referred to many times, makes a small page huge.
HTML_CHARS_MAX = 8 * 1024 * 1024

# By a link's form: the path that it leads to, and whether anything is there.
Targets = Mapping[str, tuple[str, bool]]


def _anchor(heading: str) -> str:
    """The prefix keeps a page from naming one of the console's own elements."""
    return "page-" + re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-"))


def _aim(token: "Token", project: str, path: str, targets: Targets) -> None:
    href = str(token.attrs["href"])
    if markdown.OUTSIDE.match(href):
        token.attrs["rel"] = "noreferrer nofollow"
        return
    fragment = href.partition("#")[2]
    address = fragment and "#" + quote(_anchor(unquote(fragment)))
    if link := markdown.link_in(path, token):
        target, exists = targets.get(link[0]) or (Places().resolve(path, link[0]).path, True)
        address = url("/page", project=project, path=target) + address
        if not exists:
            token.attrs |= {"class": "missing", "title": "There is no such page"}
    token.attrs["href"] = address or "#"


def _tame_inline(tokens: Sequence["Token"], project: str, path: str, targets: Targets) -> None:
    for token in tokens:
        if token.type == "image":
            source = token.attrs["src"]
            token.type, token.content = "text", f"![{token.content}]({source})"
        elif token.type == "link_open":
            _aim(token, project, path, targets)


def link_forms(path: str, body: str) -> list[str]:
    return [link for link, _ in links_in(path, markdown.parse(body, links_only=True))]


def to_html(project: str, path: str, body: str, targets: Targets | None = None) -> str | None:
    tokens, anchors = markdown.parse(body), Counter[str]()
    for index, token in enumerate(tokens):
        _tame_inline(token.children or (), project, path, targets or {})
        if token.type == "heading_open":
            anchor = _anchor(tokens[index + 1].content)
            token.attrs["id"] = f"{anchor}-{anchors[anchor]}" if anchors[anchor] else anchor
            anchors[anchor] += 1
        # A column's alignment comes as a style, which the content security policy forbids.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).removeprefix("text-align:")
    html = markdown.render(tokens)
    return html if len(html) <= HTML_CHARS_MAX else None
