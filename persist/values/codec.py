"""Users' values as JSON text: each comes back exactly as it went in, or is refused.

Plain JSON stays plain. What JSON lacks gets one of the `tags`. An instance of a class is stored as
plain data, with `marks` beside it from which `restoring` builds it again for a reader that asks.
"""

import math
from typing import Any

import orjson

from perdure.persist.errors import Invalid, TooLarge, UnsupportedValue
from perdure.persist.values import marks, restoring
from perdure.persist.values.encoder import VALUE_BYTES_MAX, Encoder, Refused, is_unicode, too_big
from perdure.persist.values.marks import STANDARD, TAG, TYPED, Marked
from perdure.persist.values.records import Encoded, dump, dump_with
from perdure.persist.values.tags import NESTING_MAX, too_deep, untag

__all__ = [
    "NESTING_MAX",
    "TAG",
    "VALUE_BYTES_MAX",
    "canonical",
    "decode",
    "dump_plain",
    "encode",
    "from_json",
    "is_unicode",
    "plain",
]

_TAG_MARK = b'["' + TAG.encode()
_TYPED_MARK = b'["' + TYPED.encode()
# The limit on a value is on its plain form. The marks of small instances take more than they do.
_MARKED_TO_PLAIN_MAX = 5

_MALFORMED = (
    ArithmeticError,
    AttributeError,
    LookupError,
    OSError,
    RecursionError,
    TypeError,
    ValueError,
    restoring.Unreadable,
)

_PLAIN_SCALARS = frozenset((int, bool, type(None)))
# These keep the fast path from spending long on a value that is circular or far too big.
_PLAIN_NESTING_MAX = 16
_PLAIN_ITEM_BYTES = 8


def encode(value: object, *, bytes_max: int = VALUE_BYTES_MAX) -> Encoded:
    """Raises `UnsupportedValue` with the path to the culprit, or `TooLarge`."""
    text = _as_plain_json(value, bytes_max) or _with_tags(value, bytes_max)
    if len(text) > bytes_max and not text.startswith(_TYPED_MARK):
        raise too_big()
    return text


def _with_tags(value: object, bytes_max: int) -> Encoded:
    encoder = Encoder(bytes_max)
    try:
        tree = encoder.plain(value, 0)
    except Refused as refusal:
        path = "".join(reversed(refusal.path))
        raise UnsupportedValue(f"value{path} cannot be stored: {refusal}") from None
    except RecursionError:
        raise too_deep() from None
    if not encoder.marks:
        return dump(tree)
    data, kinds, found = marks.split(tree)
    text = dump([TYPED, data_text := dump(data), kinds, found])
    if len(data_text) > bytes_max or len(text) > _MARKED_TO_PLAIN_MAX * bytes_max:
        raise too_big()
    return text


def _as_plain_json(value: Any, bytes_left: int) -> Encoded | None:
    """The fast path: a look at each level's types, with no copy. None leaves it to `Encoder`."""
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
    value, marked = orjson.loads(text), False
    if _TAG_MARK in text:
        if as_type is None and _marks_only_classes(value):
            value = value[1]
        else:
            marked = _TYPED_MARK in text
        value = untag(value)
    if as_type is None:
        return restoring.without_classes(value) if marked else value
    try:
        return restoring.read(value, as_type, marked=marked)
    except restoring.Unreadable as error:
        name = as_type.__name__ if isinstance(as_type, type) else as_type
        raise UnsupportedValue(f"{what} cannot be read as {name}: {error}") from error.cause


def _marks_only_classes(parsed: Any) -> bool:
    return marks.is_typed(parsed) and all(kind["sort"] != STANDARD for kind in parsed[2])


def from_json(parsed: Any) -> Encoded:
    """Check and encode a value that arrived from outside, as JSON in the tagged form."""
    try:
        text = encode(value := untag(parsed))
        if text.startswith(_TYPED_MARK):
            restoring.without_classes(value)
            # In a record of values, such as a step's effect, each must keep its own marks.
            text = text if marks.is_typed(parsed) else dump(parsed)
    except (TooLarge, UnsupportedValue):
        raise
    except _MALFORMED as error:
        raise Invalid(f"a list that starts with a {TAG}* tag is malformed: {error}") from error
    return text


def plain(text: bytes) -> bytes:
    """The value with no marks, as it is shown to people and to programs other than perdure."""
    return dump(marks.without_marks(orjson.loads(text))) if _TYPED_MARK in text else text


def dump_plain(record: object) -> bytes:
    """One of perdure's records as JSON, with each value in it `plain`."""
    return dump_with(plain, record)


def canonical(text: bytes) -> bytes:
    """The same bytes for equal values, whatever the order of their dicts. For comparing only.

    Of a class only its own name counts, so that it may move, and not be taken for a look-alike.
    """
    parsed = orjson.loads(text)
    if _TAG_MARK in text:
        return _in_order(parsed)
    return orjson.dumps(parsed, option=orjson.OPT_SORT_KEYS)


def _in_order(node: Any) -> bytes:
    if marks.is_typed(node):
        node = marks.join(node)
    if type(node) is Marked:
        private = (node.details or {}).get("private")
        return b"[%b]" % b",".join(map(_in_order, (TYPED, node.kind.bare_name, node.data, private)))
    if type(node) is dict:
        pairs = sorted((_in_order(key), _in_order(item)) for key, item in node.items())
        return b"{%b}" % b",".join(map(b":".join, pairs))
    if type(node) is not list:
        return orjson.dumps(node)
    items = list(map(_in_order, node))
    if node[:1] == [TAG + "dict"]:
        items[1:] = map(b",".join, sorted(zip(items[1::2], items[2::2], strict=True)))
    return b"[%b]" % b",".join(items)
