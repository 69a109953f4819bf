"""Type hints, with their forward references, aliases and type variables resolved."""

import inspect
import sys
import types
import typing
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any, ForwardRef, Literal, TypeVar, Union, get_args, get_origin

from perdure.persist.values import loaded

T = TypeVar("T")

# `as_type=Strict[Order]` refuses a stored field that its class lacks, at any depth.
Strict = Annotated[T, "perdure.Strict"]

_WRAPPERS = (Annotated, typing.Final, typing.Required, typing.NotRequired)


def origin_of(hint: Any) -> Any:
    return get_origin(hint) or hint


def is_union(hint: Any) -> bool:
    return get_origin(hint) in (Union, types.UnionType)


def is_unresolved(hint: Any) -> bool:
    return isinstance(hint, str | ForwardRef)


def is_strict(hint: Any) -> bool:
    return get_origin(hint) is Annotated and any(
        type(note) is str and note == "perdure.Strict" for note in hint.__metadata__
    )


def is_typed_dict(cls: Any) -> bool:
    # `typing.is_typeddict` does not know those of typing_extensions.
    return isinstance(cls, type) and hasattr(cls, "__required_keys__")


def is_alias(hint: Any) -> bool:
    """Made by a `type` statement, or by its stand-in from typing_extensions."""
    return type(origin_of(hint)).__name__ == "TypeAliasType"


def aliased(hint: Any) -> Any:
    alias = origin_of(hint)
    given = dict(zip(alias.__type_params__, get_args(hint), strict=False))
    return substituted(_evaluated(alias.__value__, alias), given)


def unfolded(hint: Any) -> Iterator[Any]:
    """The hint, and each that it stands for: the members of a union, the value of an alias."""
    yield hint
    origin, args = origin_of(hint), get_args(hint)
    inner: Any = ()
    if is_union(hint):
        inner = args
    elif origin in _WRAPPERS:
        inner = args[:1] or [Any]
    elif origin is Literal:
        inner = map(type, args)
    elif isinstance(hint, typing.NewType):
        inner = [hint.__supertype__]
    elif isinstance(hint, TypeVar):
        inner = hint.__constraints__ or [hint.__bound__ or Any]
    elif is_alias(hint):
        inner = [aliased(hint)]
    for each in inner:
        yield from unfolded(each)


def substituted(hint: Any, given: Mapping[Any, Any]) -> Any:
    if isinstance(hint, TypeVar):
        return given.get(hint, hint)
    if given and get_origin(hint) and (variables := getattr(hint, "__parameters__", ())):
        # Those for any number of arguments, such as a `ParamSpec`, say nothing of stored data.
        with suppress(TypeError):
            return hint[tuple(given.get(variable, variable) for variable in variables)]
    return hint


def arguments_of(hint: Any) -> dict[Any, Any]:
    """What `Box[int]` gives to the type variables of `Box`."""
    return dict(zip(getattr(get_origin(hint), "__parameters__", ()), get_args(hint), strict=False))


def resolved(cls: type, annotations: Mapping[str, Any]) -> dict[str, Any]:
    """The hints of a class's fields. One that names what cannot be found stays a `ForwardRef`."""
    given: dict[type, dict[Any, Any]] = {}
    owners: dict[str, type] = {}
    for base in cls.__mro__:
        for parent in vars(base).get("__orig_bases__", ()):
            arguments = arguments_of(parent).items()
            passed = {variable: substituted(a, given.get(base, {})) for variable, a in arguments}
            given.setdefault(origin_of(parent), passed)
        with suppress(NameError):
            owners = dict.fromkeys(inspect.get_annotations(base), base) | owners
    return {
        name: substituted(_evaluated(hint, owner := owners.get(name, cls)), given.get(owner, {}))
        for name, hint in annotations.items()
    }


def _evaluated(hint: Any, owner: Any) -> Any:
    """`owner` is the class or the alias in which the hint was written."""
    holder = type("Holder", (), {"__annotations__": {"field": hint}})
    module = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    held = getattr(owner, "__dict__", {})
    names = {name: inner for name, inner in held.items() if isinstance(inner, type)}
    names |= {each.__name__: each for each in (owner, *getattr(owner, "__type_params__", ()))}
    while True:
        try:
            return typing.get_type_hints(holder, module, names, include_extras=True)["field"]
        except NameError as error:
            missing = str(error.name)
            if missing in names or (found := _neighbour(owner, missing)) is None:
                break
            names[missing] = found
        except Exception:  # An annotation may be any text.
            break
    return ForwardRef(repr(hint if isinstance(hint, str) else described(hint)))


def _neighbour(owner: Any, name: str) -> type | None:
    """A class of the function in which `owner` was defined, or of one around that."""
    scope = getattr(owner, "__qualname__", "")
    while "." in scope:
        scope = scope.rpartition(".")[0]
        if found := loaded.named(owner.__module__, f"{scope}.{name}"):
            return found[0]
    return None


def described(hint: Any) -> str:
    """The same text for the same hint, wherever its classes are and however it is spelled."""
    origin, args = origin_of(hint), get_args(hint)
    if is_union(hint):
        return "|".join(sorted(map(described, args)))
    if origin is Annotated:
        return described(args[0])
    if isinstance(hint, ForwardRef):
        return hint.__forward_arg__
    name = getattr(origin, "__name__", None) or repr(origin)
    if is_typed_dict(origin):
        name += "{}"
    return f"{name}[{','.join(map(described, args))}]" if args else name
