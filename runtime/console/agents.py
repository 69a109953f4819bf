"""The agents, and what each one holds."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

import orjson
from starlette.responses import RedirectResponse, Response

from perdure.actors.agents.inbox import ListMessages, Send
from perdure.actors.agents.lifecycle import GetAgent, ListAgents
from perdure.actors.agents.logs import ReadLog
from perdure.actors.agents.memory import ReadMemory, Recall
from perdure.actors.agents.timers import ListTimers
from perdure.actors.core.records import AgentInfo
from perdure.actors.pages.paths import suggest
from perdure.actors.pages.records import ABSENT
from perdure.actors.pages.surveys import ListProjects
from perdure.actors.pages.writing import Promote
from perdure.actors.queues.tasks import ListTasks
from perdure.console.request import ASKED, ROWS, ConsoleRequest, Handlers, Paged
from perdure.console.templating import text_of
from perdure.console.urls import url
from perdure.console.wiki import project_typed
from perdure.http.exchange import parse_json
from perdure.links.wire import STATUS_OF
from perdure.persist.errors import Conflict, Error, Invalid, NotFound
from perdure.persist.values import codec
from perdure.persist.values.records import Encoded


async def _info(request: ConsoleRequest, name: str) -> AgentInfo[Encoded] | None:
    try:
        return await request.call(GetAgent(name))
    except NotFound:
        return None


async def agents(request: ConsoleRequest) -> Response:
    profiles = await request.call(ListAgents(request.get("after"), ASKED))
    paged = request.by_cursor(profiles, lambda profile: profile.name)
    infos = await asyncio.gather(*(_info(request, profile.name) for profile in paged.rows))
    return request.show("agents", paged=paged, agents=[info for info in infos if info])


async def find(request: ConsoleRequest) -> Response:
    """Opens the agent of that name, or else the list where that name would be."""
    name = request["name"]
    found = await _info(request, name)
    return RedirectResponse(url("/agent", name=name) if found else url("/agents", after=name), 303)


async def _memory(request: ConsoleRequest, name: str) -> Paged[Any]:
    entries = await request.call(ReadMemory(name, request.get("after"), ASKED))
    return request.by_cursor([*entries.items()], lambda entry: entry[0])


def _exchange(entry: Encoded) -> tuple[dict[str, Any] | None, Encoded]:
    """Any behavior may have a log of this name, with entries of another shape."""
    match fields := orjson.loads(codec.plain(entry)):
        case {"at": str(), "sender": str() | None, "user": str(), "agent": str() | None}:
            return fields, entry
    return None, entry


async def _conversation(request: ConsoleRequest, name: str) -> Paged[Any]:
    entries = await request.call(ReadLog(name, "conversation", last=ASKED, skip=request.offset))
    return request.by_offset([_exchange(entry) for entry in reversed(entries)])


async def _inbox(request: ConsoleRequest, name: str) -> Paged[Any]:
    return request.by_offset(await request.call(ListMessages(name, request.offset, ASKED)))


async def _tasks(request: ConsoleRequest, name: str) -> Paged[Any]:
    return request.by_offset(await request.call(ListTasks(name, request.offset, ASKED)))


async def _timers(request: ConsoleRequest, name: str) -> Paged[Any]:
    return request.by_offset(await request.call(ListTimers(name, request.offset, ASKED)))


_TABS: dict[str, Callable[[ConsoleRequest, str], Awaitable[Paged[Any]]]] = {
    "memory": _memory,
    "conversation": _conversation,
    "inbox": _inbox,
    "tasks": _tasks,
    "timers": _timers,
}


async def agent(request: ConsoleRequest) -> Response:
    name, tab = request["name"], request.get("tab") or "memory"
    if tab not in _TABS:
        raise NotFound(f"an agent has no tab {tab!r:.40}")
    info, paged = await request.call(GetAgent(name)), await _TABS[tab](request, name)
    return request.show("agent", agent=info, tabs=_TABS, tab=tab, paged=paged)


async def queue(request: ConsoleRequest) -> Response:
    """A shared queue has tasks, and no agent of its name."""
    name = request["name"]
    if await _info(request, name):
        return RedirectResponse(url("/agent", name=name, tab="tasks"), 303)
    return request.show("queue", name=name, paged=await _tasks(request, name))


async def send(request: ConsoleRequest) -> Response:
    name, text = request["name"], request.field("content").replace("\r\n", "\n")
    if not text.strip():
        raise Invalid("a blank message cannot be sent")
    body = codec.from_json(parse_json(text)) if "json" in request.form else codec.encode(text)
    sender, key = request.session.caller.name, request.form.get("once")
    message_id = await request.call(Send(name, body, sender, idempotency_key=key))
    return request.done(f"Sent as {message_id}.", url("/agent", name=name, tab="inbox"))


async def _recall(request: ConsoleRequest) -> Encoded:
    name, key = request["name"], request["key"]
    if not (found := await request.call(Recall(name, key))):
        raise NotFound(f"the agent {name!r} remembers nothing under {key!r}")
    return found[key]


def _as_page(value: Encoded) -> str:
    text = text_of(value)
    return text if value.startswith(b'"') else f"```json\n{text}\n```\n"


async def entry(request: ConsoleRequest, problem: Error | None = None) -> Response:
    value = await _recall(request)
    return request.show(
        "entry",
        STATUS_OF.get(type(problem), 500) if problem else 200,
        name=request["name"],
        key=request["key"],
        text=text_of(value),
        # What is saved is what was shown. As JSON, a browser leaves its line ends alone.
        shown=json.dumps(_as_page(value), ensure_ascii=False),
        path=suggest(request["key"]),
        projects=(await request.call(ListProjects()))[:ROWS],
        form=request.form,
        problem=problem,
    )


async def _promote(request: ConsoleRequest) -> Response:
    project, key, shown = await project_typed(request), request["key"], request.form.get("shown")
    content = parse_json(shown) if shown else _as_page(await _recall(request))
    # What came through the session store has its path as its key.
    place = key if key.startswith(("/fs/", "/kv/")) else f"/kv/{key}"
    promotion = Promote(
        project,
        request.field("path").strip(),
        content,
        source=f"agent:{quote(request['name'], safe='')}{place}",
        type=request.form.get("type"),
        title=request.form.get("title"),
        if_version=ABSENT,
    )
    try:
        written = await request.call(promotion)
    except Conflict:
        raise Conflict("there is a page at that path already. Choose another path") from None
    return request.done("Saved to the wiki.", url("/page", project=project, path=written.path))


async def promote(request: ConsoleRequest) -> Response:
    request.require("page_promote")
    try:
        return await _promote(request)
    except Error as error:
        return await entry(request, error)


HANDLERS: Handlers = {
    ("GET", "/agents"): agents,
    ("GET", "/agents/find"): find,
    ("GET", "/agent"): agent,
    ("POST", "/agent/send"): send,
    ("GET", "/agent/entry"): entry,
    ("POST", "/agent/entry"): promote,
    ("GET", "/queue"): queue,
}
