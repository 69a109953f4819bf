"""Describing a class for a mark, and finding the class that such a description means today."""

import enum
import functools
import sys
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, Generic

from perdure.persist.values import loaded
from perdure.persist.values.hints import described
from perdure.persist.values.layouts import Layout, layout_of
from perdure.persist.values.marks import Kind

_NO_BASES = (Generic, object, tuple)
# Classes that share a base from one of these packages are not related by that.
_FOUNDATIONS = frozenset(("abc", "builtins", "collections", "enum", "pydantic", "typing"))


def is_url(cls: Any) -> bool:
    """One of pydantic's, such as `HttpUrl`."""
    return isinstance(cls, type) and any(
        base.__module__.startswith(("pydantic.", "pydantic_core."))
        and "unicode_string" in vars(base)
        for base in cls.__mro__
    )


def sort_of(cls: type) -> str | None:
    if (layout := layout_of(cls)) is not None:
        return layout.sort
    if issubclass(cls, enum.Enum):
        return "enum"
    return "url" if is_url(cls) else None


def digest(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


def field_digest(name: str, hint: Any) -> str:
    return digest(f"{name}: {described(hint)}")


@functools.lru_cache(maxsize=4096)
def kind_of(cls: type) -> Kind:
    named = loaded.unparameterized(cls)
    kind = Kind(sort_of(cls) or "", named.__qualname__, named.__module__)
    if (layout := layout_of(cls)) is None:
        return kind
    return kind._replace(
        bases=_words(_bare_name(base) for base in named.__mro__[1:] if base not in _NO_BASES),
        fields=_words(field_digest(name, hint) for name, hint in layout.hints.items()),
        hooks=_words(map(digest, layout.hooks)),
        peers=_words({*map(_bare_name, _look_alikes(layout))} - {kind.bare_name}),
        positions=" ".join(layout.fields) if layout.shape is tuple else "",
    )


def _words(words: Iterable[str]) -> str:
    return " ".join(sorted(set(words)))


def _bare_name(cls: type) -> str:
    return loaded.unparameterized(cls).__qualname__.rpartition(".")[2]


def _look_alikes(layout: Layout) -> list[type]:
    bases = [b for b in layout.cls.__mro__[1:] if b.__module__.split(".")[0] not in _FOUNDATIONS]
    module = getattr(sys.modules.get(layout.cls.__module__), "__dict__", {})
    near = [cls for cls in list(module.values()) if issubclass(type(cls), type)]
    near += [cls for base in bases for cls in loaded.descendants(base)]
    return [cls for cls in near if _field_names(cls) == layout.fields.keys()]


def _field_names(cls: type) -> Any:
    # Asking a model's layout would complete a model that may not be ready for it.
    if (declared := getattr(cls, "__pydantic_fields__", None)) is not None:
        return declared.keys()
    return None if (layout := layout_of(cls)) is None else layout.fields.keys()


class NoSuchClass(LookupError):
    pass


def by_name(kind: Kind, wanted: Sequence[type], *, anywhere: bool) -> type | None:
    """The class of that name among `wanted` and their subclasses, in whichever module it is now.

    With `anywhere`, any other class that is loaded will do as well.
    """
    cls = _by_name(kind, wanted, anywhere)
    if cls is None or not getattr(cls, "__pydantic_generic_metadata__", {}).get("parameters"):
        return cls
    # A kind has the name of `Page`, and the fields of `Page[int]`.
    forms = [
        cls,
        *(each for each in loaded.descendants(cls) if loaded.unparameterized(each) is cls),
    ]
    return next((each for each in forms if kind_of(each).fields == kind.fields), cls)


def _by_name(kind: Kind, wanted: Sequence[type], anywhere: bool) -> type | None:
    same = [c for c in wanted if loaded.has_name(loaded.unparameterized(c), kind.module, kind.name)]
    if same:
        return same[0] if len(same) == 1 and sort_of(same[0]) else _called(kind, same)
    # A name that was kept for a renamed class leads to it too.
    there = loaded.in_module(kind.module, kind.name)
    if there is not None and sort_of(there) and any(cls in there.__mro__ for cls in wanted):
        return there
    bases = [cls for cls in wanted if cls.__module__ not in ("builtins", "collections.abc")]
    family = [*wanted, *(each for base in bases for each in loaded.descendants(base))]
    if (found := _called(kind, family)) is not None or not anywhere:
        return found
    if there is not None and sort_of(there) == kind.sort:
        return there
    namesakes = (cls for cls in loaded.descendants(object) if cls.__name__ == kind.bare_name)
    with suppress(NoSuchClass):
        return _called(kind, [cls for cls in namesakes if _is_unchanged(cls, kind)])
    return None


def _is_unchanged(cls: type, kind: Kind) -> bool:
    return sort_of(cls) == kind.sort and (
        loaded.has_name(cls, kind.module, kind.name) or kind_of(cls).fields == kind.fields
    )


def _called(kind: Kind, classes: Sequence[type]) -> type | None:
    found = _narrowed(
        [cls for cls in classes if _bare_name(cls) == kind.bare_name and sort_of(cls)],
        lambda cls: loaded.unparameterized(cls).__qualname__ == kind.name,
        lambda cls: cls.__module__ == kind.module,
        lambda cls: kind_of(cls).fields == kind.fields,
    )
    return _only(kind, found)


def _narrowed(classes: list[type], *preferences: Callable[[type], bool]) -> list[type]:
    for prefer in preferences:
        classes = [cls for cls in classes if prefer(cls)] or classes
    return classes


def _only(kind: Kind, classes: list[type]) -> type | None:
    """Classes of one full name are one that was defined again, and the first is the newest."""
    names = {f"{cls.__module__}.{cls.__qualname__}" for cls in map(loaded.unparameterized, classes)}
    if len(names) > 1:
        raise NoSuchClass(f"a {kind} could now be {' or '.join(sorted(names))}; {_cure(kind)}")
    return classes[0] if classes else None


def not_loaded(kind: Kind) -> NoSuchClass:
    return NoSuchClass(f"it holds a {kind}, and no such class is loaded; {_cure(kind)}")


def _cure(kind: Kind) -> str:
    return f"import its module, or keep its old name there, as in `{kind.bare_name} = NewName`"


def renamed(kind: Kind, wanted: Sequence[type], fits: Callable[[type], bool]) -> type | None:
    """The class in the place of one whose name is not found. It never picks among equals."""
    bases = [cls for cls in wanted if _bare_name(cls) in kind.bases.split()]
    if bases and loaded.in_module(kind.module, kind.name) is None:
        # The base would lose what the subclass adds. If its module is not loaded, it may be there.
        heirs = [cls for base in bases for cls in loaded.descendants(base)]
        heirs = [cls for cls in heirs if kind.module in sys.modules and fits(cls)]
        if found := _successor(kind, [c for c in heirs if kind_of(c).fields == kind.fields]):
            return found
        raise not_loaded(kind)
    return _successor(kind, [cls for cls in wanted if fits(cls)])


def _successor(kind: Kind, classes: list[type]) -> type | None:
    others = [cls for cls in classes if _bare_name(cls) not in kind.peers.split()]
    return _only(kind, _narrowed(others, lambda cls: kind_of(cls).fields == kind.fields))
