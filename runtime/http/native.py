"""One route for each declared operation: under `/api/v1`, or else `/api/internal`."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Any, get_type_hints

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from perdure.actors.core.operation import Operation
from perdure.http.access import CallersLink
from perdure.http.exchange import digest, idempotency_key, parse_json, read_json, reply, shaped
from perdure.http.guard import require
from perdure.http.waiting import call_while_connected, may_wait
from perdure.links.catalog import INTERNAL, OPERATIONS
from perdure.links.link import Link
from perdure.links.wire import API, INTERNAL_API, MARKS_HEADER
from perdure.persist.errors import Invalid, NotFound
from perdure.persist.values import codec


def native_routes(link: Link, stopping: asyncio.Event, *, durable: bool) -> list[Route]:
    async def perform(served: Mapping[str, type[Operation[Any]]], request: Request) -> Response:
        name = request.path_params["operation"]
        if (declared := served.get(name)) is None:
            raise NotFound(f"there is no operation {name!r}; {API}/openapi.json lists them")
        theirs = CallersLink(link, require(request, declared.spec.role, name))
        op = await digest(request, shaped, await _arguments(request, declared), declared)
        if may_wait(op):
            result = await call_while_connected(theirs, op, request, stopping)
        else:
            result = await theirs.call(op)
        result = result if MARKS_HEADER in request.headers else codec.dump_plain(result)
        return reply({"result": result} | ({"durable": durable} if declared.spec.writes else {}))

    async def describe(request: Request) -> Response:
        # Imported here, since it needs pydantic, which is slow to load.
        from perdure.http.openapi import document

        require(request, "read-only")
        return reply(document())

    return [
        Route(API + "/openapi.json", describe),
        Route(API + "/{operation}", partial(perform, OPERATIONS), methods=["GET", "POST"]),
        Route(INTERNAL_API + "/{operation}", partial(perform, INTERNAL), methods=["POST"]),
    ]


async def _arguments(request: Request, declared: type[Operation[Any]]) -> Any:
    if request.method != "POST":
        if declared.spec.role != "read-only":
            raise HTTPException(405, f"{declared.spec.name} needs POST", {"Allow": "POST"})
        typed = _fields_that_are_not_text(declared)
        return {k: _parsed(k, v) if k in typed else v for k, v in request.query_params.items()}
    arguments, key = await read_json(request), idempotency_key(request)
    if key and isinstance(arguments, dict) and "idempotency_key" in declared.__annotations__:
        if arguments.get("idempotency_key") not in (None, key):
            raise Invalid("the Idempotency-Key header and idempotency_key differ")
        arguments["idempotency_key"] = key
    return arguments


def _parsed(name: str, text: str) -> Any:
    try:
        return parse_json(text)
    except Invalid:
        raise Invalid(
            f"{name} in the query must be a number or other JSON, not {text!r:.60}"
        ) from None


def _fields_that_are_not_text(declared: type) -> set[str]:
    hints = get_type_hints(declared)
    return {name for name, hint in hints.items() if hint not in (str, str | None)}
