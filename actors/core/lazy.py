"""There are hundreds of operations, and a command uses few. So each is loaded at first use."""

import threading
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeVar

T = TypeVar("T")

# All of a dataclass that is asked for before it has an instance.
_GENERATED = ("__init__", "__dataclass_fields__", "__dataclass_params__", "__match_args__")
_lock = threading.RLock()


class Registry(dict[str, T]):
    """A store or another node may name what no module that is loaded has declared."""

    def __missing__(self, name: str) -> T:
        import_module("perdure.actors.catalog")
        if name not in self:
            raise KeyError(name)
        return self[name]


class _StandIn:
    def __init__(self, cls: type, name: str) -> None:
        self._cls = cls
        self._name = name

    def __get__(self, instance: object, owner: type) -> Any:
        cls = self._cls
        with _lock:
            if vars(cls)[self._name] is self:
                # On a copy, so that no other thread meets the class half made.
                own = {name: value for name, value in vars(cls).items() if name not in _GENERATED}
                made: Any = dataclass(type(cls.__name__, cls.__bases__, own), repr=False, eq=False)
                for name in (*made.__dataclass_fields__, *_GENERATED):
                    if name in vars(made):
                        setattr(cls, name, vars(made)[name])
                    elif name in own:
                        delattr(cls, name)
        found = vars(cls)[self._name]
        return found.__get__(instance, owner) if callable(found) else found


def lazy_dataclass(cls: type[T]) -> type[T]:
    for name in _GENERATED:
        setattr(cls, name, _StandIn(cls, name))
    return cls
