"""The console's cookies: the session's id, the sign-in form's CSRF token, and a notice."""

import base64
import hashlib

from starlette.requests import Request
from starlette.responses import Response

from perdure.console.sessions import Session

FORM = "perdure_form"

_SESSION = "perdure_session_"
_SESSIONS_TRIED_MAX = 20
# Encoded, it must fit in the 4 KiB that nginx has for a reply's head.
_NOTICE_BYTES_MAX = 1500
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
    try:
        encoded = base64.urlsafe_b64decode(request.cookies.get(_notice_name(session), "") + "==")
    except ValueError:
        return None
    return encoded.decode(errors="ignore") or None


def put_notice(response: Response, request: Request, session: Session) -> None:
    text = (session.notice or "").encode(errors="replace")[:_NOTICE_BYTES_MAX]
    value = base64.urlsafe_b64encode(text).decode().rstrip("=")
    put(response, request, _notice_name(session), value, path="/", seconds=_NOTICE_S)
