"""Values that keep their classes, since a host has no `as_type=` with which to ask for them.

An instance of a dataclass, an attrs class, a pydantic model or an enum is stored as its fields
beside `"$class": "module.Name"`. Reading imports nothing and calls no `__init__`: the class must
be one of those four sorts, and already loaded.
"""

import dataclasses
import enum
import sys
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from perdure.persist.errors import TooLarge, UnsupportedValue
from perdure.persist.values import codec
from perdure.persist.values.records import Encoded
from perdure.persist.values.structuring import is_pydantic

__all__ = ["Classes"]

_MARK = "$class"
_UNSET = "$unset"
# For those that JSON objects and the codec cannot hold once their members are marked.
_CONTAINERS: dict[str, Callable[[Any], Any]] = {"dict": dict, "set": set, "frozenset": frozenset}


class Classes:
    """`named` gives the class for a stored name, where it is no longer found under that name."""

    def __init__(self, named: Mapping[str, type] | None = None) -> None:
        self._named = dict(named or {})

    def encode(self, value: Any) -> Encoded:
        return codec.encode(self.mark(value))

    def decode(self, text: bytes, what: str) -> Any:
        value = codec.decode(text)
        return self.restore(value, what) if _MARK.encode() in text else value

    def mark(self, value: Any, depth: int = 0) -> Any:
        if depth > codec.NESTING_MAX:
            raise TooLarge(f"the value's nesting is over {codec.NESTING_MAX} levels, or circular")
        cls = type(value)
        if cls is list or cls is tuple:
            return cls(self.mark(item, depth + 1) for item in value)
        if cls is dict and _MARK not in value and all(map(_is_bare, value)):
            return {key: self.mark(item, depth + 1) for key, item in value.items()}
        if cls is dict or (cls in (set, frozenset) and not all(map(_is_bare, value))):
            members = [list(pair) for pair in value.items()] if cls is dict else list(value)
            return {_MARK: cls.__name__, "items": self.mark(members, depth + 1)}
        if (fields := _fields_of(value)) is None:
            return value
        marked = {name: self.mark(item, depth + 1) for name, item in fields.items()}
        if _MARK in marked:
            raise UnsupportedValue(f"a {cls.__name__} cannot be stored with a field named {_MARK}")
        return {_MARK: self._name_of(cls), **marked}

    def restore(self, value: Any, what: str) -> Any:
        cls = type(value)
        if cls is list or cls is tuple:
            return cls(self.restore(item, what) for item in value)
        if cls is not dict:
            return value
        fields = {key: self.restore(item, what) for key, item in value.items()}
        if (name := fields.pop(_MARK, None)) is None:
            return fields
        if name in _CONTAINERS:
            return _CONTAINERS[name](fields["items"])
        if (found := self._find(name)) is None:
            raise UnsupportedValue(
                f"{what} holds a {name}, and no such class is loaded; import its module, or say "
                f"what it has become with classes={{{name!r}: NewClass}}"
            )
        try:
            return _build(found, fields)
        except (LookupError, TypeError, ValueError) as error:
            raise UnsupportedValue(f"{what} cannot be read as {name}: {error}") from error

    def _name_of(self, cls: Any) -> str:
        # `Page[int]` is made on demand, so only `Page` can be found again.
        cls = getattr(cls, "__pydantic_generic_metadata__", {}).get("origin") or cls
        for name in (f"{cls.__module__}.{cls.__qualname__}", *self._named):
            if self._find(name) is cls:
                return name
        raise UnsupportedValue(
            f"a {cls.__qualname__} cannot be stored, since its class could not be found again; "
            "define it at the top of a module, or give it a name with classes="
        )

    def _find(self, name: str) -> Any:
        if name in self._named:
            return self._named[name]
        parts = name.split(".")
        for split in range(len(parts) - 1, 0, -1):
            found: Any = sys.modules.get(".".join(parts[:split]))
            for part in parts[split:]:
                # Not `getattr`, with which a module may import others.
                found = getattr(found, "__dict__", {}).get(part)
            if isinstance(found, type):
                return found
        return None


def _is_bare(member: Any) -> bool:
    if type(member) in (tuple, frozenset):
        return all(map(_is_bare, member))
    return _fields_of(member) is None


def _fields_of(value: Any) -> dict[str, Any] | None:
    cls = type(value)
    if cls is str:
        return None
    if isinstance(value, enum.Enum):
        return {"value": value.value}
    if is_pydantic(cls):
        unset = sorted(cls.model_fields.keys() - value.model_fields_set)
        return dict(value) | ({_UNSET: unset} if unset else {})
    defaults = _defaults_of(cls)
    return None if defaults is None else {name: getattr(value, name) for name in defaults}


def _defaults_of(cls: Any) -> dict[str, Callable[[], Any] | None] | None:
    """Each field of a record class, with what makes its default if it has one."""

    def maker(default: Any, factory: Any = dataclasses.MISSING) -> Any:
        if isinstance(default, attrs.Factory):  # type: ignore[arg-type]
            return None if default.takes_self else default.factory
        if default is not dataclasses.MISSING and default is not attrs.NOTHING:
            return lambda: default
        return None if factory is dataclasses.MISSING else factory

    if dataclasses.is_dataclass(cls):
        return {f.name: maker(f.default, f.default_factory) for f in dataclasses.fields(cls)}
    if attrs.has(cls):
        return {f.name: maker(f.default) for f in attrs.fields(cls)}
    return None


def _check_fit(stored: dict[str, Any], required: set[str], allowed: set[str]) -> None:
    if missing := required - stored.keys():
        raise TypeError(f"the stored value lacks {', '.join(sorted(missing))}")
    if extra := stored.keys() - allowed:
        raise TypeError(f"the class has no field {', '.join(sorted(extra))}")


def _build(cls: Any, stored: dict[str, Any]) -> Any:
    if issubclass(cls, enum.Enum):
        return cls(stored["value"])
    if is_pydantic(cls):
        unset = stored.pop(_UNSET, ())
        required = {name for name, field in cls.model_fields.items() if field.is_required()}
        extras = stored if cls.model_config.get("extra") == "allow" else ()
        _check_fit(stored, required, {*cls.model_fields, *extras})
        model = cls.model_construct(stored.keys() - unset, **stored)
        # It takes a name for an alias first, and one field's alias may be another's name.
        vars(model).update({name: stored[name] for name in cls.model_fields if name in stored})
        return model
    if (defaults := _defaults_of(cls)) is None:
        raise TypeError("it is not a dataclass, an attrs class, a pydantic model or an enum")
    _check_fit(stored, {name for name, make in defaults.items() if make is None}, set(defaults))
    instance = cls.__new__(cls)
    for name, make in defaults.items():
        object.__setattr__(instance, name, make() if make and name not in stored else stored[name])
    return instance
