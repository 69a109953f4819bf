"""Pickles and the adapters store a class by its module, so that name must outlive every move."""

import sys
from collections.abc import Mapping
from functools import partial
from types import ModuleType

# Modules that are gone, and that stores and pickles may still name.
_FORMER_MODULES = {
    "perdure.actors.records": "AgentInfo Counters DeadLetter Message Skill Task Timer",
    "perdure.behaviors": "Behavior",
    "perdure.operating": "NodeStatus Status",
}


def publish(names: Mapping[str, object]) -> set[tuple[str, str]]:
    """Have records and errors stored as `perdure.Name`. Returns all names of the records."""
    stored = {(path, name) for path, moved in _FORMER_MODULES.items() for name in moved.split()}
    for name, cls in names.items():
        if isinstance(cls, type) and hasattr(cls, "__dataclass_fields__"):
            stored |= {(cls.__module__, name), ("perdure", name)}
        elif not (isinstance(cls, type) and issubclass(cls, BaseException)):
            continue
        cls.__module__ = "perdure"
        # A stored class is looked up with no call of a module's `__getattr__`, which might import.
        for path in ("perdure", *(path for path in _FORMER_MODULES if (path, name) in stored)):
            setattr(sys.modules[path], name, cls)
    return stored


def restore_former_modules(package: ModuleType) -> None:
    for path, moved in _FORMER_MODULES.items():
        module = sys.modules[path] = ModuleType(path)
        vars(module)["__getattr__"] = partial(_look_up, package, moved.split())


def _look_up(package: ModuleType, names: list[str], name: str) -> object:
    if name not in names:
        raise AttributeError(name)
    return getattr(package, name)
