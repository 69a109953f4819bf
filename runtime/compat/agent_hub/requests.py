"""What a REST request about pages says, in its path, its query, its headers and its body."""

from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import parse_qsl, unquote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import Match, Route
from starlette.types import Scope

from perdure.compat.agent_hub.replies import full_path
from perdure.http.access import Caller
from perdure.http.exchange import idempotency_key, media_type, read_body, read_json, shaped
from perdure.links.link import Link
from perdure.persist.errors import Invalid

T = TypeVar("T")

BODY_BYTES_MAX = 4 * 1024 * 1024

_NUMBERS = ("limit", "before")
_SWITCHES = ("meta",)
_SWITCH = {"1": True, "true": True, "0": False, "false": False}


class RawRoute(Route):
    """Matches the path as it was sent. Decoded, it would lose a final newline and gain slashes."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return super().matches({**scope, "path": scope["raw_path"].decode("latin-1")})


@dataclass(frozen=True)
class Asked:
    request: Request
    caller: Caller
    # Held to what the caller may do.
    link: Link

    @property
    def project(self) -> str:
        return self._part("project")

    @property
    def path(self) -> str:
        return full_path(self._part("path"))

    @property
    def key(self) -> str | None:
        return idempotency_key(self.request)

    def _part(self, name: str) -> str:
        try:
            return unquote(self.request.path_params[name], errors="strict")
        except UnicodeDecodeError:
            raise Invalid(f"the {name} in the URL is not UTF-8") from None

    async def arguments(self, as_type: type[T], *, text_as: str | None = None) -> T:
        """From the query and the body. An unknown one is refused, as it may be a mistyped guard.

        With `text_as`, a body of text is the argument of that name.
        """
        query, body = self._query(), await self._body(text_as)
        if not isinstance(body, dict):
            raise Invalid("the body must be a JSON object")
        for name in query.keys() & body.keys():
            if query[name] != body[name]:
                raise Invalid(f"{name} differs between the query and the body")
        return shaped(query | body, as_type)

    def _query(self) -> dict[str, Any]:
        try:
            pairs = parse_qsl(self.request.scope["query_string"].decode(), True, errors="strict")
        except UnicodeDecodeError:
            raise Invalid("the query is not UTF-8") from None
        return {name: _typed(name, text) for name, text in pairs}

    async def _body(self, text_as: str | None) -> Any:
        kind = media_type(self.request)
        if text_as is None or kind.endswith("json"):
            return await read_json(self.request, BODY_BYTES_MAX)
        if kind not in ("text/markdown", "text/plain"):
            raise HTTPException(
                415, "Content-Type must be application/json, text/markdown or text/plain"
            )
        try:
            return {text_as: (await read_body(self.request, BODY_BYTES_MAX)).decode()}
        except UnicodeDecodeError as error:
            raise Invalid(f"the body is not UTF-8, at byte {error.start:,}") from None


def _typed(name: str, text: str) -> Any:
    """What does not convert stays text, which `shaped` then refuses by name."""
    if name in _NUMBERS and text.isdecimal() and len(text) < 20:
        return int(text)
    return _SWITCH.get(text, text) if name in _SWITCHES else text
