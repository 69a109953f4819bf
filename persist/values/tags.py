"""What JSON lacks becomes a list that starts with a tag, such as `["$perdure.tuple", 1, 2]`.

A tag adds at most one level, which keeps the deepest value that we accept within orjson's limit.
"""

import base64
import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from perdure.persist.errors import TooLarge
from perdure.persist.values.marks import TAG, TYPED, Marked, bare, join

NESTING_MAX = 128


def too_deep() -> TooLarge:
    return TooLarge(f"the value's nesting is over the limit of {NESTING_MAX} levels, or circular")


def tagged(name: str, *parts: Any) -> list[Any]:
    return [TAG + name, *parts]


def starts_with_tag(items: list[Any]) -> bool:
    return bool(items) and type(first := bare(items[0])) is str and first.startswith(TAG)


def _moment(cls: type[dt.datetime] | type[dt.time]) -> Callable[..., Any]:
    def build(wall: str, fold: int = 0, zone: str | float | None = None, *name: str) -> Any:
        moment = cls.fromisoformat(wall).replace(fold=fold)
        if zone is None:
            return moment
        if isinstance(zone, str):
            return moment.replace(tzinfo=ZoneInfo(zone))
        return moment.replace(tzinfo=dt.timezone(dt.timedelta(seconds=zone), *name))

    return build


_FROM_TAG: dict[str, Callable[..., Any]] = {
    "list": lambda *items: list(items),
    "tuple": lambda *items: items,
    "set": lambda *items: set(items),
    "frozenset": lambda *items: frozenset(items),
    "dict": lambda *flat: dict(zip(flat[::2], flat[1::2], strict=True)),
    "str": lambda text: text.encode("ascii").decode("unicode_escape"),
    "int": lambda text: int(text, 0),
    "float": lambda text: float(text),
    "bytes": lambda text: base64.b64decode(text, validate=True),
    "decimal": lambda text: Decimal(text),
    "uuid": lambda text: UUID(text),
    "datetime": _moment(dt.datetime),
    "time": _moment(dt.time),
    "date": dt.date.fromisoformat,
    "timedelta": lambda days, seconds, microseconds: dt.timedelta(days, seconds, microseconds),
}


def untag(parsed: Any, depth: int = 0) -> Any:
    """The value, in which whatever has a mark is still a `Marked`."""
    cls = type(parsed)
    if cls is not list and cls is not dict:
        if cls is Marked:
            return Marked(parsed.kind, untag(parsed.data, depth), untag(parsed.details, depth))
        return parsed
    if depth > NESTING_MAX:
        raise too_deep()
    if cls is dict:
        return {key: untag(value, depth + 1) for key, value in parsed.items()}
    if not starts_with_tag(parsed):
        return [untag(item, depth + 1) for item in parsed]
    if parsed[0] == TYPED:
        return untag(join(parsed), depth)
    build = _FROM_TAG[parsed[0].removeprefix(TAG)]
    return build(*[untag(item, depth + 1) for item in parsed[1:]])
