"""One agent's tabs, and the queues and tasks that they lead to."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import orjson
from starlette.responses import RedirectResponse, Response

from perdure.actors.agents.agent import MAILBOX_KIND
from perdure.actors.agents.inbox import ListMessages, TakeMessages
from perdure.actors.agents.inspection import ListParked
from perdure.actors.agents.lifecycle import GetAgent
from perdure.actors.agents.logs import ListLogs, ReadLogPart
from perdure.actors.agents.memory import ReadEvolution, ReadMemory
from perdure.actors.agents.timers import ListTimers
from perdure.actors.queues.tasks import GetTask, ListFinishedTasks, ListTasks
from perdure.actors.search.matches import Search
from perdure.actors.search.texts import snippet_of, text_of, value_in
from perdure.actors.waits.signals import Signal
from perdure.console import conversation, timeline
from perdure.console.agent_frame import TABS, exists, inspect, of_an_agent, show_tab
from perdure.console.request import ASKED, ROWS, ConsoleRequest, Handlers
from perdure.console.templating import counted
from perdure.console.urls import url
from perdure.persist.errors import Conflict, Invalid, NotFound
from perdure.persist.values.codec import plain
from perdure.persist.values.records import NULL, Encoded

# What a tab's template is given.
Values = dict[str, Any]


async def _memory(request: ConsoleRequest, name: str) -> Values:
    entries = await request.call(ReadMemory(name, request.get("after"), ASKED))
    return {"paged": request.by_cursor([*entries.items()], lambda entry: entry[0])}


def _exchange(entry: Encoded) -> dict[str, Any] | None:
    """An entry in the shape that the model agent gives to those of its conversation."""
    match fields := orjson.loads(plain(entry)):
        case {"at": str(), "sender": str() | None, "user": str(), "agent": str() | None}:
            return dict(fields)
    return None


async def _logs(request: ConsoleRequest, name: str) -> Values:
    if (log := request.get("log")) is None:
        logs = await request.call(ListLogs(name, ASKED, request.get("after")))
        return {"log": None, "paged": request.by_cursor(logs, lambda each: each.log)}
    index = request.number("index")
    size, before = (ROWS, request.number("before")) if index is None else (1, index + 1)
    extent, entries = await request.call(ReadLogPart(name, log, size, before))
    if not extent.length or not (index is None or extent.start <= index < extent.length):
        raise NotFound(f"the agent {name!r} has no such log, or no such entry of it")
    top = extent.length if before is None else min(before, extent.length)
    rows = [(top - n, entry, _exchange(entry)) for n, entry in enumerate(reversed(entries), 1)]
    paged = request.newest_first(rows, extent.start, extent.length, size)
    return {"log": extent, "paged": paged, "is_whole": index is not None}


async def _search(request: ConsoleRequest, name: str) -> Values:
    words = request.typed("q")
    matches = await request.call(Search(name, words, ROWS))

    def with_snippets() -> list[Any]:
        return [(m, snippet_of(text_of(value_in(m.value)), words)) for m in matches]

    return {"paged": request.part_of(await asyncio.to_thread(with_snippets)), "words": words}


async def _evolution(request: ConsoleRequest, name: str) -> Values:
    data = await request.call(ReadEvolution(name))
    return {"data": None if data == NULL else data}


async def _inbox(request: ConsoleRequest, name: str) -> Values:
    messages = await request.call(ListMessages(name, request.offset, ASKED))
    return {"paged": request.by_offset(messages)}


async def _tasks(request: ConsoleRequest, name: str) -> Values:
    waiting = await request.call(ListTasks(name, request.offset, ASKED))
    finished = await request.call(ListFinishedTasks(name, ROWS, request.number("before")))
    return {
        "paged": request.by_offset(waiting),
        "finished": request.up_to(finished.rows, finished.after, "before"),
    }


async def _waits(request: ConsoleRequest, name: str) -> Values:
    parked = await request.call(ListParked(name, ASKED, request.get("after")))
    return {"paged": request.by_cursor(parked, lambda each: each.wait and each.wait.id)}


async def _timers(request: ConsoleRequest, name: str) -> Values:
    return {"paged": request.by_offset(await request.call(ListTimers(name, request.offset, ASKED)))}


_TABS: dict[str, Callable[[ConsoleRequest, str], Awaitable[Values]]] = {
    "timeline": timeline.tab,
    "memory": _memory,
    "logs": _logs,
    "search": _search,
    "evolution": _evolution,
    "inbox": _inbox,
    "tasks": _tasks,
    "waits": _waits,
    "timers": _timers,
}


async def agent(request: ConsoleRequest) -> Response:
    now = await inspect(request)
    tab = request.get("tab") or ("timeline" if now.latest else "memory")
    if tab not in (*TABS, "search"):
        raise NotFound(f"an agent has no tab {tab!r:.40}")
    if tab == "conversation":
        return show_tab(request, now, tab, **await conversation.tab(request, now))
    values = {} if request.is_refresh else await _TABS[tab](request, now.info.name)
    return show_tab(request, now, tab, **values)


async def signal(request: ConsoleRequest) -> Response:
    request.require("signal")
    name, signal = request["name"], request.field("signal")
    if not signal.strip():
        raise Invalid("a signal needs a name")
    value = request.value() if request.field("content") else NULL
    await request.call(Signal(name, signal, value, idempotency_key=request.once))
    notice = f"Sent the signal {signal}. If no turn waits for it, it is kept until one does."
    return request.done(notice, url("/agent", name=name, tab="waits"))


def _inbox_url(request: ConsoleRequest) -> str:
    return url("/agent", name=request["name"], tab="inbox")


async def ask_to_clear(request: ConsoleRequest) -> Response:
    count = counted(request.required_number("count"), "message")
    question, effect = f"Discard {count} of {request['name']}?", "They cannot be read again."
    return request.confirm("take_messages", question, effect, "Discard", _inbox_url(request))


async def clear(request: ConsoleRequest) -> Response:
    request.require("take_messages")
    name, count = request["name"], request.required_number("count")
    # In an inbox that a behavior takes from, the oldest may be others than were shown.
    if (await request.call(GetAgent(name))).kind != MAILBOX_KIND:
        raise Conflict("only a mailbox can be cleared")
    taken = await request.call(TakeMessages(name, count, request.once))
    return request.done(f"Discarded {counted(len(taken), 'message')}.", _inbox_url(request))


async def queue(request: ConsoleRequest) -> Response:
    """A shared queue has tasks, and no agent of its name."""
    if await exists(request, name := request["name"]):
        return RedirectResponse(url("/agent", name=name, tab="tasks"), 303)
    return request.show("queue", name=name, **await _tasks(request, name))


async def task(request: ConsoleRequest) -> Response:
    return request.show("task", task=await request.call(GetTask(request["id"])))


HANDLERS: Handlers = {("GET", "/task"): task} | of_an_agent(
    {
        ("GET", "/agent"): agent,
        ("POST", "/agent/signal"): signal,
        ("GET", "/agent/clear"): ask_to_clear,
        ("POST", "/agent/clear"): clear,
        ("GET", "/queue"): queue,
    }
)
