"""Turns plain data into the type that a reader asked for, and never guesses."""

import dataclasses
import datetime as dt
import enum
from collections import deque
from collections.abc import Callable, Sequence
from decimal import Decimal
from types import GenericAlias
from typing import Any, Literal, get_args, get_origin
from uuid import UUID

import attrs
import cattrs
from cattrs.cols import (
    homogenous_tuple_structure_factory,
    is_mutable_sequence,
    list_structure_factory,
)
from cattrs.strategies import configure_union_passthrough
from cattrs.v import format_exception

_EXACT = (str, int, bool, bytes, Decimal, UUID, dt.datetime, dt.date, dt.time, dt.timedelta)

_COLLECTIONS = (list, tuple, set, frozenset, deque)

Hook = Callable[[Any, Any], Any]


class Mismatch(Exception):
    def __init__(self, expected: str, value: object) -> None:
        super().__init__(f"expected {expected}, got {type(value).__name__} {value!r:.40}")


def _is_record(cls: Any) -> bool:
    return dataclasses.is_dataclass(cls) or (isinstance(cls, type) and attrs.has(cls))


def _is_tuple_or_set(hint: Any) -> bool:
    return (get_origin(hint) or hint) in (Sequence, tuple, set, frozenset)


def _is_choice(hint: Any) -> bool:
    return get_origin(hint) is Literal


def _exact(value: Any, as_type: type) -> Any:
    if type(value) is as_type:
        return value
    # A `StrEnum` gets the hook of `str`.
    if (as_type is float and type(value) is int) or isinstance(as_type, enum.EnumType):
        return as_type(value)
    raise Mismatch(as_type.__name__, value)


def _choice(value: Any, as_type: Any) -> Any:
    if value not in get_args(as_type):
        raise Mismatch(f"one of {', '.join(map(repr, get_args(as_type)))}", value)
    return value


def _only_from(accepted: tuple[type, ...], structure: Hook) -> Hook:
    def hook(value: Any, as_type: Any) -> Any:
        if not isinstance(value, accepted):
            raise Mismatch(accepted[0].__name__, value)
        return structure(value, as_type)

    return hook


def _tuple_or_set(hint: Any, converter: cattrs.Converter) -> Hook:
    origin, args = get_origin(hint) or hint, get_args(hint)

    def one_of_each(value: Any, _: Any) -> tuple[Any, ...]:
        if len(value) != len(args):
            raise Mismatch(f"{len(args)} items", value)
        return tuple(map(converter.structure, value, args))

    if origin is tuple and args and ... not in args:
        return one_of_each
    as_tuple: Any = GenericAlias(tuple, (args[0] if args else Any, ...))
    items: Hook = homogenous_tuple_structure_factory(as_tuple, converter)
    if origin in (set, frozenset):
        return lambda value, _: origin(items(value, as_tuple))
    return items


def pass_json_through_unions(converter: cattrs.Converter) -> None:
    configure_union_passthrough(str | int | float | bool | bytes | None, converter)


def strict_converter(*, forbid_extra_keys: bool = False) -> cattrs.Converter:
    """A converter that refuses what cattrs would coerce, such as 2.7 to 2 or "ab" to a list."""
    converter = cattrs.Converter(forbid_extra_keys=forbid_extra_keys)
    pass_json_through_unions(converter)
    for exact in (*_EXACT, float):
        converter.register_structure_hook(exact, _exact)
    converter.register_structure_hook_func(_is_choice, _choice)
    converter.register_structure_hook_factory(
        is_mutable_sequence,
        lambda t: _only_from(_COLLECTIONS, list_structure_factory(t, converter)),
    )
    converter.register_structure_hook_factory(
        _is_tuple_or_set, lambda t: _only_from(_COLLECTIONS, _tuple_or_set(t, converter))
    )
    converter.register_structure_hook_factory(
        _is_record, lambda t: _only_from((dict,), converter.gen_structure_attrs_fromdict(t))
    )
    return converter


def explain(error: Exception, *, root: str) -> str:
    """Say what did not fit and where, as in `expected int, got str 'x' @ value.count`."""

    def describe(cause: BaseException, as_type: type | None) -> str:
        if isinstance(cause, KeyError | cattrs.ForbiddenExtraKeysError):
            return format_exception(cause, as_type)
        return str(cause)

    return "; ".join(cattrs.transform_error(error, root, describe)[:5])
