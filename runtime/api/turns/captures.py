"""Tells whether a step's name is being used again for other work, as by a lambda in a loop."""

import dataclasses
from contextlib import suppress
from functools import partial
from itertools import islice
from types import FunctionType, MethodType
from typing import Any

_SCALARS = (str, bytes, int, float, bool, type(None))
# A look at a step costs the same however much it has captured.
_ITEMS_AT_EACH_END = 8
_DEPTH_MAX = 3
_ANYTHING = object()


class _Same:
    """Equal to a look at the same object, or at an equal one."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: Any) -> bool:
        with suppress(Exception):
            return self.value is other.value or bool(self.value == other.value)
        return False


def look_at(function: Any, depth: int = 0) -> list[Any]:
    """Its code, and then each value that it has captured, as they are now."""
    if isinstance(function, partial):
        bound = (*function.args, *function.keywords.values())
        return [*look_at(function.func, depth), *(_look(value, depth) for value in bound)]
    if isinstance(function, MethodType):
        return [*look_at(function.__func__, depth), _look(function.__self__, depth)]
    if not isinstance(function, FunctionType):
        return [_look(function, depth)]
    captured = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            captured.append(cell.cell_contents)
    code = function.__code__
    # Not the code itself, since the same lambda on another line is the same work.
    source = code.co_code, code.co_names, _Same(code.co_consts)
    return [source, *(_look(value, depth) for value in captured)]


def _look(value: Any, depth: int) -> Any:
    if type(value) in _SCALARS:
        return type(value), value
    if depth >= _DEPTH_MAX:
        return type(value)
    if isinstance(value, FunctionType | MethodType | partial):
        return look_at(value, depth + 1)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = (getattr(value, field.name, None) for field in dataclasses.fields(value))
        return type(value), [_look(field, depth + 1) for field in fields]
    if isinstance(value, list | tuple | dict):
        items = value.items() if isinstance(value, dict) else value
        ends = [*islice(items, _ITEMS_AT_EACH_END), *islice(reversed(items), _ITEMS_AT_EACH_END)]
        return len(value), [_look(item, depth + 1) for item in ends]
    return _Same(value)


def without_outputs(before: list[Any], after: list[Any]) -> list[Any]:
    """What has changed while the step ran is where it keeps notes, and not what it works on."""
    if len(before) != len(after):
        return after
    return [old if old == new else _ANYTHING for old, new in zip(before, after, strict=True)]


def is_same_work(first: list[Any], again: list[Any]) -> bool:
    return len(first) == len(again) and all(
        old is _ANYTHING or old == new for old, new in zip(first, again, strict=True)
    )
