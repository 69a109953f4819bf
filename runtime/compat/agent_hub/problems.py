"""Errors as agent-hub's clients expect them: a code, and over REST an RFC 9457 document."""

import json
import re
from collections.abc import Mapping
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.responses import Response

from perdure.links.wire import API, STATUS_OF
from perdure.persist.errors import Conflict, Error, OutcomeUnknown, ProjectFull

# Every error under this path is a problem document.
PROJECTS = API + "/projects/"

_CODES = {
    400: "invalid_argument",
    401: "unauthenticated",
    403: "forbidden",
    404: "not_found",
    405: "invalid_argument",
    409: "conflict",
    413: "payload_too_large",
    415: "invalid_argument",
    503: "unavailable",
}
_OWN_CODES: dict[type, str] = {ProjectFull: "project_full", OutcomeUnknown: "outcome_unknown"}
_CURRENT = re.compile(r"current_version=(absent|sha256:[0-9a-f]{64})\Z")


def _status_of(error: Exception) -> int:
    if isinstance(error, HTTPException):
        return error.status_code
    status = STATUS_OF.get(type(error), 500) if isinstance(error, Error) else 500
    return 400 if status == 422 else status


def code_of(error: Exception) -> str:
    return _OWN_CODES.get(type(error)) or _CODES.get(_status_of(error), "internal")


def details_of(error: Exception) -> dict[str, str]:
    """Only a stale guard has any, which tells it from an idempotency key that was used before."""
    found = _CURRENT.search(str(error)) if isinstance(error, Conflict) else None
    return {"current_version": found[1]} if found else {}


def problem(error: Exception, headers: Mapping[str, str] | None) -> Response:
    status = _status_of(error)
    body = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": error.detail if isinstance(error, HTTPException) else str(error),
        "code": code_of(error),
    }
    text = json.dumps(body | details_of(error))
    return Response(text, status, headers, "application/problem+json")
