"""Users' values as JSON text: each comes back exactly as it went in, or is refused.

Plain JSON stays plain. What JSON lacks becomes a list that starts with a tag, such as
`["$perdure.tuple", 1, 2]`. A tag adds at most one level, which keeps the deepest value that we
accept within orjson's own limit.
"""

import base64
import dataclasses
import datetime as dt
import enum
import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import orjson

from perdure.persist.errors import Invalid, TooLarge, UnsupportedValue
from perdure.persist.values.records import Encoded, dump
from perdure.persist.values.structuring import explain, is_pydantic, strict_converter

VALUE_BYTES_MAX = 4 * 1024 * 1024
NESTING_MAX = 128

TAG = "$perdure."
_TAG_MARK = b'["' + TAG.encode()
_JSON_INTS = range(-(2**63), 2**64)
# Python limits conversions to decimal, which take quadratic time; hexadecimal has neither fault.
_DECIMAL_BITS_MAX = 2000

_PLAIN_SCALARS = frozenset((int, bool, type(None)))
# These keep the fast path from spending long on a value that is circular or far too big.
_PLAIN_NESTING_MAX = 16
_PLAIN_ITEM_BYTES = 8

_converter = strict_converter()


def encode(value: object, *, bytes_max: int = VALUE_BYTES_MAX) -> Encoded:
    """Raises `UnsupportedValue` with the path to the culprit, or `TooLarge`."""
    try:
        text = _as_plain_json(value, bytes_max) or dump(_Encoder(bytes_max).plain(value, 0))
    except _Refused as refusal:
        path = "".join(reversed(refusal.path))
        raise UnsupportedValue(f"value{path} cannot be stored: {refusal}") from None
    if len(text) > bytes_max:
        raise _too_big()
    return text


def _as_plain_json(value: Any, bytes_left: int) -> Encoded | None:
    """The fast path: a look at each level's types, with no copy. None leaves it to `_Encoder`."""
    level = [value]
    for _ in range(_PLAIN_NESTING_MAX):
        below: list[Any] = []
        for item in level:
            cls = type(item)
            if cls is str:
                bytes_left -= len(item)
            elif cls is dict or cls is list:
                if (bytes_left := bytes_left - _PLAIN_ITEM_BYTES * len(item)) < 0:
                    return None
                below += item
                if cls is dict:
                    below += item.values()
            elif cls not in _PLAIN_SCALARS and not (cls is float and math.isfinite(item)):
                return None
        if not (level := below):
            break
    if level or bytes_left < 0:
        return None
    try:
        text = dump(value)
    except orjson.JSONEncodeError:  # A big integer, a lone surrogate or a key that is not text.
        return None
    return text if text.find(_TAG_MARK) < 0 else None


def decode(text: bytes, as_type: Any = None, *, what: str = "value") -> Any:
    value = orjson.loads(text)
    if _TAG_MARK in text:
        value = _untag(value, 0)
    if as_type is None:
        return value
    try:
        return _converter.structure(value, as_type)
    except Exception as error:
        name = as_type.__name__ if isinstance(as_type, type) else as_type
        raise UnsupportedValue(
            f"{what} cannot be read as {name}: {explain(error, root='value')}"
        ) from error


def from_json(parsed: Any) -> Encoded:
    """Check and encode a value that arrived from outside, as JSON in the tagged form."""
    try:
        value = _untag(parsed, 0)
    except TooLarge:
        raise
    except (ArithmeticError, AttributeError, LookupError, OSError, TypeError, ValueError) as error:
        raise Invalid(f"a list that starts with a {TAG}* tag is malformed: {error}") from error
    return encode(value)


def canonical(text: bytes) -> bytes:
    """The same bytes for equal values, whatever the order of their dicts. For comparing only."""
    parsed = orjson.loads(text)
    return _in_order(_sort_pairs(parsed) if _TAG_MARK in text else parsed)


def _in_order(parsed: Any) -> bytes:
    return orjson.dumps(parsed, option=orjson.OPT_SORT_KEYS)


def _sort_pairs(parsed: Any) -> Any:
    if type(parsed) is dict:
        return {key: _sort_pairs(item) for key, item in parsed.items()}
    if type(parsed) is not list:
        return parsed
    items = [_sort_pairs(item) for item in parsed]
    if items[:1] != [TAG + "dict"]:
        return items
    pairs = sorted(zip(items[1::2], items[2::2], strict=True), key=_in_order)
    return _tagged("dict", *(part for pair in pairs for part in pair))


def _too_big() -> TooLarge:
    return TooLarge(f"the value is over the limit of 4 MiB ({VALUE_BYTES_MAX} bytes) as JSON")


def _too_deep() -> TooLarge:
    return TooLarge(f"the value's nesting is over the limit of {NESTING_MAX} levels, or circular")


class _Refused(Exception):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.path: list[str] = []


class _Encoder:
    """One walk over a value. It counts bytes from below, to give up early on a huge one."""

    __slots__ = ("_bytes_left",)

    def __init__(self, bytes_max: int) -> None:
        self._bytes_left = bytes_max

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise _too_big()

    def plain(self, value: Any, depth: int) -> Any:
        cls = type(value)
        if cls is str:
            self._spend(len(value))
            return (
                value
                if is_unicode(value)
                else _tagged("str", value.encode("unicode_escape").decode())
            )
        if cls is int:
            if value in _JSON_INTS:
                return value
            self._spend(value.bit_length() // 4)
            short = value.bit_length() <= _DECIMAL_BITS_MAX
            return _tagged("int", str(value) if short else hex(value))
        if value is None or cls is bool:
            return value
        if cls is float:
            return value if math.isfinite(value) else _tagged("float", repr(value))
        if cls is dict:
            return self._dict(value, depth)
        if cls is list:
            items = self._items(value, depth)
            return _tagged("list", *items) if _starts_with_tag(items) else items
        return self._beyond_json(value, depth)

    def _beyond_json(self, value: Any, depth: int) -> Any:
        cls = type(value)
        if cls is tuple:
            return _tagged("tuple", *self._items(value, depth))
        if cls is set or cls is frozenset:
            _require_hashable_on_return(value)
            # Sorted, so that equal sets give equal text in every process.
            return _tagged(cls.__name__, *sorted(self._items(value, depth), key=orjson.dumps))
        if cls is bytes:
            self._spend(len(value))
            return _tagged("bytes", base64.b64encode(value).decode())
        if cls is Decimal or cls is UUID:
            text = str(value)
            self._spend(len(text))
            return _tagged(cls.__name__.lower(), text)
        if cls is dt.datetime or cls is dt.time:
            return _tagged(cls.__name__, *_moment_parts(value))
        if cls is dt.date:
            return _tagged("date", value.isoformat())
        if cls is dt.timedelta:
            return _tagged("timedelta", value.days, value.seconds, value.microseconds)
        if isinstance(value, enum.Enum):
            return self.plain(value.value, depth)
        if is_pydantic(cls) and cls.__pydantic_root_model__:
            return self.plain(value.root, depth)
        return self._dict(_fields_of(value), depth)

    def _enter(self, size: int, depth: int) -> None:
        if depth >= NESTING_MAX:
            raise _too_deep()
        self._spend(2 * size)

    def _items(self, values: Any, depth: int) -> list[Any]:
        self._enter(len(values), depth)
        items: list[Any] = []
        try:
            for value in values:
                items.append(self.plain(value, depth + 1))
        except _Refused as refusal:
            refusal.path.append(f"[{len(items)}]")
            raise
        return items

    def _dict(self, mapping: dict[Any, Any], depth: int) -> Any:
        self._enter(len(mapping), depth)
        flat: list[Any] = []
        try:
            for key, value in mapping.items():
                flat += self.plain(key, depth + 1), self.plain(value, depth + 1)
        except _Refused as refusal:
            refusal.path.append(f"[{key!r}]")
            raise
        keys = flat[::2]
        if all(type(key) is str for key in keys):
            result = dict(zip(keys, flat[1::2], strict=True))
            if len(result) == len(mapping):
                return result
        _require_hashable_on_return(mapping)
        return _tagged("dict", *flat)


def is_unicode(text: str) -> bool:
    """Whether UTF-8 can hold the text, which it cannot if there is a lone surrogate."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return False
    return True


def _tagged(name: str, *parts: Any) -> list[Any]:
    return [TAG + name, *parts]


def _starts_with_tag(items: list[Any]) -> bool:
    return bool(items) and type(items[0]) is str and items[0].startswith(TAG)


def _fields_of(value: Any) -> dict[str, Any]:
    cls = type(value)
    if isinstance(value, str | bytes | int | float | list | tuple | dict | set | frozenset):
        raise _Refused(f"{cls.__name__} is a subclass of a built-in type, and would lose its class")
    if dataclasses.is_dataclass(cls):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if attrs.has(cls):
        return {field.name: getattr(value, field.name) for field in attrs.fields(cls)}
    if is_pydantic(cls):
        return dict(value)
    raise _Refused(f"{cls.__name__} is not a supported type")


def _require_hashable_on_return(members: Iterable[Any]) -> None:
    """Records come back as dicts and enums as their values, which may not serve as keys."""

    def on_return(member: Any) -> Any:
        if isinstance(member, enum.Enum):
            return on_return(member.value)
        if type(member) in (tuple, frozenset):
            return type(member)(map(on_return, member))
        cls = type(member)
        if (
            cls in (list, dict, set)
            or dataclasses.is_dataclass(cls)
            or attrs.has(cls)
            or is_pydantic(cls)
        ):
            raise _Refused(
                f"{cls.__name__} comes back as plain data, so it cannot be a key or in a set"
            )
        return member

    try:
        returned = [on_return(member) for member in members]
    except RecursionError:
        raise _too_deep() from None
    if len(set(returned)) < len(returned):
        raise _Refused("an enum and its own value would come back as one key or member")


def _moment_parts(value: dt.datetime | dt.time) -> list[Any]:
    """The wall time, then as far as needed: the fold, a zone's key or an offset, and its name."""
    zone = value.tzinfo
    wall = value.replace(tzinfo=None).isoformat()
    if zone is None:
        return [wall, value.fold] if value.fold else [wall]
    if type(zone) is ZoneInfo and zone.key is not None:
        return [wall, value.fold, zone.key]
    offset = zone.utcoffset(None)
    if offset is None:
        raise _Refused(f"its time zone is a {type(zone).__name__}; use zoneinfo or a fixed offset")
    parts = [wall, value.fold, offset.total_seconds()]
    if type(zone) is dt.timezone and zone.tzname(None) != dt.timezone(offset).tzname(None):
        parts.append(zone.tzname(None))
    return parts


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


def _untag(parsed: Any, depth: int) -> Any:
    cls = type(parsed)
    if cls is not list and cls is not dict:
        return parsed
    if depth > NESTING_MAX:
        raise _too_deep()
    if cls is dict:
        return {key: _untag(value, depth + 1) for key, value in parsed.items()}
    items = [_untag(item, depth + 1) for item in parsed]
    if _starts_with_tag(parsed):
        return _FROM_TAG[parsed[0].removeprefix(TAG)](*items[1:])
    return items
