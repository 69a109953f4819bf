"""What a reader's `as_type` allows at one place in a value, and at the places below that."""

import functools
from collections.abc import Iterable, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args

from perdure.persist.values import hints
from perdure.persist.values.layouts import Layout, layout_of

_NO_CHOICE = (Annotated, Any, NoneType, Union, UnionType, object)


def field_hints(hint: Any) -> dict[str, Any]:
    """Of a class with fields or a `TypedDict`, and empty for any other hint."""
    cls = hints.origin_of(hint)
    if hints.is_typed_dict(cls):
        declared = hints.resolved(cls, cls.__annotations__)
    elif isinstance(cls, type) and (layout := layout_of(cls)) is not None:
        declared = layout.hints
    else:
        return {}
    given = hints.arguments_of(hint)
    return {name: hints.substituted(each, given) for name, each in declared.items()}


class Expected:
    """`inside` is whether the place is within an instance that is being restored."""

    def __init__(self, allowed: Iterable[Any], *, strict: bool, inside: bool) -> None:
        unfolded = [each for hint in allowed for each in hints.unfolded(hint)]
        self.strict = strict or any(map(hints.is_strict, unfolded))
        self._inside = inside
        unresolved = any(map(hints.is_unresolved, unfolded))
        self._anything = unresolved or any(each is Any or each is object for each in unfolded)
        # Outside an instance `Any` asks for plain data, as no `as_type` does.
        self.any_class = unresolved or (inside and self._anything)
        # Each class that is allowed, with the hint that gives its type arguments.
        self.classes: dict[type, Any] = {}
        self._options: list[tuple[type, Any]] = []
        for hint in unfolded:
            cls = hints.origin_of(hint)
            if isinstance(cls, type) and cls not in _NO_CHOICE:
                self.classes.setdefault(cls, hint)
                self._options.append((cls, hint))
        self.layouts: list[Layout] = [*filter(None, map(layout_of, self.classes))]

    @functools.cached_property
    def keys(self) -> "Expected":
        mappings = (hint for cls, hint in self._options if issubclass(cls, Mapping))
        return self._below([_argument(hint, 0) for hint in mappings])

    def at(self, key: Any) -> "Expected":
        """For the item with this key or index."""
        return self._named.get(key, self._others)

    @functools.cached_property
    def _others(self) -> "Expected":
        return self._below(self._item_hints)

    @functools.cached_property
    def _item_hints(self) -> list[Any]:
        return [
            _argument(hint, 1 if issubclass(cls, Mapping) else 0)
            for cls, hint in self._options
            if issubclass(cls, Iterable)
            and not (issubclass(cls, str | bytes) or _places(cls, hint))
        ]

    @functools.cached_property
    def _named(self) -> dict[Any, "Expected"]:
        found: dict[Any, list[Any]] = {}
        for cls, hint in self._options:
            for key, each in _places(cls, hint).items():
                found.setdefault(key, []).append(each)
        return {key: self._below(each + self._item_hints) for key, each in found.items()}

    def _below(self, allowed: list[Any]) -> "Expected":
        if not allowed and not self._options:
            return self
        allowed = [*allowed, Any] if self._anything else allowed
        return Expected(allowed, strict=self.strict, inside=self._inside or self.any_class)

    def unknown_keys(self, data: dict[Any, Any]) -> tuple[Layout, list[Any]] | None:
        """If plain data can only become a class that would drop some keys: it, and those."""
        if self._anything or any(issubclass(cls, Mapping) for cls in self.classes):
            return None
        found = [(each, each.unknown(data)) for each in self.layouts if each.shape is dict]
        closest = min(found, key=lambda each: len(each[1]), default=None)
        return closest if closest and closest[1] else None


def _argument(hint: Any, index: int) -> Any:
    args = get_args(hint)
    return args[index] if index < len(args) else Any


def _places(cls: Any, hint: Any) -> dict[Any, Any]:
    """The hints of the items that each have their own, by key or index."""
    if cls is tuple and ... not in get_args(hint):
        return dict(enumerate(get_args(hint)))
    fields = field_hints(hint)
    if issubclass(cls, tuple):
        return dict(enumerate(fields.values()))
    aliases = layout.aliases if (layout := layout_of(cls)) else {}
    return {alias: fields[name] for alias, name in aliases.items()} | fields


def mentions_strict(as_type: Any) -> bool:
    return hints.is_strict(as_type) or any(map(mentions_strict, get_args(as_type)))
