"""The sorts of class that have fields: how to take an instance apart, and put one together.

Putting one together runs none of the class's hooks, which is our word for all that its constructor
does to the fields: `__post_init__`, converters, validators and constraints.
"""

import copy
import dataclasses
import enum
import functools
import re
import types
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import attrs

from perdure.persist.values import hints

# Hooks that may change any field, and that may turn the fields of an earlier version into today's.
AFTER, BEFORE = "after", "before"

_ATTRS_HASH = "_attrs_cached_hash"
_ABSENT = object()

# It is given the instance, which has the fields before this one.
Default = Callable[[Any], Any]


class Field(NamedTuple):
    annotation: Any
    # Its name in the constructor, if that takes it.
    parameter: str | None
    default: Default | None


def hook_on(field: str) -> str:
    return f"on {field}"


def is_pydantic(cls: Any) -> bool:
    # By attribute, so that a program without models never pays for importing pydantic.
    return isinstance(cls, type) and hasattr(cls, "model_validate") and hasattr(cls, "model_fields")


class Layout:
    sort: str
    # What holds the fields in the plain form.
    shape: type | None = dict
    # Whether it keeps what is given besides its fields, and whether it refuses that.
    keeps_extras = forbids_extras = False

    def __init__(self, cls: Any) -> None:
        self.cls = cls

    @functools.cached_property
    def fields(self) -> dict[str, Field]:
        return dict(self._fields())

    @functools.cached_property
    def hints(self) -> dict[str, Any]:
        return hints.resolved(self.cls, {name: f.annotation for name, f in self.fields.items()})

    @functools.cached_property
    def hooks(self) -> frozenset[str]:
        return frozenset(self._hooks())

    @functools.cached_property
    def aliases(self) -> dict[str, str]:
        """The field for each other name under which it may be given."""
        return {}

    def _fields(self) -> Iterator[tuple[str, Field]]:
        raise NotImplementedError

    def _hooks(self) -> Iterator[str]:
        raise NotImplementedError

    def unknown(self, names: Iterable[Any]) -> list[Any]:
        """Those of the names that an instance has no place for."""
        if self.keeps_extras:
            return []
        return [name for name in names if name not in self.fields and name not in self.aliases]

    def missing(self, names: Collection[Any]) -> list[str]:
        """The fields that have no default, and are not among the names."""
        return sorted(n for n, f in self.fields.items() if f.default is None and n not in names)

    def fields_of(self, value: Any) -> dict[str, Any]:
        """A field that was never given a value is left out."""
        found = {name: getattr(value, name, _ABSENT) for name in self.fields}
        return {name: item for name, item in found.items() if item is not _ABSENT}

    def plain_form(self, fields: dict[str, Any]) -> Any:
        return fields

    def unset_in(self, value: Any) -> Collection[str]:
        return ()

    def private_of(self, value: Any) -> dict[str, Any]:
        return {}

    def attributes_of(self, value: Any, fields: dict[str, Any]) -> dict[str, Any]:
        """What the instance holds besides its fields, such as what `__post_init__` derived."""
        held = getattr(value, "__dict__", {})
        found = {name: held[name] for name in held if name not in self.fields}
        for name, slot in self._other_slots.items():
            with suppress(AttributeError):
                found[name] = slot.__get__(value)
        return {
            # A hash holds only in the process that computed it.
            name: None if name == _ATTRS_HASH else item
            for name, item in found.items()
            if name in fields or not self._is_bookkeeping(name)
        }

    def _is_bookkeeping(self, name: str) -> bool:
        cached = isinstance(getattr(self.cls, name, None), functools.cached_property)
        return cached or name.startswith("__")

    @functools.cached_property
    def _other_slots(self) -> dict[str, Any]:
        return {
            name: slot
            for base in self.cls.__mro__
            for name, slot in vars(base).items()
            if isinstance(slot, types.MemberDescriptorType)
            and name not in self.fields
            and not name.startswith("__")
        }

    def construct(self, fields: dict[str, Any]) -> Any:
        """Through the constructor, with all its hooks."""
        given = {
            field.parameter: fields[name]
            for name, field in self.fields.items()
            if field.parameter and name in fields
        }
        return self.cls(**given)

    def assemble(self, fields: dict[str, Any]) -> Any:
        """With no hooks. A field that is not given gets its default, if it has one."""
        instance = self._blank()
        for name, field in self.fields.items():
            if name in fields:
                self.put(instance, name, fields[name])
            elif field.default is not None:
                self.put(instance, name, field.default(instance))
        return instance

    def _blank(self) -> Any:
        try:
            return object.__new__(self.cls)
        except TypeError:  # It derives from a class with state of its own, such as `Exception`.
            return self.cls.__new__(self.cls)

    def put(self, instance: Any, name: str, value: Any) -> None:
        object.__setattr__(instance, name, value)

    def put_hidden(self, instance: Any, unset: Collection[str], private: dict[str, Any]) -> None:
        """What `unset_in` and `private_of` gave."""


def _constant(value: Any) -> Default:
    return lambda _: value


def _made_by(factory: Callable[[], Any]) -> Default:
    return lambda _: factory()


def _has_own_init(cls: Any) -> bool:
    """One that was generated has no file."""
    code = getattr(cls.__init__, "__code__", None)
    return code is not None and not code.co_filename.startswith("<")


class _Dataclass(Layout):
    sort = "dataclass"

    def _fields(self) -> Iterator[tuple[str, Field]]:
        described = getattr(self.cls, "__pydantic_fields__", {})
        for field in dataclasses.fields(self.cls):
            default = None
            if field.name in described:
                default = _pydantic_default(described[field.name])
            elif field.default is not dataclasses.MISSING:
                default = _constant(field.default)
            elif field.default_factory is not dataclasses.MISSING:
                default = _made_by(field.default_factory)
            yield field.name, Field(field.type, field.name if field.init else None, default)

    def _hooks(self) -> Iterator[str]:
        validated = hasattr(self.cls, "__pydantic_fields__")
        if validated:
            yield from _pydantic_hooks(self.cls)
        if hasattr(self.cls, "__post_init__") or (_has_own_init(self.cls) and not validated):
            yield AFTER


class _Attrs(Layout):
    sort = "attrs"

    def _fields(self) -> Iterator[tuple[str, Field]]:
        for field in attrs.fields(self.cls):
            default = None if field.default is attrs.NOTHING else _constant(field.default)
            if isinstance(made := field.default, attrs.Factory):  # type: ignore[arg-type]
                default = made.factory if made.takes_self else _made_by(made.factory)
            yield field.name, Field(field.type or Any, field.alias if field.init else None, default)

    def _hooks(self) -> Iterator[str]:
        yield from (hook_on(f.name) for f in attrs.fields(self.cls) if f.converter or f.validator)
        if hasattr(self.cls, "__attrs_post_init__") or _has_own_init(self.cls):
            yield AFTER


class _NamedTuple(Layout):
    sort, shape = "tuple", tuple

    def _fields(self) -> Iterator[tuple[str, Field]]:
        declaring = next(base for base in self.cls.__mro__ if "_fields" in vars(base))
        annotations, defaults = declaring.__annotations__, self.cls._field_defaults
        for name in self.cls._fields:
            default = _constant(defaults[name]) if name in defaults else None
            yield name, Field(annotations.get(name, Any), name, default)

    def _hooks(self) -> Iterator[str]:
        return iter(())

    def plain_form(self, fields: dict[str, Any]) -> Any:
        return tuple(fields.values())

    def assemble(self, fields: dict[str, Any]) -> Any:
        given = self.cls._field_defaults | fields
        return tuple.__new__(self.cls, [given[name] for name in self.fields])


def _pydantic_default(info: Any) -> Default | None:
    if info.is_required():
        return None
    return lambda instance: info.get_default(
        call_default_factory=True, validated_data=getattr(instance, "__dict__", {})
    )


def _pydantic_hooks(cls: Any) -> Iterator[str]:
    declared = cls.__pydantic_decorators__
    for each in (*declared.model_validators.values(), *declared.root_validators.values()):
        yield AFTER if each.info.mode == "after" else BEFORE
    for each in (*declared.field_validators.values(), *declared.validators.values()):
        yield from (AFTER if name == "*" else hook_on(name) for name in each.info.fields)
    for name, info in cls.__pydantic_fields__.items():
        if info.metadata or "Validator(" in repr(info.annotation):
            yield hook_on(name)
        # A function is shown with its address, which differs in each process.
        yield from (re.sub("<.*>", "", f"{name} {rule!r}") for rule in info.metadata)
    config = getattr(cls, "model_config", None) or getattr(cls, "__pydantic_config__", {})
    yield from (f"{key} {setting}" for key, setting in config.items() if key.startswith("str_"))


class _Model(Layout):
    sort = "model"

    def __init__(self, cls: Any) -> None:
        super().__init__(cls)
        self.keeps_extras = cls.model_config.get("extra") == "allow"
        self.forbids_extras = cls.model_config.get("extra") == "forbid"

    def _fields(self) -> Iterator[tuple[str, Field]]:
        # pydantic leaves forward references until the first validation, which may never come.
        if not self.cls.__pydantic_complete__ and self.cls.model_fields:
            self.cls.model_rebuild(raise_errors=False)
        for name, info in self.cls.model_fields.items():
            yield name, Field(info.annotation, name, _pydantic_default(info))

    def _hooks(self) -> Iterator[str]:
        if self.fields:
            yield from _pydantic_hooks(self.cls)
        # pydantic has a `model_post_init` of its own for private attributes.
        after = getattr(self.cls.model_post_init, "__wrapped__", self.cls.model_post_init)
        if self.cls.__pydantic_custom_init__ or not after.__module__.startswith("pydantic."):
            yield AFTER

    @functools.cached_property
    def aliases(self) -> dict[str, str]:
        found = {}
        for name, info in self.cls.model_fields.items():
            for alias in getattr(info.validation_alias, "choices", [info.validation_alias]):
                if isinstance(alias, str):
                    found[alias] = name
        return found

    def fields_of(self, value: Any) -> dict[str, Any]:
        fields = {name: item for name, item in vars(value).items() if not name.startswith("_")}
        extras = value.__pydantic_extra__ or {}
        if both := fields.keys() & extras.keys():
            raise ValueError(f"{min(both)} is both a field of {self.cls.__name__} and an extra")
        return fields | extras

    def unset_in(self, value: Any) -> Collection[str]:
        return set(self.fields).difference(value.model_fields_set)

    def private_of(self, value: Any) -> dict[str, Any]:
        return value.__pydantic_private__ or {}

    def construct(self, fields: dict[str, Any]) -> Any:
        return self.cls.model_validate(self.plain_form(fields), by_name=True)

    def assemble(self, fields: dict[str, Any]) -> Any:
        instance = super().assemble(fields)
        extras = {name: item for name, item in fields.items() if name not in self.fields}
        private = {
            name: _private_default(info, instance)
            for name, info in self.cls.__private_attributes__.items()
        }
        state = {
            "__pydantic_fields_set__": {n for n in fields if self.keeps_extras or n not in extras},
            "__pydantic_extra__": extras if self.keeps_extras else None,
            "__pydantic_private__": {n: v for n, v in private.items() if v is not _ABSENT}
            if private
            else None,
        }
        for name, item in state.items():
            # A root model has no slots for the last two.
            if item is not None or self.shape is dict:
                object.__setattr__(instance, name, item)
        return instance

    def put(self, instance: Any, name: str, value: Any) -> None:
        vars(instance)[name] = value

    def put_hidden(self, instance: Any, unset: Collection[str], private: dict[str, Any]) -> None:
        instance.__pydantic_fields_set__.difference_update(unset)
        for name in self.cls.__private_attributes__:
            if name in private:
                instance.__pydantic_private__[name] = private[name]


def _private_default(info: Any, instance: Any) -> Any:
    if info.default_factory is None:
        undefined = type(info.default).__name__ == "PydanticUndefinedType"
        return _ABSENT if undefined else copy.deepcopy(info.default)
    if getattr(info, "default_factory_takes_validated_data", False):
        return info.default_factory(vars(instance))
    return info.default_factory()


class _RootModel(_Model):
    sort, shape = "root", None

    def fields_of(self, value: Any) -> dict[str, Any]:
        return {"root": value.root}

    def plain_form(self, fields: dict[str, Any]) -> Any:
        return fields["root"]


@functools.lru_cache(maxsize=4096)
def layout_of(cls: Any) -> Layout | None:
    if not isinstance(cls, type) or issubclass(cls, enum.Enum):
        return None
    if issubclass(cls, tuple) and hasattr(cls, "_field_defaults"):
        return _NamedTuple(cls)
    if dataclasses.is_dataclass(cls):
        return _Dataclass(cls)
    if attrs.has(cls):
        return _Attrs(cls)
    if is_pydantic(cls):
        return _RootModel(cls) if cls.__pydantic_root_model__ else _Model(cls)  # type: ignore[attr-defined]
    return None
