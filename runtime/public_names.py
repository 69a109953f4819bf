"""Pickles and the adapters store a class by its module, so that name must outlive every move."""

import sys
from collections.abc import Iterable
from dataclasses import is_dataclass
from types import ModuleType

# Modules that are gone, and that stores and pickles may still name.
_FORMER_MODULES = {
    "perdure.actors.records": "AgentInfo Counters DeadLetter Message Skill Task Timer",
    "perdure.behaviors": "Behavior",
    "perdure.operating": "NodeStatus Status",
}

# Each module and name under which a record may have been stored.
STORED_NAMES: set[tuple[str, str]] = set()


def publish(package: ModuleType, names: Iterable[str]) -> None:
    """Have the records and errors stored as `perdure.Name`, and found under their former names."""
    for name in names:
        cls = getattr(package, name)
        if isinstance(cls, type) and (is_dataclass(cls) or issubclass(cls, BaseException)):
            if is_dataclass(cls):
                STORED_NAMES.update({(cls.__module__, name), (package.__name__, name)})
            cls.__module__ = package.__name__
    for path, moved in _FORMER_MODULES.items():
        module = sys.modules[path] = ModuleType(path)
        for name in moved.split():
            setattr(module, name, getattr(package, name))
            STORED_NAMES.add((path, name))
