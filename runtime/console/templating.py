"""The templates, and how they show times, sizes and agents' values."""

import datetime as dt
import functools
import json
from typing import TYPE_CHECKING, Any

import orjson
from starlette.responses import HTMLResponse, Response

from perdure.console.sessions import new_secret
from perdure.console.urls import url
from perdure.persist.values.codec import plain

if TYPE_CHECKING:
    from jinja2 import Environment

PREVIEW_CHARS = 2000


def text_of(encoded: bytes) -> str:
    """Text as it is, and any other value as JSON in the store's tagged form."""
    value = orjson.loads(plain(encoded))
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def _clip(text: str, chars_max: int = PREVIEW_CHARS) -> str:
    return text if len(text) <= chars_max else text[:chars_max] + "… (cut short)"


def _preview(encoded: bytes) -> str:
    encoded = plain(encoded)
    # A list may hold many values of megabytes each, which are not worth parsing.
    if len(encoded) > 16 * PREVIEW_CHARS:
        return _clip(encoded[: 16 * PREVIEW_CHARS].decode(errors="ignore"))
    fits_a_line = len(encoded) < 60 and not encoded.startswith(b'"')
    return encoded.decode() if fits_a_line else _clip(text_of(encoded))


def _moment(seconds: float, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    try:
        return dt.datetime.fromtimestamp(seconds, dt.UTC).strftime(form)
    except (OverflowError, ValueError):
        return "after the year 9999"


def _size(size_bytes: int) -> str:
    for unit, name in ((1024**3, "GiB"), (1024**2, "MiB"), (1024, "KiB")):
        if size_bytes >= unit:
            return f"{size_bytes / unit:,.1f} {name}"
    return f"{size_bytes} B"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@functools.cache
def _environment() -> "Environment":
    # Imported here, so that a server whose console nobody opens starts sooner.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("perdure.console"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(url=url, new_secret=new_secret)
    environment.filters.update(
        clip=_clip,
        preview=_preview,
        moment=_moment,
        day=functools.partial(_moment, form="%A, %d %B %Y"),
        size=_size,
        counted=counted,
        number="{:,}".format,
        short=lambda version: version.removeprefix("sha256:")[:8],
    )
    return environment


def render(template: str, status: int, /, **values: Any) -> Response:
    html = _environment().get_template(template + ".html").render(values)
    # An error may quote text that is not valid Unicode.
    return HTMLResponse(html.encode(errors="replace"), status)
