"""The agents, and what each one holds."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

import orjson
from starlette.responses import RedirectResponse, Response

from perdure.actors.agents.inbox import ListMessages, Send
from perdure.actors.agents.lifecycle import GetAgent, ListAgents
from perdure.actors.agents.memory import ReadLog, ReadMemory, Recall
from perdure.actors.agents.timers import ListTimers
from perdure.actors.core.records import AgentInfo
from perdure.actors.pages.records import ABSENT
from perdure.actors.pages.surveys import ListProjects
from perdure.actors.pages.writing import Promote
from perdure.actors.queues.tasks import ListTasks
from perdure.console.request import ASKED, ROWS, Handlers, Paged, Visit
from perdure.console.templating import text_of
from perdure.console.urls import url
from perdure.http.exchange import parse_json
from perdure.persist.errors import Conflict, Invalid, NotFound
from perdure.persist.values import codec
from perdure.persist.values.records import Encoded


async def _info(visit: Visit, name: str) -> AgentInfo[Encoded] | None:
    try:
        return await visit.call(GetAgent(name))
    except NotFound:
        return None


async def agents(visit: Visit) -> Response:
    profiles = await visit.call(ListAgents(visit.get("after"), ASKED))
    paged = visit.by_cursor(profiles, lambda profile: profile.name)
    infos = await asyncio.gather(*(_info(visit, profile.name) for profile in paged.rows))
    return visit.show("agents", paged=paged, agents=[info for info in infos if info])


async def find(visit: Visit) -> Response:
    """Opens the agent of that name, or else the list where that name would be."""
    name = visit["name"]
    found = await _info(visit, name)
    return RedirectResponse(url("/agent", name=name) if found else url("/agents", after=name), 303)


async def _memory(visit: Visit, name: str) -> Paged[Any]:
    entries = await visit.call(ReadMemory(name, visit.get("after"), ASKED))
    return visit.by_cursor([*entries.items()], lambda entry: entry[0])


def _exchange(entry: Encoded) -> tuple[dict[str, Any] | None, Encoded]:
    """Any behavior may have a log of this name, with entries of another shape."""
    match fields := orjson.loads(entry):
        case {"at": str(), "sender": str() | None, "user": str(), "agent": str() | None}:
            return fields, entry
    return None, entry


async def _conversation(visit: Visit, name: str) -> Paged[Any]:
    entries = await visit.call(ReadLog(name, "conversation", last=ASKED, skip=visit.offset))
    return visit.by_offset([_exchange(entry) for entry in reversed(entries)])


async def _inbox(visit: Visit, name: str) -> Paged[Any]:
    return visit.by_offset(await visit.call(ListMessages(name, visit.offset, ASKED)))


async def _tasks(visit: Visit, name: str) -> Paged[Any]:
    return visit.by_offset(await visit.call(ListTasks(name, visit.offset, ASKED)))


async def _timers(visit: Visit, name: str) -> Paged[Any]:
    return visit.by_offset(await visit.call(ListTimers(name, visit.offset, ASKED)))


_TABS: dict[str, Callable[[Visit, str], Awaitable[Paged[Any]]]] = {
    "memory": _memory,
    "conversation": _conversation,
    "inbox": _inbox,
    "tasks": _tasks,
    "timers": _timers,
}


async def agent(visit: Visit) -> Response:
    name, tab = visit["name"], visit.get("tab") or "memory"
    if tab not in _TABS:
        raise NotFound(f"an agent has no tab {tab!r:.40}")
    info, paged = await visit.call(GetAgent(name)), await _TABS[tab](visit, name)
    return visit.show("agent", agent=info, tabs=_TABS, tab=tab, paged=paged)


async def queue(visit: Visit) -> Response:
    """A shared queue has tasks, and no agent of its name."""
    name = visit["name"]
    if await _info(visit, name):
        return RedirectResponse(url("/agent", name=name, tab="tasks"), 303)
    return visit.show("queue", name=name, paged=await _tasks(visit, name))


async def send(visit: Visit) -> Response:
    name, text = visit["name"], visit.field("content").replace("\r\n", "\n")
    if not text.strip():
        raise Invalid("a blank message cannot be sent")
    body = codec.from_json(parse_json(text)) if "json" in visit.form else codec.encode(text)
    sender, key = visit.session.caller.name, visit.form.get("once")
    message_id = await visit.call(Send(name, body, sender, idempotency_key=key))
    return visit.done(f"Sent as {message_id}.", url("/agent", name=name, tab="inbox"))


async def _recall(visit: Visit) -> Encoded:
    name, key = visit["name"], visit["key"]
    if not (found := await visit.call(Recall(name, key))):
        raise NotFound(f"the agent {name!r} remembers nothing under {key!r}")
    return found[key]


async def entry(visit: Visit, problem: str | None = None) -> Response:
    return visit.show(
        "entry",
        409 if problem else 200,
        name=visit["name"],
        key=visit["key"],
        text=text_of(await _recall(visit)),
        projects=(await visit.call(ListProjects()))[:ROWS],
        form=visit.form,
        problem=problem,
    )


async def promote(visit: Visit) -> Response:
    value, project = await _recall(visit), visit.field("project")
    text, key = text_of(value), visit["key"]
    # What came through the session store has its path as its key.
    place = key if key.startswith(("/fs/", "/kv/")) else f"/kv/{key}"
    promotion = Promote(
        project,
        visit.field("path"),
        text if value.startswith(b'"') else f"```json\n{text}\n```\n",
        source=f"agent:{quote(visit['name'], safe='')}{place}",
        type=visit.form.get("type"),
        title=visit.form.get("title"),
        if_version=ABSENT,
    )
    try:
        written = await visit.call(promotion)
    except Conflict:
        return await entry(visit, "There is a page at that path already. Choose another path.")
    return visit.done("Saved to the wiki.", url("/page", project=project, path=written.path))


HANDLERS: Handlers = {
    ("GET", "/agents"): agents,
    ("GET", "/agents/find"): find,
    ("GET", "/agent"): agent,
    ("POST", "/agent/send"): send,
    ("GET", "/agent/entry"): entry,
    ("POST", "/agent/entry"): promote,
    ("GET", "/queue"): queue,
}
