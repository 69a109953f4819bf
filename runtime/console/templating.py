"""The templates, and how they show times, sizes and agents' values."""

import datetime as dt
import functools
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from starlette.responses import HTMLResponse, Response

from perdure.console.sessions import new_secret
from perdure.console.urls import url
from perdure.console.values import awaited, clip, preview, verdict
from perdure.persist.values.records import NULL

if TYPE_CHECKING:
    from jinja2 import Environment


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


def _duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.{int(0 < seconds < 0.01)}f} ms"
    return f"{seconds:.1f} s" if seconds < 59.95 else _span(seconds)


def _span(seconds: float) -> str:
    """In its two largest units. `static/live.js` counts down in the same way."""
    left, parts = max(0, round(seconds)), list[str]()
    for size, unit in ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s")):
        count, left = divmod(left, size)
        if count or parts or size == 1:
            parts.append(f"{count:,} {unit}")
    return " ".join(parts[:2])


def _amounts(spent: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {amount:,.10g}" for name, amount in spent.items())


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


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
    environment.globals.update(
        url=url, new_secret=new_secret, clock=time.time, awaited=awaited, NULL=NULL
    )
    environment.filters.update(
        clip=clip,
        preview=preview,
        verdict=verdict,
        duration=_duration,
        span=_span,
        amounts=_amounts,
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
