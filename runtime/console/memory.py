"""One key of an agent's memory: its value, who wrote it, and saving it to the wiki."""

import json
from urllib.parse import quote

from starlette.responses import Response

from perdure.actors.agents.memory import Recall
from perdure.actors.history.reading import ReadHistory
from perdure.actors.pages.paths import suggest
from perdure.actors.pages.records import ABSENT
from perdure.actors.pages.surveys import ListProjects
from perdure.actors.pages.writing import Promote
from perdure.console.agent_frame import of_an_agent
from perdure.console.request import ASKED, ROWS, ConsoleRequest, Handlers
from perdure.console.urls import url
from perdure.console.values import text_of
from perdure.console.wiki import project_typed
from perdure.http.exchange import parse_json
from perdure.links.wire import STATUS_OF
from perdure.persist.errors import Conflict, Error, NotFound
from perdure.persist.values.records import Encoded


async def _recall(request: ConsoleRequest) -> Encoded:
    name, key = request["name"], request["key"]
    if not (found := await request.call(Recall(name, key))):
        raise NotFound(f"the agent {name!r} remembers nothing under {key!r}")
    return found[key]


def _as_page(value: Encoded) -> str:
    text = text_of(value)
    return text if value.startswith(b'"') else f"```json\n{text}\n```\n"


async def entry(request: ConsoleRequest, problem: Error | None = None) -> Response:
    name, key = request["name"], request["key"]
    writes = await request.call(ReadHistory(name, ASKED, request.number("before"), key))
    # A key that was forgotten still has its history.
    value = (await request.call(Recall(name, key))).get(key) if writes else await _recall(request)
    return request.show(
        "entry",
        STATUS_OF.get(type(problem), 500) if problem else 200,
        name=name,
        key=key,
        value=value,
        paged=request.by_cursor(writes[::-1], lambda write: write.seq, "before"),
        # What is saved is what was shown. As JSON, a browser leaves its line ends alone.
        shown=value and json.dumps(_as_page(value), ensure_ascii=False),
        path=suggest(key),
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


HANDLERS: Handlers = of_an_agent(
    {("GET", "/agent/entry"): entry, ("POST", "/agent/entry"): promote}
)
