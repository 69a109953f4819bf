"""Which items pass a search's filter, and which namespaces meet a condition."""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from langgraph.store.base import MatchCondition

from perdure.persist.errors import Invalid

__all__ = ["Test", "compile_filter", "matches", "plain_fields"]

Test = Callable[[Any], bool]


def _ordered(compare: Callable[[Any, Any], bool], value: Any, bound: Any) -> bool:
    # LangGraph's stores order text that spells a number as that number.
    if isinstance(value, str) or isinstance(bound, str):
        with suppress(TypeError, ValueError, OverflowError):
            value, bound = float(value), float(bound)
    try:
        return compare(value, bound)
    except TypeError:
        return False


_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "$eq": operator.eq,
    "$ne": operator.ne,
    "$gt": partial(_ordered, operator.gt),
    "$gte": partial(_ordered, operator.ge),
    "$lt": partial(_ordered, operator.lt),
    "$lte": partial(_ordered, operator.le),
}
_LOGIC = {"$and": all, "$or": any}
# Other query languages have these. Any other name, such as `$schema`, may be a field's.
_FOREIGN = {"$not", "$nor", "$in", "$nin", "$exists", "$regex", "$expr", "$text", "$where"}


def compile_filter(fields: dict[str, Any]) -> Test:
    """A field that an item lacks counts as None."""
    tests = [_of_field(name, wanted) for name, wanted in fields.items()]
    return lambda value: isinstance(value, dict) and all(test(value) for test in tests)


def plain_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """The part of a filter that the runtime can apply by itself."""
    return {
        name: wanted
        for name, wanted in fields.items()
        if type(name) is str and type(wanted) in (str, int, float, bool, type(None))
    }


def _of_field(name: str, wanted: Any) -> Test:
    if name in _LOGIC:
        return _joined(name, wanted, compile_filter)
    if name in _OPERATORS or name in _FOREIGN:
        raise Invalid(f"a filter cannot begin with {name!r}; use a field, $and or $or")
    test = _compile(wanted)
    return lambda value: test(value.get(name))


def _joined(name: str, parts: Any, compile: Callable[[Any], Test]) -> Test:
    if not (isinstance(parts, list | tuple) and parts and all(isinstance(p, dict) for p in parts)):
        raise Invalid(f"{name} takes a list of one or more filters, not {parts!r:.60}")
    tests = [compile(part) for part in parts]
    return lambda value: _LOGIC[name](test(value) for test in tests)


def _of_operator(name: str, bound: Any) -> Test:
    if name in _LOGIC:
        return _joined(name, bound, _compile)
    if name not in _OPERATORS:
        known = ", ".join([*_OPERATORS, *_LOGIC])
        raise Invalid(f"a filter has no operator {name!r}; use {known}")
    return lambda value: _OPERATORS[name](value, bound)


def _compile(wanted: Any) -> Test:
    if isinstance(wanted, list | tuple):
        tests = [_compile(item) for item in wanted]
        return lambda value: (
            isinstance(value, list | tuple)
            and len(value) == len(tests)
            and all(test(item) for test, item in zip(tests, value, strict=True))
        )
    if not isinstance(wanted, dict):
        return lambda value: bool(value == wanted)
    if not any(isinstance(name, str) and name.startswith("$") for name in wanted):
        return compile_filter(wanted)
    tests = [_of_operator(name, bound) for name, bound in wanted.items()]
    return lambda value: all(test(value) for test in tests)


def matches(condition: MatchCondition, namespace: tuple[str, ...]) -> bool:
    if condition.match_type not in ("prefix", "suffix"):
        raise Invalid(f"a condition matches a prefix or a suffix, not {condition.match_type!r}")
    if (spare := len(namespace) - len(condition.path)) < 0:
        return False
    labels = namespace if condition.match_type == "prefix" else namespace[spare:]
    return all(want in ("*", label) for want, label in zip(condition.path, labels, strict=False))
