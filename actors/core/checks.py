"""Checks on an operation's arguments, derived from their annotations."""

import dataclasses
import functools
import math
import types
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from perdure.persist.errors import Invalid, TooLarge
from perdure.persist.values.codec import is_unicode
from perdure.persist.values.records import Encoded, Opaque

NAME_CHARS_MAX = 1024
ITEMS_MAX = 100_000
NUMBER_MAX = 10**12

Check = Callable[[Any, str], None]


def check_fields(record: Any) -> None:
    """Raises `Invalid` or `TooLarge`, naming the argument."""
    for name, default, check in _checks_of(record.__class__):
        if (value := getattr(record, name)) is not default:
            check(value, name)


@functools.cache
def _checks_of(cls: type) -> list[tuple[str, Any, Check]]:
    hints = get_type_hints(cls, include_extras=True)
    return [
        (field.name, field.default, _check_for(hints[field.name]))
        for field in dataclasses.fields(cls)
        if hints[field.name] not in (Encoded, Opaque)
    ]


def _check_for(hint: Any) -> Check:
    origin, args = get_origin(hint), get_args(hint)
    if hint is str:
        return check_name
    if origin is Annotated:
        return lambda value, name: check_name(value, name, args[1])
    if hint in (Encoded, Opaque):
        return lambda value, name: None
    if hint in (int, float):
        return functools.partial(_check_number, (int,) if hint is int else (int, float))
    if origin is Literal:
        return functools.partial(_check_choice, args)
    if origin in (Union, types.UnionType):
        inner = _check_for(args[0])
        return lambda value, name: None if value is None else inner(value, name)
    if origin in (Sequence, tuple, list, dict):
        return functools.partial(_check_items, origin, _check_for(args[0]))
    return functools.partial(_check_instance, hint)


def check_name(value: Any, name: str, chars_max: int = NAME_CHARS_MAX) -> None:
    if type(value) is not str and not isinstance(value, str):
        raise _wrong(name, "text", value)
    if len(value) > chars_max:
        raise TooLarge(f"{name} is {len(value):,} characters long; the limit is {chars_max:,}")
    if not (value.isascii() or is_unicode(value)):
        raise Invalid(f"{name} holds a lone surrogate, which is not text")


def _check_number(accepted: tuple[type, ...], value: Any, name: str) -> None:
    if type(value) not in accepted or not (0 <= value <= NUMBER_MAX and math.isfinite(value)):
        kind = "a number" if float in accepted else "a whole number"
        raise _wrong(name, f"{kind} from 0 to {NUMBER_MAX:.0e}", value)


def check_seconds(value: Any, name: str) -> None:
    _check_number((int, float), value, name)


def _check_choice(choices: tuple[str, ...], value: Any, name: str) -> None:
    if value not in choices:
        raise _wrong(name, f"one of {', '.join(choices)}", value)


def _check_items(origin: type, check: Check, value: Any, name: str) -> None:
    if not isinstance(value, dict if origin is dict else (list, tuple)):
        raise _wrong(name, "a dict" if origin is dict else "a list", value)
    if len(value) > ITEMS_MAX:
        raise TooLarge(f"{name} has {len(value):,} items; the limit is {ITEMS_MAX:,}")
    for item in value:
        check(item, f"an item of {name}")


def _check_instance(cls: type, value: Any, name: str) -> None:
    if not isinstance(value, cls):
        raise _wrong(name, f"a {cls.__name__}", value)
    if dataclasses.is_dataclass(cls):
        check_fields(value)


def _wrong(name: str, expected: str, value: Any) -> Invalid:
    return Invalid(f"{name} must be {expected}, not {value!r:.60}")
