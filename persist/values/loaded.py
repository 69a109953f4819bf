"""Finding a class among those that are loaded. Nothing here imports."""

import sys
from typing import Any


def in_module(module: str, name: str) -> type | None:
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        # Not `getattr`, with which a module may import others.
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else None


def descendants(cls: type) -> list[type]:
    """Of those with one base the newest comes first, since a class may be defined again."""
    found: dict[int, type] = {}
    waiting: list[type] = type.__subclasses__(cls)
    while waiting:
        if id(subclass := waiting.pop()) not in found:
            found[id(subclass)] = subclass
            waiting += type.__subclasses__(subclass)
    return list(found.values())


def named(module: str, name: str) -> list[type]:
    """This also finds a class that was defined inside a function, which takes far longer."""
    if (found := in_module(module, name)) is not None:
        return [found]
    return [cls for cls in descendants(object) if has_name(cls, module, name)]


def has_name(cls: type, module: str, name: str) -> bool:
    return cls.__qualname__ == name and cls.__module__ == module


def unparameterized(cls: type) -> type:
    """pydantic makes a class `Page[int]` on demand, so only `Page` can be found again."""
    return vars(cls).get("__pydantic_generic_metadata__", {}).get("origin") or cls
