"""Checks a value against a reader's type. Plain data becomes a class through its constructor.

An instance that `restoring` has already built passes as it is.
"""

import functools
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from types import GenericAlias
from typing import Any, TypeVar, get_args

import cattrs
from cattrs.disambiguators import create_default_dis_func
from cattrs.errors import AttributeValidationNote, StructureHandlerNotFoundError

from perdure.persist.values import hints, standard
from perdure.persist.values.expected import field_hints
from perdure.persist.values.kinds import is_url, sort_of
from perdure.persist.values.layouts import Layout, hook_on, is_pydantic, layout_of
from perdure.persist.values.structuring import (
    Hook,
    Mismatch,
    pass_json_through_unions,
    strict_converter,
)

_converter = strict_converter()


def validate(value: Any, hint: Any) -> Any:
    return _converter.structure(value, hint)


def _layout(hint: Any) -> Layout | None:
    cls = hints.origin_of(hint)
    return layout_of(cls) if isinstance(cls, type) else None


def _record(hint: Any) -> Hook:
    layout = _layout(hint)
    assert layout is not None
    cls, names = layout.cls, list(layout.fields)

    def model(value: Any, _: Any) -> Any:
        return value if isinstance(value, cls) else cls.model_validate(value, by_name=True)

    def named_tuple(value: Any, _: Any) -> Any:
        if isinstance(value, cls):
            return value
        if not isinstance(value, list | tuple) or len(value) != len(names):
            raise Mismatch(f"{len(names)} items", value)
        return by_name(dict(zip(names, value, strict=True)), hint)

    by_name = from_fields(layout, field_hints(hint))
    return model if is_pydantic(cls) else named_tuple if layout.shape is tuple else by_name


def from_fields(layout: Layout, declared: dict[str, Any]) -> Hook:
    """cattrs has such a hook, but cannot resolve the hints of many classes."""
    cls = layout.cls

    # At first use, since a field may be of the class itself.
    @functools.cache
    def steps() -> list[tuple[str, str, bool, Any, Hook]]:
        return [
            (name, field.parameter, field.default is None, declared[name], hook_for(name))
            for name, field in layout.fields.items()
            if field.parameter is not None
        ]

    def hook_for(name: str) -> Hook:
        try:
            hook = _converter.get_structure_hook(declared[name])
        except (StructureHandlerNotFoundError, TypeError):
            hook = validate
        return _or_as_it_is(hook) if hook_on(name) in layout.hooks else hook

    def construct(data: Any, _: Any) -> Any:
        if type(data) is not dict:
            if isinstance(data, cls):
                return data
            if not isinstance(data, dict):
                raise Mismatch("dict", data)
        given, errors = {}, []
        for name, parameter, required, hint, hook in steps():
            if required or name in data:
                try:
                    given[parameter] = hook(data[name], hint)
                except Exception as error:
                    error.add_note(AttributeValidationNote(name, name, hint))
                    errors.append(error)
        if errors:
            raise cattrs.ClassValidationError(cls.__name__, errors, cls)
        return cls(**given)

    return construct


def _or_as_it_is(hook: Hook) -> Hook:
    """For a field with a converter, which may make a type that we know nothing of."""

    def lenient(value: Any, hint: Any) -> Any:
        try:
            return hook(value, hint)
        except StructureHandlerNotFoundError:
            return value

    return lenient


def _union(hint: Any) -> Hook:
    options = [each for each in get_args(hint) if each is not type(None)]
    optional = len(options) < len(get_args(hint))
    layouts = [*filter(None, map(_layout, options))]
    classes = tuple(layout.cls for layout in layouts)

    @functools.cache
    def chooser() -> Callable[[Any], Any] | None:
        """By a `Literal` field, or by a field that only one of the classes has."""
        if len(layouts) == len(options) and all(e.sort in ("dataclass", "attrs") for e in layouts):
            with suppress(Exception):
                return create_default_dis_func(_converter, *options)
        return None

    def hook(value: Any, _: Any) -> Any:
        if (value is None and optional) or isinstance(value, classes) or Any in options:
            return value
        if len(options) == 1:
            return validate(value, options[0])
        if isinstance(value, dict) and (choose := chooser()) is not None:
            chosen = choose(value)
            if _has_room(chosen, value) or not any(_has_room(each, value) for each in options):
                return validate(value, chosen)
            with suppress(Mismatch):
                return _the_one_that_fits(value, options)
            return validate(value, chosen)
        return _the_one_that_fits(value, options)

    return hook


def _has_room(hint: Any, value: Any) -> bool:
    layouts = [*filter(None, map(_layout, hints.unfolded(hint)))]
    return not (isinstance(value, dict) and layouts and all(e.unknown(value) for e in layouts))


def _the_one_that_fits(value: Any, options: list[Any]) -> Any:
    found = []
    for option in options:
        with suppress(Exception):
            found.append((option, validate(value, option)))
    found = [(option, made) for option, made in found if _has_room(option, value)] or found
    found = [(option, made) for option, made in found if type(made) is type(value)] or found
    if not found:
        raise Mismatch(" or ".join(map(hints.described, options)), value)
    if any(made != found[0][1] for _, made in found[1:]):
        alike = " and ".join(hints.described(option) for option, _ in found)
        raise Mismatch(f"something that tells {alike} apart", value)
    return found[0][1]


def _is_leaf(hint: Any) -> bool:
    """A class that cattrs has no hook for."""
    if not isinstance(hint, type):
        return False
    try:
        _bare.get_structure_hook(hint)
    except StructureHandlerNotFoundError:
        return True
    return False


def _leaf(value: Any, cls: Any) -> Any:
    if cls in type(value).__mro__:
        return value
    if is_url(cls) and type(value) is str:
        return cls(value)
    if (form := standard.FORMS.get(cls)) is not None:
        return form.put_together(value, {})
    raise StructureHandlerNotFoundError(f"expected {cls.__name__}, got {type(value).__name__}", cls)


def _unresolved(value: Any, hint: Any) -> Any:
    if sort_of(type(value)) is None:
        raise NameError(f"the type {hints.described(hint)} cannot be found")
    return value


def _alias(hint: Any) -> Hook:
    meant = hints.aliased(hint)
    return lambda value, _: validate(value, meant)


def _deque(value: Any, hint: Any) -> deque[Any]:
    item = (*get_args(hint), Any)[0]
    return deque(validate(value, GenericAlias(list, item)), getattr(value, "maxlen", None))


def _ordered_dict(value: Any, hint: Any) -> OrderedDict[Any, Any]:
    return OrderedDict(validate(value, GenericAlias(dict, get_args(hint) or (Any, Any))))


def _defaultdict(value: Any, hint: Any) -> defaultdict[Any, Any]:
    key, item = get_args(hint) or (Any, Any)
    factory = getattr(value, "default_factory", None if item is Any else item)
    return defaultdict(factory, validate(value, GenericAlias(dict, (key, item))))


_bare = cattrs.Converter()

# A later hook comes before an earlier one.
_converter.register_structure_hook_func(_is_leaf, _leaf)
_converter.register_structure_hook_func(hints.is_unresolved, _unresolved)
_converter.register_structure_hook_func(
    lambda hint: isinstance(hint, TypeVar), lambda value, t: validate(value, t.__bound__ or Any)
)
_converter.register_structure_hook_func(lambda t: hints.origin_of(t) is deque, _deque)
_converter.register_structure_hook_func(lambda t: hints.origin_of(t) is OrderedDict, _ordered_dict)
_converter.register_structure_hook_func(lambda t: hints.origin_of(t) is defaultdict, _defaultdict)
_converter.register_structure_hook_factory(lambda hint: _layout(hint) is not None, _record)
_converter.register_structure_hook_factory(hints.is_alias, _alias)
_converter.register_structure_hook_factory(hints.is_union, _union)
pass_json_through_unions(_converter)
