"""Values that keep their classes, since a host has no `as_type=` with which to ask for them.

An instance of a dataclass, an attrs class, a pydantic model or an enum is stored as its fields
beside `"$class": "module.Name"`. Reading imports nothing and calls no `__init__`: the class must
be one of those four sorts, and already loaded.
"""

import enum
from collections.abc import Callable, Mapping
from typing import Any

from perdure.persist.errors import TooLarge, UnsupportedValue
from perdure.persist.values import codec, loaded, standard
from perdure.persist.values.kinds import sort_of
from perdure.persist.values.layouts import Layout, is_pydantic, layout_of
from perdure.persist.values.records import Encoded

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
        if _is_bare(value):
            return value
        marked = {name: self.mark(item, depth + 1) for name, item in _fields_of(value).items()}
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
        # `RootModel[int](1)` is not equal to `RootModel(1)`, so there the parameter must stay.
        cls = cls if sort_of(cls) == "root" else loaded.unparameterized(cls)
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
            found = loaded.in_module(".".join(parts[:split]), ".".join(parts[split:]))
            if found is not None:
                return found
        return None


def _is_bare(member: Any) -> bool:
    cls = type(member)
    if cls in (tuple, frozenset):
        return all(map(_is_bare, member))
    return cls is str or (sort_of(cls) is None and cls not in standard.FORMS)


def _layout(cls: type) -> Layout | None:
    layout = layout_of(cls)
    return None if layout is None or layout.shape is tuple else layout


def _fields_of(value: Any) -> dict[str, Any]:
    if isinstance(value, enum.Enum):
        return {"value": value.value}
    if (layout := _layout(type(value))) is None:
        # The codec takes it, but gives classes back only to a reader with an `as_type`.
        raise UnsupportedValue(f"a {type(value).__name__} cannot be stored by an adapter")
    try:
        fields = layout.fields_of(value)
    except ValueError as error:
        raise UnsupportedValue(f"a {type(value).__name__} cannot be stored: {error}") from None
    if missing := ", ".join(layout.missing(fields)):
        raise UnsupportedValue(f"a {type(value).__name__} cannot be stored without its {missing}")
    unset = sorted(layout.unset_in(value))
    return fields | ({_UNSET: unset} if unset else {})


def _build(cls: Any, stored: dict[str, Any]) -> Any:
    if issubclass(cls, enum.Enum):
        return cls(stored["value"])
    if (layout := _layout(cls)) is None:
        raise TypeError("it is not a dataclass, an attrs class, a pydantic model or an enum")
    unset = stored.pop(_UNSET, ())
    if missing := ", ".join(layout.missing(stored)):
        raise TypeError(f"the stored value lacks {missing}")
    if (extra := stored.keys() - layout.fields.keys()) and not layout.keeps_extras:
        raise TypeError(f"the class has no field {', '.join(sorted(extra))}")
    instance = layout.assemble(stored)
    layout.put_hidden(instance, unset, {})
    if is_pydantic(cls):
        # This form has no private attributes, so the model makes them, as in `model_construct`.
        instance.model_post_init(None)
        vars(instance).update({name: stored[name] for name in layout.fields if name in stored})
    return instance
