"""The console's cookies: the session's id, the sign-in form's token, a notice, and a link."""

import base64
import hashlib

from starlette.requests import Request
from starlette.responses import Response

from perdure.console.sessions import Session

FORM = "perdure_form"

_WANTED = "perdure_wanted"
_WANTED_S = 600
_SESSION = "perdure_session_"
_SESSIONS_TRIED_MAX = 20
# Encoded, it must fit in the 4 KiB that nginx has for a reply's head.
_TEXT_BYTES_MAX = 1500
_NOTICE_S = 60


def _short(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def session_name(store: str) -> str:
    """Browsers share cookies between ports, so two stores on one host need two names."""
    return _SESSION + _short(store)


def session_ids(request: Request, own_name: str) -> list[str]:
    """Another node may know the same store by another address, so all are tried."""
    names = [name for name in request.cookies if name.startswith(_SESSION)]
    names.sort(key=lambda name: name != own_name)
    return [request.cookies[name] for name in names[:_SESSIONS_TRIED_MAX]]


def put(
    response: Response,
    request: Request,
    name: str,
    value: str,
    *,
    path: str | None = None,
    seconds: int | None = None,
) -> Response:
    """An empty value removes it.

    With no `path` a browser takes the folder of the request's address. For signing in and out
    that is the console, under whatever prefix.
    """
    by_tls = request.headers.get("x-forwarded-proto") == "https"
    response.set_cookie(
        name,
        value,
        max_age=seconds if value else 0,
        path=path,
        secure=by_tls or request.headers.get("origin", "").startswith("https:"),
        httponly=True,
        # A Strict cookie would be withheld after a sign-in link that was followed from elsewhere.
        samesite="lax",
    )
    return response


def _notice_name(session: Session) -> str:
    return "perdure_notice_" + _short(session.csrf)


def notice_of(request: Request, session: Session) -> str | None:
    """It travels with the browser, whose next request may go to another node."""
    return _text_of(request, _notice_name(session))


def put_notice(response: Response, request: Request, session: Session) -> None:
    _put_text(response, request, _notice_name(session), session.notice or "", _NOTICE_S)


def wanted_of(request: Request) -> str | None:
    """The screen that asked for a sign-in, for when that is then done by the server's link."""
    return _text_of(request, _WANTED)


def put_wanted(response: Response, request: Request, screen: str) -> None:
    fits = len(screen.encode(errors="replace")) <= _TEXT_BYTES_MAX
    _put_text(response, request, _WANTED, screen if fits else "", _WANTED_S)


def _text_of(request: Request, name: str) -> str | None:
    try:
        encoded = base64.urlsafe_b64decode(request.cookies.get(name, "") + "==")
    except ValueError:
        return None
    return encoded.decode(errors="ignore") or None


def _put_text(response: Response, request: Request, name: str, text: str, seconds: int) -> None:
    encoded = base64.urlsafe_b64encode(text.encode(errors="replace")[:_TEXT_BYTES_MAX])
    put(response, request, name, encoded.decode().rstrip("="), path="/", seconds=seconds)
