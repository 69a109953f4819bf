"""Reading a request's JSON within limits, and writing replies and errors."""

import asyncio
import json
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from perdure.links.wire import BODY_BYTES_MAX, BODY_ITEMS_MAX, STATUS_OF, error_body
from perdure.persist.errors import Error, Invalid, TooLarge
from perdure.persist.values import codec, records
from perdure.persist.values.records import Encoded, Opaque
from perdure.persist.values.structuring import explain, strict_converter

T = TypeVar("T")

# By the start of a path: what makes the reply to an error, with the given headers.
ErrorFormats = Mapping[str, Callable[[Exception, Mapping[str, str] | None], Response]]

_TYPE_OF_STATUS = {401: "NotAllowed", 403: "NotAllowed", 404: "NotFound"}

_LIGHT_BYTES_MAX = 64 * 1024
_BODY_BYTES = "perdure.body_bytes"
_NO_SPACE = dict.fromkeys(b" \t\r\n")
# One thread, so that only one large body at a time is being turned into objects.
_heavy_work = ThreadPoolExecutor(1, "perdure requests")

_exact = strict_converter(forbid_extra_keys=True)
_exact.register_structure_hook_func(lambda t: t is Encoded, lambda raw, _: codec.from_json(raw))
_exact.register_structure_hook_func(lambda t: t is Opaque, lambda raw, _: records.dump(raw))
_lenient = strict_converter()


def _too_large(bytes_max: int) -> TooLarge:
    hint = "; a value may take 4 MiB" if bytes_max == BODY_BYTES_MAX else ""
    return TooLarge(f"the request is over the limit of {bytes_max >> 20} MiB{hint}")


def header(request: Request, name: bytes) -> str:
    """Its first value, or "". Starlette's own look-up raises inside for one that is absent."""
    for key, value in request.scope["headers"]:
        if key == name:
            return str(value, "latin-1")
    return ""


async def read_body(request: Request, bytes_max: int) -> bytearray:
    if int(header(request, b"content-length") or 0) > bytes_max:
        raise _too_large(bytes_max)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > bytes_max:
            raise _too_large(bytes_max)
    request.scope[_BODY_BYTES] = len(body)
    return body


async def digest(request: Request | None, work: Callable[..., T], *arguments: Any) -> T:
    """Work on the body that was read. For a large one, other requests are served meanwhile."""
    if request is None or request.scope.get(_BODY_BYTES, 0) <= _LIGHT_BYTES_MAX:
        return work(*arguments)
    return await asyncio.get_running_loop().run_in_executor(_heavy_work, work, *arguments)


def media_type(request: Request) -> str:
    return header(request, b"content-type").partition(";")[0].strip().lower()


def require_json(request: Request) -> None:
    if (kind := media_type(request)) != "application/json" and not kind.endswith("+json"):
        raise HTTPException(415, "the body must come with Content-Type: application/json")


async def read_json(request: Request, bytes_max: int = BODY_BYTES_MAX) -> Any:
    """An empty body counts as an empty object."""
    if not (body := await read_body(request, bytes_max)):
        return {}
    require_json(request)
    try:
        return await digest(request, parse_json, body)
    except Invalid as error:
        raise HTTPException(400, str(error)) from None


def check_items(text: str | bytearray) -> None:
    """Raises `TooLarge`, before a few megabytes of JSON have become a gigabyte of objects."""
    if len(text) <= BODY_ITEMS_MAX:
        return
    text = _as_text(text, "replace")
    if sum(map(text.count, ",[{")) <= BODY_ITEMS_MAX:
        return
    text = text.replace("\\\\", "").replace('\\"', "")
    # An item has two strings at most: its key and its value.
    if text.count('"') <= 4 * BODY_ITEMS_MAX:
        bare = "0".join(text.split('"')[::2]).translate(_NO_SPACE)
        # Each item follows a comma, or the opening of a list or object that is not empty.
        if sum(map(bare.count, ",[{")) - bare.count("[]") - bare.count("{}") <= BODY_ITEMS_MAX:
            return
    raise TooLarge(
        f"the request is over the limit of {BODY_ITEMS_MAX:,} items, in all its lists and objects"
    )


def _as_text(text: str | bytearray, errors: str) -> str:
    return text if isinstance(text, str) else text.decode(json.detect_encoding(text), errors)


def parse_json(text: str | bytearray) -> Any:
    check_items(text)
    try:
        return _decoder.decode(_as_text(text, "surrogatepass"))
    except RecursionError:
        raise TooLarge(f"the nesting is over the limit of {codec.NESTING_MAX} levels") from None
    except ValueError as error:
        raise Invalid(f"malformed JSON: {error}") from None


def _finite(text: str) -> float:
    number = float(text)
    return number if abs(number) <= sys.float_info.max else _refuse_number(text)


def _refuse_number(text: str) -> NoReturn:
    raise ValueError(f"{text:.40} is not a number that JSON can hold")


# Not orjson, which would round an integer over 64 bits to a float.
_decoder = json.JSONDecoder(parse_constant=_refuse_number, parse_float=_finite)


def shaped(raw: Any, as_type: type[T], *, ignore_unknown: bool = False) -> T:
    try:
        return (_lenient if ignore_unknown else _exact).structure(raw, as_type)
    except Exception as error:
        too_large = isinstance(error, ExceptionGroup) and error.subgroup(TooLarge)
        raise (TooLarge if too_large else Invalid)(explain(error, root="request")) from None


def idempotency_key(request: Request) -> str | None:
    return header(request, b"idempotency-key").strip() or None


def reply(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(records.dump(content), status, headers, "application/json")


def refusal(error: Exception, headers: Mapping[str, str] | None) -> Response:
    """perdure's own form of an error."""
    if isinstance(error, HTTPException):
        status = error.status_code
        body = {"error": error.detail, "type": _TYPE_OF_STATUS.get(status, "Invalid")}
    else:
        status, body = _status_of(error), error_body(error)
    # The message may quote a caller's text that is not valid Unicode.
    return Response(json.dumps(body), status, headers, "application/json")


def _status_of(error: Exception) -> int:
    return STATUS_OF.get(type(error), 500) if isinstance(error, Error) else 500


def refuse(formats: ErrorFormats, path: str, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        headers = error.headers
    else:
        headers = {"Retry-After": "1"} if _status_of(error) in (429, 503) else None
    form = next((form for prefix, form in formats.items() if path.startswith(prefix)), refusal)
    return form(error, headers)
