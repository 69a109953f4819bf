"""Builds the instances that a value's marks describe, where the reader's type allows them."""

import enum
import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from perdure.persist.values import kinds, standard
from perdure.persist.values.expected import Expected, mentions_strict
from perdure.persist.values.layouts import layout_of
from perdure.persist.values.marks import STANDARD, Kind, Marked, bare
from perdure.persist.values.plans import Plan, dropped
from perdure.persist.values.structuring import explain
from perdure.persist.values.validating import validate

_COLLECTIONS = (list, tuple, set, frozenset)
_NO_CLASS = Expected((), strict=False, inside=False)
_ANY_CLASS = Expected([Any], strict=False, inside=True)


class Unreadable(Exception):
    def __init__(self, cause: Exception) -> None:
        self.cause = cause
        self.path: list[str] = []

    def __str__(self) -> str:
        return explain(self.cause, root="value" + "".join(reversed(self.path)))


def _within(step: str, error: Exception) -> Unreadable:
    unreadable = error if isinstance(error, Unreadable) else Unreadable(error)
    unreadable.path.append(step)
    return unreadable


def read(value: Any, as_type: Any, *, marked: bool) -> Any:
    try:
        if marked or (type(as_type) is not type and _mentions_strict(as_type)):
            value = _Reader().restore(value, _expected(as_type))
        return validate(value, as_type)
    except Exception as error:
        raise _within("", error) from None


def without_classes(value: Any) -> Any:
    return _Reader().restore(value, _NO_CLASS)


def _cached(function: Callable[..., Any]) -> Callable[..., Any]:
    """`Annotated` may hold anything, so not every hint can be a key."""
    remembering = functools.lru_cache(maxsize=1024)(function)

    def call(*arguments: Any) -> Any:
        try:
            return remembering(*arguments)
        except TypeError:
            return function(*arguments)

    return call


@_cached
def _expected(as_type: Any) -> Expected:
    return Expected([as_type], strict=False, inside=False)


_plan = _cached(Plan)
_mentions_strict = _cached(mentions_strict)


class _Reader:
    """One walk over a value."""

    def __init__(self) -> None:
        # For this read only, since more classes may be loaded before the next.
        self._named: dict[tuple[Kind, Expected], type | None] = {}
        self._plans: dict[tuple[Kind, Expected, type], Plan] = {}

    def restore(self, node: Any, expected: Expected) -> Any:
        cls = type(node)
        if cls is Marked:
            return self._marked(node, expected)
        if cls is dict:
            found = self._items(node, expected.keys, expected.at)
            if expected.strict and (unknown := expected.unknown_keys(found)):
                raise dropped(*unknown)
            return found
        if cls not in _COLLECTIONS:
            return node
        items: list[Any] = []
        try:
            for index, item in enumerate(node):
                items.append(self.restore(item, expected.at(index)))
        except Exception as error:
            raise _within(f"[{len(items)}]", error) from None
        return items if cls is list else cls(items)

    def _items(self, node: Any, keys: Expected, at: Callable[[Any], Expected]) -> dict[Any, Any]:
        found = {}
        for key, item in node.items():
            try:
                found[self.restore(key, keys)] = self.restore(item, at(bare(key)))
            except Exception as error:
                raise _within(f"[{bare(key)!r}]", error) from None
        return found

    def _marked(self, node: Marked, expected: Expected) -> Any:
        kind = node.kind
        if kind.sort == STANDARD:
            data = self.restore(node.data, expected)
            return standard.NAMED[kind.name].put_together(data, node.details or {})
        if (cls := self._class_for(node, expected)) is None:
            if expected.strict and expected.any_class and not expected.layouts:
                raise kinds.not_loaded(kind)
            return self.restore(node.data, expected)
        if layout_of(cls) is None:
            return cls(self.restore(node.data, _ANY_CLASS))
        if (plan := self._plans.get((kind, expected, cls))) is None:
            plan = _plan(kind, expected.classes.get(cls, cls), expected.strict)
            self._plans[kind, expected, cls] = plan
        rest = _ANY_CLASS if plan.layout.keeps_extras else _NO_CLASS
        fields = self._items(_fields_in(node), _NO_CLASS, lambda n: plan.expected.get(n, rest))
        details = self.restore(node.details, _ANY_CLASS) if node.details else {}
        return plan.build(fields, details)

    def _class_for(self, node: Marked, expected: Expected) -> type | None:
        kind = node.kind
        if not expected.classes and not expected.any_class:
            return None
        if (kind, expected) not in self._named:
            found = kinds.by_name(kind, [*expected.classes], anywhere=expected.any_class)
            self._named[kind, expected] = found if found and _can_hold(found, kind) else None
        if (cls := self._named[kind, expected]) is not None:
            return cls
        wanted = [cls for cls in expected.classes if _can_hold(cls, kind) or not kinds.sort_of(cls)]
        if (cls := kinds.renamed(kind, wanted, lambda cls: _fits(cls, node))) is not None:
            return cls
        # With one class to choose from, it is for that class to say what does not fit.
        only = wanted[0] if len(wanted) == len(expected.classes) == 1 else None
        return only if only and _can_hold(only, kind) and not expected.any_class else None


def _can_hold(cls: type, kind: Kind) -> bool:
    """Whether the two have the same sort of plain form."""
    sort = kinds.sort_of(cls)
    return sort == kind.sort or {sort, kind.sort} <= {"dataclass", "attrs", "model"}


def _fits(cls: type, node: Marked) -> bool:
    if not _can_hold(cls, node.kind):
        return False
    if (layout := layout_of(cls)) is None:
        return not issubclass(cls, enum.Enum) or _is_member(cls, node.data)
    fields = _fields_in(node)
    return not layout.unknown(fields) and not layout.missing(fields)


def _is_member(cls: type, data: Any) -> bool:
    with suppress(ValueError):
        cls(data)
        return True
    return False


def _fields_in(node: Marked) -> Any:
    if node.kind.sort == "root":
        return {"root": node.data}
    if node.kind.sort == "tuple":
        return dict(zip(node.kind.positions.split(), node.data, strict=True))
    return node.data
