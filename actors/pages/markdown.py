"""The one parser of pages, from which come their links, their HTML and their snippets.

It reads CommonMark with tables, strikethrough and `[[wikilinks]]`. Raw HTML stays text, and so
does all that is in an HTML comment.
"""

from __future__ import annotations

import functools
import math
import re
import time
from typing import TYPE_CHECKING

from perdure.actors.pages.links import link_of, place_in

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_core import StateCore
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

OUTSIDE = re.compile(r"https?://|mailto:", re.IGNORECASE)

_WIKILINK = re.compile(r"(!?)\[\[([^\[\]|\n]++)(?:\|([^\[\]\n]*+))?\]\]")
_ATTACHMENT = re.compile(
    r"\.(?:avif|bmp|gif|jpe?g|png|svg|webp|flac|m4a|mp3|ogg|wav|mkv|mov|mp4|webm|pdf)\Z", re.I
)


class Overdue(Exception):
    """The parser has used up its time."""


def parse(body: str, *, seconds: float = math.inf, links_only: bool = False) -> list[Token]:
    """With `links_only`, text that can hold no link is left unparsed, which saves half the time."""
    parser = _parser()
    return parser.parse(body, {"deadline": time.monotonic() + seconds, "links_only": links_only})


def render(tokens: list[Token]) -> str:
    html: str = _parser().renderer.render(tokens, _parser().options, {})
    return html


def link_in(path: str, token: Token) -> tuple[str, bool] | None:
    """Like `link_of`, if the token opens a link to a page."""
    if token.type != "link_open":
        return None
    is_wikilink = "name" in token.meta
    place = token.meta["name"] if is_wikilink else place_in(str(token.attrs["href"]))
    return link_of(path, place, is_wikilink=is_wikilink) if place else None


def plain_text(source: str) -> str:
    """The words that a reader sees, on one line."""
    blocks = (
        "".join(" " if t.type.endswith("break") else t.content for t in block.children or [block])
        for block in parse(source)
    )
    return re.sub(r"[ \t\r\n]+", " ", " ".join(blocks)).strip(" ")


def _mind_deadline(state: StateBlock | StateInline, *_: object) -> bool:
    if time.monotonic() > state.env.get("deadline", math.inf):
        raise Overdue
    return False


def _wikilink(state: StateInline, silent: bool) -> bool:
    """Within the label of another link, which is scanned `silent`, brackets are only brackets."""
    found = _WIKILINK.match(state.src, state.pos, state.posMax)
    if silent or state.linkLevel or not found or "://" in found[2]:
        return False
    written = found[2].removesuffix("\\").strip()
    name, _, heading = (part.strip() for part in written.partition("#"))
    if not (name or heading):
        return False
    if _ATTACHMENT.search(name):
        state.pending += found[0]
    else:
        opening = state.push("link_open", "a", 1)
        opening.attrs["href"], opening.meta["name"] = "#" + heading.rpartition("#")[2], name
        state.push("text", "", 0).content = (found[3] or "").strip() or written
        state.push("link_close", "a", -1)
    state.pos = found.end()
    return True


def _comment(state: StateInline, silent: bool) -> bool:
    if not state.src.startswith("<!--", state.pos):
        return False
    if (end := state.src.find("-->", state.pos + 2, state.posMax)) < 0:
        return False
    if not silent:
        state.pending += state.src[state.pos : end + 3]
    state.pos = end + 3
    return True


def _long_comment(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A comment that begins a line makes one paragraph, whatever its later lines look like."""
    begins = state.bMarks[start] + state.tShift[start]
    if state.is_code_block(start) or not state.src.startswith("<!--", begins):
        return False
    closes = state.src.find("-->", begins, state.eMarks[end - 1])
    if closes < state.eMarks[start]:
        return False
    if not silent:
        state.line = 1 + next(n for n in range(start, end) if state.eMarks[n] > closes)
        state.push("paragraph_open", "p", 1)
        text = state.push("inline", "", 0)
        text.content = state.getLines(start, state.line, state.blkIndent, False).strip()
        text.children = []
        state.push("paragraph_close", "p", -1)
    return True


def _skip_linkless(state: StateCore) -> None:
    if state.env.get("links_only"):
        for before, token in zip(state.tokens, state.tokens[1:], strict=False):
            if "[" not in token.content and before.type != "heading_open":
                token.content = ""


@functools.cache
def _parser() -> MarkdownIt:
    # Imported here, since most programs have no pages.
    from markdown_it import MarkdownIt

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            # `[//]: # (…)` and `[//]: <> (…)` are how Markdown is given a comment.
            return bool(OUTSIDE.match(url) or place_in(url)) or url[:1] in ("", "#")

    parser = Parser("commonmark", {"html": False}).enable(["table", "strikethrough"])
    interrupted = ["paragraph", "reference", "blockquote", "list"]
    parser.block.ruler.before("table", "deadline", _mind_deadline, {"alt": interrupted})
    parser.block.ruler.before("table", "comment", _long_comment, {"alt": interrupted[:3]})
    parser.inline.ruler.before("text", "deadline", _mind_deadline)
    parser.inline.ruler.after("image", "wikilink", _wikilink)
    parser.inline.ruler.after("image", "comment", _comment)
    parser.core.ruler.before("inline", "skip_linkless", _skip_linkless)
    # Its tables of rules are built at first use, which two threads must not share.
    parser.parse("text")
    return parser
