"""The console's routes, and what every request passes: its session, CSRF token and headers."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from anyio import to_thread
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from perdure.console import (
    agent,
    agents,
    approvals,
    conversation,
    cookies,
    dead_letters,
    editor,
    history,
    knowledge,
    memory,
    overview,
    timeline,
    traces,
    wiki,
)
from perdure.console.monitor import Monitor
from perdure.console.request import ConsoleRequest, Handlers
from perdure.console.sessions import Session, Sessions, is_same, new_secret
from perdure.console.templating import render
from perdure.console.urls import relative_to, url
from perdure.http.access import APPROVERS_ONLY
from perdure.http.guard import CONSOLE, Policy
from perdure.http.streams import StreamReader
from perdure.links.link import Running
from perdure.links.wire import STATUS_OF
from perdure.persist.errors import Error, Invalid, NotAllowed, NotFound, TooLarge

# A browser sends a line end as six bytes, and a page may have a million of them.
FORM_BYTES_MAX = 8 * 1024 * 1024

_FIELDS_MAX = 20
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; manifest-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    # With no-referrer, a browser posts forms with a null Origin, which the guard refuses.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_STALE_FORM = "the form is from another session, so nothing was done; open it again"

Form = Mapping[str, str]

_SCREENS = (
    *(overview, agents, agent, conversation, memory, timeline, traces, approvals),
    *(dead_letters, knowledge, wiki, editor, history),
)
HANDLERS: Handlers = {
    route: each for screens in _SCREENS for route, each in screens.HANDLERS.items()
}

_FOR_APPROVERS = ("/approvals", "/sign-out")


class _Assets(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(_HEADERS | {"Cache-Control": "no-cache"})
        return response


class Console:
    def __init__(
        self, running: Running, policy: Policy, store: str, stopping: asyncio.Event
    ) -> None:
        """`store` tells this console from others on the same host."""
        self._link = running.link
        self._stopping = stopping
        self._sessions = Sessions(running.link, policy)
        self._monitor = Monitor(running)
        self._cookie = cookies.session_name(store)
        self._handlers: Handlers = HANDLERS | {("POST", "/sign-out"): self._sign_out}

    @property
    def sign_in_path(self) -> str:
        return url("/sign-in", key=self._sessions.key)

    def routes(self) -> list[BaseRoute]:
        route = partial(Route, methods=["GET", "POST"])
        return [
            Mount(url("/static"), _Assets(directory=Path(__file__).with_name("static"))),
            route(url("/sign-in"), partial(_answer, self._sign_in)),
            route(url(), partial(_answer, self._screen)),
            route(url("/{screen:path}"), partial(_answer, self._screen)),
        ]

    async def _session_of(self, request: Request) -> Session | None:
        for session_id in cookies.session_ids(request, self._cookie):
            if session := await self._sessions.find(session_id):
                return session
        return None

    async def _screen(self, request: Request, form: Form) -> Response:
        if (session := await self._session_of(request)) is None:
            wanted = f"{_screen_of(request)}?{request.url.query}" * (request.method == "GET")
            response = _sign_in_screen(request, 401, typed=form.get("content"), wanted=wanted)
            if "text/html" in request.headers.get("accept", ""):
                cookies.put_wanted(response, request, wanted)
            return response
        session.notice = brought = cookies.notice_of(request, session)
        response = await self._handle(request, form, session)
        if session.notice != brought:
            cookies.put_notice(response, request, session)
        return response

    async def _handle(self, request: Request, form: Form, session: Session) -> Response:
        async def is_signed_in() -> bool:
            return await self._sessions.find(session.id) is not None

        streams = StreamReader(self._link, self._stopping, is_signed_in)
        signed_in = ConsoleRequest(request, form, session, self._monitor, streams, self._link)
        method = "POST" if request.method == "POST" else "GET"
        screen = _screen_of(request)
        try:
            if method == "POST" and not is_same(form.get("csrf", ""), session.csrf):
                raise NotAllowed(_STALE_FORM)
            if (method, screen) not in self._handlers:
                raise NotFound("the console has no such screen")
            if session.caller.role == "approver" and screen not in _FOR_APPROVERS:
                if not screen:
                    return RedirectResponse(url("/approvals"), 303)
                raise NotAllowed(APPROVERS_ONLY)
            return await self._handlers[method, screen](signed_in)
        except Error as error:
            status = STATUS_OF.get(type(error), 500)
            return signed_in.show("error", status, error=error, typed=form.get("content"))

    async def _sign_in(self, request: Request, form: Form) -> Response:
        wanted = form.get("wanted", cookies.wanted_of(request) or "")
        if request.method == "POST":
            if not is_same(form.get("csrf", ""), request.cookies.get(cookies.FORM, "")):
                return _sign_in_screen(
                    request, 403, "The form had expired. Try again.", wanted=wanted
                )
            session_id = await self._sessions.begin_by_token(form.get("token", "").strip())
            problem = "That token is unknown or was revoked."
        elif request.method == "GET" and "key" in request.query_params:
            # A token is not taken from an address, which ends up in histories and logs.
            session_id = await self._sessions.begin_by_link(request.query_params["key"])
            if session_id is None and await self._session_of(request):
                return RedirectResponse(url(), 303)
            problem = "That link has been used, or is from an earlier start of the server."
        else:
            return _sign_in_screen(request, 200)
        if session_id is None:
            return _sign_in_screen(request, 401, problem, wanted=wanted)
        # A store that fails must not keep the operator out.
        with suppress(Error):
            if earlier := await self._session_of(request):
                await self._sessions.end(earlier.id)
        response = cookies.put(
            RedirectResponse(_address_of(wanted), 303), request, self._cookie, session_id
        )
        if cookies.wanted_of(request):
            cookies.put_wanted(response, request, "")
        return response

    async def _sign_out(self, request: ConsoleRequest) -> Response:
        await self._sessions.end(request.session.id)
        return cookies.put(RedirectResponse(url("/sign-in"), 303), request.http, self._cookie, "")


def _screen_of(request: Request) -> str:
    path: str = request.scope["path"]
    return path.removeprefix(CONSOLE).removesuffix("/")


def _address_of(wanted: str) -> str:
    """It comes from the browser, so it leads to a screen of the console or else to the first."""
    screen, _, query = wanted.partition("?")
    is_known = ("GET", screen) in HANDLERS
    return url(screen, **dict(parse_qsl(query, keep_blank_values=True))) if is_known else url()


async def _answer(
    handle: Callable[[Request, Form], Awaitable[Response]], request: Request
) -> Response:
    form: Form = {}
    with relative_to(request.scope["raw_path"]):
        try:
            if request.method == "POST":
                form = await _read_form(request)
            response = await handle(request, form)
        except Error as error:
            status = STATUS_OF.get(type(error), 500)
            response = render("error", status, caller=None, error=error, typed=form.get("content"))
    response.headers.update(_HEADERS)
    return response


async def _read_form(request: Request) -> Form:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > FORM_BYTES_MAX:
            raise TooLarge("the form is over the limit of 8 MiB; go back, and shorten it")
    parse = partial(parse_qsl, keep_blank_values=True, errors="strict", max_num_fields=_FIELDS_MAX)
    try:
        return dict(await to_thread.run_sync(lambda: parse(body.decode())))
    except ValueError:
        raise Invalid("the form is malformed") from None


def _sign_in_screen(
    request: Request,
    status: int,
    problem: str | None = None,
    *,
    typed: str | None = None,
    wanted: str = "",
) -> Response:
    """With no session to hold the form's CSRF token, a cookie does."""
    csrf = request.cookies.get(cookies.FORM) or new_secret()
    response = render(
        "sign_in", status, caller=None, csrf=csrf, problem=problem, typed=typed, wanted=wanted
    )
    return cookies.put(response, request, cookies.FORM, csrf, path="/")
