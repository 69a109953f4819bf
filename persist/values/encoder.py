"""The walk that turns a value into JSON with tags and marks, or refuses it."""

import base64
import datetime as dt
import enum
import math
import sys
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import orjson

from perdure.persist.errors import TooLarge
from perdure.persist.values import standard
from perdure.persist.values.kinds import is_url, kind_of
from perdure.persist.values.layouts import Layout, layout_of
from perdure.persist.values.marks import Marked, bare, split
from perdure.persist.values.tags import NESTING_MAX, starts_with_tag, tagged, too_deep, untag

VALUE_BYTES_MAX = 4 * 1024 * 1024

_JSON_INTS = range(-(2**63), 2**64)
# Python limits conversions to decimal, which take quadratic time; hexadecimal has neither fault.
_DECIMAL_BITS_MAX = 2000
_BUILT_IN = (str, bytes, int, float, list, tuple, dict, set, frozenset)


def too_big() -> TooLarge:
    return TooLarge(f"the value is over the limit of 4 MiB ({VALUE_BYTES_MAX} bytes) as JSON")


class Refused(Exception):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.path: list[str] = []


class Encoder:
    """One walk over a value. It counts bytes from below, to give up early on a huge one."""

    __slots__ = ("_bytes_left", "_entered", "_pointed_back_to", "_spare_bytes", "marks")

    def __init__(self, bytes_max: int) -> None:
        self._bytes_left = bytes_max
        # For the attributes that are no fields, which must not use up the room of the fields.
        self._spare_bytes = bytes_max
        # Instances, by id: those that the walk is inside of, and those that it met again there.
        self._entered: set[int] = set()
        self._pointed_back_to: set[int] = set()
        self.marks = 0

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise too_big()

    def plain(self, value: Any, depth: int) -> Any:
        cls = type(value)
        if cls is str:
            self._spend(len(value))
            return (
                value
                if is_unicode(value)
                else tagged("str", value.encode("unicode_escape").decode())
            )
        if cls is int:
            if value in _JSON_INTS:
                return value
            self._spend(value.bit_length() // 4)
            short = value.bit_length() <= _DECIMAL_BITS_MAX
            return tagged("int", str(value) if short else hex(value))
        if value is None or cls is bool:
            return value
        if cls is float:
            return value if math.isfinite(value) else tagged("float", repr(value))
        if cls is dict:
            return self._dict(value, depth)
        if cls is list:
            items = self._items(value, depth)
            return tagged("list", *items) if starts_with_tag(items) else items
        return self._beyond_json(value, depth)

    def _beyond_json(self, value: Any, depth: int) -> Any:
        cls: Any = type(value)
        if cls is tuple:
            return tagged("tuple", *self._items(value, depth))
        if cls is set or cls is frozenset:
            marks, members = self.marks, self._items(value, depth)
            if self.marks > marks:
                _require_hashable_on_return(members)
            # Sorted, so that equal sets give equal text in every process.
            return tagged(cls.__name__, *sorted(members, key=_plain_text))
        if cls is bytes:
            self._spend(len(value))
            return tagged("bytes", base64.b64encode(value).decode())
        if cls is Decimal or cls is UUID:
            text = str(value)
            self._spend(len(text))
            return tagged(cls.__name__.lower(), text)
        if cls is dt.datetime or cls is dt.time:
            return tagged(cls.__name__, *_moment_parts(value))
        if cls is dt.date:
            return tagged("date", value.isoformat())
        if cls is dt.timedelta:
            return tagged("timedelta", value.days, value.seconds, value.microseconds)
        self.marks += 1
        layout = layout_of(cls)
        if layout is not None and (layout.shape is tuple or not isinstance(value, _BUILT_IN)):
            return self._instance(value, layout, depth)
        if isinstance(value, enum.Enum):
            return Marked(kind_of(cls), self.plain(value.value, depth))
        if (form := standard.FORMS.get(cls)) is not None:
            try:
                data, details = form.take_apart(value)
            except ValueError as error:
                raise Refused(str(error)) from None
            return Marked(form.kind, self.plain(data, depth), details)
        if is_url(cls):
            if cls(text := str(value)) != value:
                raise Refused(f"this {cls.__name__} would not be the same when read from its text")
            return Marked(kind_of(cls), self.plain(text, depth))
        if cls is Marked:
            # It came from outside as JSON, whose size bounds that of the details.
            details = value.details and Encoder(sys.maxsize).plain(value.details, depth)
            return Marked(value.kind, self.plain(value.data, depth), details)
        if isinstance(value, _BUILT_IN):
            raise Refused(
                f"{cls.__name__} is a subclass of a built-in type, and would lose its class"
            )
        raise Refused(f"{cls.__name__} is not a supported type")

    def _instance(self, value: Any, layout: Layout, depth: int) -> Marked:
        if (identity := id(value)) in self._entered:
            self._pointed_back_to.add(identity)
            raise too_deep()
        try:
            fields = layout.fields_of(value)
        except ValueError as error:
            raise Refused(str(error)) from None
        self._entered.add(identity)
        try:
            data = self.plain(layout.plain_form(fields), depth)
            details = self._details(value, layout, fields, depth + 1)
        finally:
            self._entered.remove(identity)
        return Marked(kind_of(layout.cls), data, details)

    def _details(self, value: Any, layout: Layout, fields: dict[str, Any], depth: int) -> Any:
        details: dict[str, Any] = {}
        if unset := layout.unset_in(value):
            bits = sum(1 << index for index, name in enumerate(fields) if name in unset)
            details["unset"] = self.plain(bits, depth)
        if private := layout.private_of(value):
            details["private"] = self._dict(private, depth)
        whole = True
        for name, attribute in layout.attributes_of(value, fields).items():
            bytes_left, self._bytes_left = self._bytes_left, self._spare_bytes
            try:
                stored = self.plain(attribute, depth + 1)
                details.setdefault("attributes", {})[name] = stored
            except (Refused, TooLarge):
                whole = False
            finally:
                self._spare_bytes, self._bytes_left = self._bytes_left, bytes_left
        # A lock, or a link from a child to its parent, is for the constructor to make again.
        if not whole or id(value) in self._pointed_back_to:
            details["construct"] = True
        return details

    def _enter(self, size: int, depth: int) -> None:
        if depth >= NESTING_MAX:
            raise too_deep()
        self._spend(2 * size)

    def _items(self, values: Any, depth: int) -> list[Any]:
        self._enter(len(values), depth)
        items: list[Any] = []
        try:
            for value in values:
                items.append(self.plain(value, depth + 1))
        except Refused as refusal:
            refusal.path.append(f"[{len(items)}]")
            raise
        return items

    def _dict(self, mapping: dict[Any, Any], depth: int) -> Any:
        self._enter(len(mapping), depth)
        flat: list[Any] = []
        marks = self.marks
        try:
            for key, value in mapping.items():
                flat += self.plain(key, depth + 1), self.plain(value, depth + 1)
        except Refused as refusal:
            refusal.path.append(f"[{key!r}]")
            raise
        keys = flat[::2]
        if self.marks > marks and not all(type(key) is str for key in keys):
            _require_hashable_on_return(keys)
        if all(type(key) is str or type(bare(key)) is str for key in keys):
            return dict(zip(keys, flat[1::2], strict=True))
        return tagged("dict", *flat)


def is_unicode(text: str) -> bool:
    """Whether UTF-8 can hold the text, which it cannot if there is a lone surrogate."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return False
    return True


def _plain_text(node: Any) -> bytes:
    return orjson.dumps(node, default=bare)


def _require_hashable_on_return(members: list[Any]) -> None:
    """With no `as_type`, records come back as dicts and enums as their values."""
    try:
        returned = set(untag(tagged("tuple", *split(members)[0])))
    except TypeError:
        raise Refused(
            "an instance comes back as plain data, so it cannot be a key or in a set"
        ) from None
    if len(returned) < len(members):
        raise Refused("two keys or members would come back as one, as an enum and its value do")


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
        raise Refused(f"its time zone is a {type(zone).__name__}; use zoneinfo or a fixed offset")
    parts = [wall, value.fold, offset.total_seconds()]
    if type(zone) is dt.timezone and zone.tzname(None) != dt.timezone(offset).tzname(None):
        parts.append(zone.tzname(None))
    return parts
