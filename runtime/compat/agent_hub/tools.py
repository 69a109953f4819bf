"""The `pages` tools: agent-hub's, as translations onto the operations. None of them can purge."""

import inspect
import json
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from perdure.actors.core.operation import Role
from perdure.actors.pages import browsing, search, writing
from perdure.actors.pages.index import Hit
from perdure.actors.pages.project import version_of
from perdure.compat.agent_hub import arguments as arguments
from perdure.compat.agent_hub import replies as shapes
from perdure.compat.agent_hub.problems import code_of, details_of
from perdure.compat.agent_hub.replies import Shape, pick
from perdure.compat.agent_hub.resources import PAGES
from perdure.compat.agent_hub.session_store import SessionStore, session_path
from perdure.http.exchange import shaped
from perdure.links.link import Link
from perdure.mcp.tools import Connection, Reply, Tool, ToolSet
from perdure.persist.errors import Error, Invalid, StoreUnavailable

A = TypeVar("A", bound=arguments.Common)


@dataclass(frozen=True)
class _Scope:
    """Who is calling, and about which project."""

    link: Link
    agent: str
    project: str

    @property
    def session(self) -> SessionStore:
        return SessionStore(self.link, self.agent)

    def writer(self, given: object) -> dict[str, Any]:
        return {"actor": self.agent} | pick(given, "if_version", "idempotency_key")


def _scope(connection: Connection, given: arguments.Common) -> _Scope:
    caller, defaults = connection.caller(), connection.settings
    token_name, projects = (caller.name, caller.projects or ()) if caller else (None, ())
    project = projects[0] if len(projects) == 1 else defaults.mcp_project
    agent = token_name or given.session or defaults.mcp_agent
    return _Scope(connection.link, agent, given.project_id or project)


def _page(path: str) -> str:
    if not path.startswith("/"):
        raise Invalid(f"the path {path!r:.80} must begin with /fs/")
    return shapes.full_path(path)


def _entry(path: str) -> str:
    return session_path(path) if path.startswith("/") else _page(path)


def _no_versions(what: str) -> Invalid:
    return Invalid(f'the session store keeps no versions, so {what} needs store "project"')


def _facts(path: str, content: str) -> Shape:
    encoded = content.encode()
    return {"path": path, "version": version_of(encoded), "size_bytes": len(encoded)}


async def _get(scope: _Scope, given: arguments.Get) -> Shape:
    if given.store == "project":
        page = await scope.link.call(browsing.Get(scope.project, _page(given.path), given.version))
        return shapes.page(page, by_version=bool(given.version))
    if given.version:
        raise _no_versions("version")
    content = await scope.session.read(path := _entry(given.path))
    return _facts(path, content) | {"content": content}


async def _put(scope: _Scope, given: arguments.Put) -> Shape:
    if given.store == "project":
        put = writing.Put(scope.project, _page(given.path), given.content, **scope.writer(given))
        return shapes.written(await scope.link.call(put))
    if given.if_version is not None:
        raise _no_versions("if_version")
    await scope.session.write(path := _entry(given.path), given.content, given.idempotency_key)
    return {"ok": True, **_facts(path, given.content), "lint": [], "warnings": []}


async def _list(scope: _Scope, given: arguments.List) -> Shape:
    if given.store == "project":
        found = await scope.link.call(browsing.List(scope.project, _page(given.path), given.after))
    else:
        found = await scope.session.list(_entry(given.path), given.after)
    entries = [pick(child, "path", "type", "size_bytes") for child in found.entries]
    return {"entries": entries, "truncated": found.truncated}


async def _delete(scope: _Scope, given: arguments.Delete) -> Shape:
    if given.store == "project":
        path = _page(given.path)
        await scope.link.call(writing.Delete(scope.project, path, **scope.writer(given)))
    elif given.if_version is not None:
        raise _no_versions("if_version")
    else:
        await scope.session.delete(path := _entry(given.path), given.idempotency_key)
    return {"ok": True, "path": path}


async def _history(scope: _Scope, given: arguments.History) -> Shape:
    if given.store != "project":
        raise _no_versions("brain_history")
    read = browsing.GetHistory(scope.project, _page(given.path), given.before, given.limit)
    return shapes.history(read.path, await scope.link.call(read))


async def _revert(scope: _Scope, given: arguments.Revert) -> Shape:
    if given.store != "project":
        raise _no_versions("brain_revert")
    revert = writing.Revert(scope.project, _page(given.path), given.version, **scope.writer(given))
    done = await scope.link.call(revert)
    return shapes.written(done) | {"changed": done.changed}


async def _promote(scope: _Scope, given: arguments.Promote) -> Shape:
    source = _entry(given.from_path)
    promote = writing.Promote(
        scope.project,
        _page(given.to_path),
        await scope.session.read(source),
        scope.session.citation(source),
        **pick(given, "type", "title", "description", "tags"),
        **scope.writer(given),
    )
    return shapes.promoted(await scope.link.call(promote))


async def _search(scope: _Scope, given: arguments.Search) -> Shape:
    if given.session_id or given.type not in (None, "kb"):
        raise Invalid('only pages are searched; leave out session_id, and any type but "kb"')
    projects, began = [scope.project] if given.scope == "project" else None, time.monotonic()
    asked = search.Search(given.query, projects, given.limit, given.mode == "lexical")
    found = await scope.link.call(asked)
    hits = [*map(_hit, found.hits)]
    return {
        "count": len(hits),
        "truncated": found.truncated,
        "took_ms": round((time.monotonic() - began) * 1000),
        "groups": [{"kind": "kb", "count": len(hits), "hits": hits}] if hits else [],
    }


def _hit(hit: Hit) -> Shape:
    return {
        "doc_id": f"kb:{hit.project}:{hit.path}",
        "project_id": hit.project,
        "kind": "kb",
        "ref_id": hit.path,
        "title": hit.title,
        "snippet": hit.snippet,
        "updated_at": shapes.moment(hit.updated_at),
    }


def _reply(shown: Shape, *, is_error: bool = False) -> Reply:
    return Reply([json.dumps(shown, ensure_ascii=False)], is_error, shown)


def _refusal(error: Error) -> Reply:
    shown = {
        "code": code_of(error),
        # It may quote a caller's text that is not valid Unicode.
        "message": str(error).encode(errors="backslashreplace").decode(),
        "retryable": isinstance(error, StoreUnavailable),
        "details": details_of(error),
    }
    return _reply(shown, is_error=True)


def _tool(
    name: str, role: Role, takes: type[A], answer: Callable[[_Scope, A], Awaitable[Shape]]
) -> Tool:
    async def run(connection: Connection, sent: Mapping[str, Any]) -> Reply:
        # Models often send null for what they mean to leave out.
        given = shaped({key: value for key, value in sent.items() if value is not None}, takes)
        shown = await answer(_scope(connection, given), given)
        return _reply(shown | (pick(given, "store") if "store" in vars(given) else {}))

    description = inspect.getdoc(takes) or ""
    return Tool(name, description, arguments.input_schema(takes), role, run, _refusal)


TOOLS = ToolSet(
    "pages",
    [
        _tool("brain_get", "read-only", arguments.Get, _get),
        _tool("brain_put", "member", arguments.Put, _put),
        _tool("brain_list", "read-only", arguments.List, _list),
        _tool("brain_delete", "member", arguments.Delete, _delete),
        _tool("brain_history", "read-only", arguments.History, _history),
        _tool("brain_revert", "member", arguments.Revert, _revert),
        _tool("brain_promote", "member", arguments.Promote, _promote),
        _tool("search", "read-only", arguments.Search, _search),
    ],
    tree=PAGES,
)
