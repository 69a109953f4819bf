"""Which items pass a search's filter, and which namespaces meet a condition."""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from langgraph.store.base import MatchCondition

from perdure.persist.errors import Invalid

__all__ = ["Test", "compile_filter", "matches"]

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


def compile_filter(fields: dict[str, Any]) -> Test:
    """A field that an item lacks counts as None."""
    tests = {name: _compile(wanted) for name, wanted in fields.items()}
    return lambda value: (
        isinstance(value, dict) and all(test(value.get(name)) for name, test in tests.items())
    )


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
    if unknown := [name for name in wanted if name not in _OPERATORS]:
        raise Invalid(f"a filter has no operator {unknown[0]!r}; use {', '.join(_OPERATORS)}")
    return lambda value: all(_OPERATORS[name](value, bound) for name, bound in wanted.items())


def matches(condition: MatchCondition, namespace: tuple[str, ...]) -> bool:
    if condition.match_type not in ("prefix", "suffix"):
        raise Invalid(f"a condition matches a prefix or a suffix, not {condition.match_type!r}")
    if (spare := len(namespace) - len(condition.path)) < 0:
        return False
    labels = namespace if condition.match_type == "prefix" else namespace[spare:]
    return all(want in ("*", label) for want, label in zip(condition.path, labels, strict=False))
