"""A page's Markdown as HTML in which nothing runs and nothing is fetched."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from perdure.actors.pages.reading import link_target
from perdure.console.urls import url

if TYPE_CHECKING:
    from markdown_it.token import Token

# One long link, referred to many times, makes a small page huge.
HTML_CHARS_MAX = 8 * 1024 * 1024

_OUTSIDE = re.compile(r"https?://|mailto:", re.IGNORECASE)


def _anchor(heading: str) -> str:
    """The prefix keeps a page from naming one of the console's own elements."""
    return "page-" + re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-"))


def _address(project: str, path: str, href: str) -> str | None:
    """Where a link leads, if that is a page, a heading or a web or mail address."""
    if _OUTSIDE.match(href):
        return href
    fragment = href.partition("#")[2]
    fragment = fragment and "#" + quote(_anchor(unquote(fragment)))
    if target := link_target(path, href):
        return url("/page", project=project, path=target[0]) + fragment
    return fragment if fragment and href.startswith("#") else None


def _tame_inline(tokens: Sequence["Token"], project: str, path: str) -> None:
    for token in tokens:
        if token.type == "image":
            source = token.attrs["src"]
            token.type, token.content = "text", f"![{token.content}]({source})"
        elif token.type == "link_open":
            href = str(token.attrs["href"])
            token.attrs["href"] = _address(project, path, href) or "#"
            if _OUTSIDE.match(href):
                token.attrs["rel"] = "noreferrer nofollow"


def to_html(project: str, path: str, body: str) -> str | None:
    # Imported here, so that a server whose console nobody opens starts sooner.
    from markdown_it import MarkdownIt

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return _address(project, path, url) is not None

    parser = Parser("commonmark", {"html": False}).enable(["table", "strikethrough"])
    tokens, anchors = parser.parse(body), Counter[str]()
    for index, token in enumerate(tokens):
        _tame_inline(token.children or (), project, path)
        if token.type == "heading_open":
            anchor = _anchor(tokens[index + 1].content)
            token.attrs["id"] = f"{anchor}-{anchors[anchor]}" if anchors[anchor] else anchor
            anchors[anchor] += 1
        # A column's alignment comes as a style, which the content security policy forbids.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).removeprefix("text-align:")
    html: str = parser.renderer.render(tokens, parser.options, {})
    return html if len(html) <= HTML_CHARS_MAX else None
