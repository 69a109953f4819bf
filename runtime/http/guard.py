"""Who may call: the checks on Host and Origin, and the role that a request has."""

import hmac
import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from perdure.actors.core.operation import Role
from perdure.actors.pages.records import HUMAN
from perdure.actors.registry.tokens import IdentifyToken
from perdure.api.turns.tracing import trace_from
from perdure.http.access import APPROVERS_ONLY, Caller
from perdure.http.exchange import ErrorFormats, refuse
from perdure.links.link import Link
from perdure.persist.errors import Error, NotAllowed, TooLarge

ADMIN_TOKEN_VARIABLE = "PERDURE_ADMIN_TOKEN"
CONSOLE = "/console"

Headers = Mapping[str, str]

_CALLER = "perdure.caller"
_ASK_AGAIN = "perdure.ask_again"
_PROXY_HEADERS = (
    "forwarded",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-real-ip",
)
_HOW_TO = "send `Authorization: Bearer <token>`; `perdure token create` makes one"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(64)
def _host_of(authority: str) -> tuple[str, bool]:
    """The name in a Host header, and whether that is this machine."""
    try:
        host = urlsplit("//" + authority).hostname or ""
    except ValueError:
        host = ""
    return host, is_loopback(host)


def is_from_elsewhere(headers: Headers) -> bool:
    return headers.get("sec-fetch-site") in ("cross-site", "same-site")


def _opens_console(scope: Scope, headers: Headers) -> bool:
    """Whether a browser is going to show a screen of the console, in a tab of its own."""
    is_tab = scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
    return is_tab and (scope["path"] + "/").startswith(CONSOLE + "/")


@dataclass(frozen=True, kw_only=True)
class Policy:
    on_loopback: bool
    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()
    admin_token: str | None = None
    # The role of a request with no token, where one is let in.
    local_role: Role = "member"
    trust_loopback: bool = False

    @cached_property
    def expects_proxy(self) -> bool:
        """A proxy may send just what a local program does, as nginx does by default."""
        return not all(is_loopback(host.lower().strip("[]")) for host in self.allowed_hosts)

    @property
    def needs_token(self) -> bool:
        return not self.on_loopback or (self.expects_proxy and not self.trust_loopback)

    def _lists(self, host: str) -> bool:
        return host in map(str.lower, self.allowed_hosts)

    def _allows_origin(self, origin: str, authority: str, headers: Headers) -> bool:
        theirs = origin.lower().partition("://")[2]
        if theirs == authority or origin in self.allowed_origins:
            return True
        # Our own page, behind a proxy that rewrites the Host or drops its port.
        return headers.get("sec-fetch-site") == "same-origin" and self._lists(_host_of(theirs)[0])

    def role_without_token(self, headers: Headers, *, linkable: bool = False) -> Role | None:
        """Raises if the request may be a web page's attempt to use a browser against us.

        A `linkable` request changes nothing, so a link on another site may lead to it.
        """
        authority = headers.get("host", "").lower()
        host, local = _host_of(authority)
        if not (local or self._lists(host)) and (self.on_loopback or self.allowed_hosts):
            raise HTTPException(403, f"the Host {authority!r} is not in allowed_hosts")
        if (origin := headers.get("origin")) is not None:
            if not self._allows_origin(origin, authority, headers):
                raise HTTPException(403, f"the Origin {origin!r} is not in allowed_origins")
        elif is_from_elsewhere(headers) and not linkable:
            # An image tag sends no Origin, and dal's GET routes remove what they return.
            raise HTTPException(403, "requests from other sites' pages are refused")
        # Through a proxy on this machine, a request comes from anywhere.
        proxied = any(map(headers.__contains__, _PROXY_HEADERS))
        return self.local_role if local and not (proxied or self.needs_token) else None


class Guard:
    def __init__(self, app: ASGIApp, link: Link, policy: Policy, formats: ErrorFormats) -> None:
        self._app = app
        self._formats = formats
        self._link = link
        self._policy = policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        try:
            # Not bound to the scope, which would leave a cycle to collect after each request.
            scope[_ASK_AGAIN] = self._caller
            scope[_CALLER] = await self._caller(scope)
        except (HTTPException, Error) as error:
            app = refuse(self._formats, scope["path"], error)
        await app(scope, receive, send)

    async def _caller(self, scope: Scope) -> Caller | None:
        # Starlette's headers search the whole list, and raise, for each one that is absent.
        headers = {k.decode("latin-1"): v.decode("latin-1") for k, v in reversed(scope["headers"])}
        if "tracestate" in headers:
            headers["tracestate"] = ",".join(Request(scope).headers.getlist("tracestate"))
        role = self._policy.role_without_token(headers, linkable=_opens_console(scope, headers))
        trace = trace_from(headers)
        if "authorization" not in headers:
            return role and Caller(role, trace=trace)
        scheme, _, secret = headers["authorization"].partition(" ")
        if scheme.lower() != "bearer":
            raise _unauthorized(_HOW_TO)
        try:
            return await self._identify(secret.strip(), trace)
        except (NotAllowed, TooLarge) as error:
            raise _unauthorized(str(error)) from None

    async def _identify(self, secret: str, trace: str | None) -> Caller:
        """Raises `NotAllowed` if it is no token, or no longer one."""
        admin_token = self._policy.admin_token
        if admin_token and hmac.compare_digest(secret.encode(), admin_token.encode()):
            return Caller("admin", HUMAN, trace=trace)
        token = await self._link.call(IdentifyToken(secret))
        return Caller(token.role, token.name, token.projects, trace)


def _unauthorized(reason: str) -> HTTPException:
    return HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})


async def is_still_allowed(request: Request) -> bool:
    """For a reply that goes on, while its token may be revoked."""
    try:
        await request.scope[_ASK_AGAIN](request.scope)
    except (HTTPException, Error):
        return False
    return True


def caller_of(request: Request) -> Caller | None:
    caller: Caller | None = request.scope[_CALLER]
    return caller


def require(request: Request, needed: Role, operation: str | None = None) -> Caller:
    caller = caller_of(request)
    if caller is not None and caller.may(needed, operation):
        return caller
    if caller is None or "authorization" not in request.headers:
        raise _unauthorized(f"this needs a token with the {needed} role; {_HOW_TO}")
    if caller.role == "approver":
        raise NotAllowed(APPROVERS_ONLY)
    raise NotAllowed(f"this needs the {needed} role, and the token is {caller.role}")
