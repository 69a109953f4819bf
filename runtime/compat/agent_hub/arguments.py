"""The arguments of the `pages` tools. Each class's docstring is its tool's description."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from perdure.actors.pages.browsing import HISTORY_ROWS
from perdure.actors.pages.paths import ROOT
from perdure.actors.pages.search import HITS
from perdure.http.openapi import request_schema

Store = Literal["session", "project"]

_DESCRIPTIONS = {
    "project_id": "The project, if not the default one",
    "session": "The calling agent's name. With a token it is the token's, whatever this says",
    "store": "project: the pages that all agents share. session: your own memory, with no versions",
    "path": "Begins with /fs/, as in /fs/notes/plan.md",
    "content": "UTF-8 Markdown, 1 MiB at most",
    "version": "A version from the page's history, as sha256:<hex>",
    "if_version": "The version that you read, or absent for a new page. Otherwise it is a conflict",
    "idempotency_key": "A repeat with the same key gets the first reply and changes nothing",
    "after": "The last path of a truncated listing, to go on from there",
    "before": "The next_before of a truncated history, to go on from there",
    "limit": "How many to give at most",
    "from_path": "The entry in your session store",
    "to_path": "The page to write, beginning with /fs/",
    "query": "Words that must all occur. Put a phrase in double quotes",
    "scope": "One project, or all that you can reach",
    "mode": "Only lexical is offered",
    "session_id": "Not offered: session stores are not searched",
}


@dataclass(kw_only=True)
class Common:
    project_id: str | None = None
    session: str | None = None


@dataclass(kw_only=True)
class _Write(Common):
    if_version: str | None = None
    idempotency_key: str | None = None


@dataclass(kw_only=True)
class Get(Common):
    """Read an entry of your session store or, with store "project", a page or an old version."""

    path: str
    store: Store = "session"
    version: str | None = None


@dataclass(kw_only=True)
class Put(_Write):
    """Write a page, whose earlier versions are kept, or an entry of your session store."""

    path: str
    content: str
    store: Store


@dataclass(kw_only=True)
class List(Common):
    """List one directory of your session store or, with store "project", of the pages."""

    path: str = ROOT
    store: Store = "session"
    after: str | None = None


@dataclass(kw_only=True)
class Delete(_Write):
    """Delete a page, which brain_revert can restore, or an entry of your session store."""

    path: str
    store: Store


@dataclass(kw_only=True)
class History(Common):
    """List the writes to a page, newest first. The session store has no history."""

    path: str
    store: Store = "project"
    before: int | None = None
    limit: int = HISTORY_ROWS


@dataclass(kw_only=True)
class Revert(_Write):
    """Write one of a page's earlier versions again. This also restores a deleted page."""

    path: str
    version: str
    store: Store = "project"


@dataclass(kw_only=True)
class Promote(_Write):
    """Copy a session entry to a page. type, title, description and tags go in its frontmatter."""

    from_path: str
    to_path: str
    type: str | None = None
    title: str | None = None
    description: str | None = None
    tags: Sequence[str] = ()


@dataclass(kw_only=True)
class Search(Common):
    """Find pages by keywords, best first. Only pages are searched, so type can only be "kb"."""

    query: str
    scope: Literal["project", "global"] = "project"
    type: str | None = None
    session_id: str | None = None
    mode: Literal["lexical", "semantic"] = "lexical"
    limit: int = HITS


def input_schema(arguments: type[Common]) -> dict[str, Any]:
    schema = request_schema(arguments)
    for name, field in schema["properties"].items():
        if name in _DESCRIPTIONS:
            field["description"] = _DESCRIPTIONS[name]
    return schema
