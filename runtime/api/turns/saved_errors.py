"""An error that a finished part has caught, in a form from which it can be raised again."""

import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from perdure.persist.errors import Error
from perdure.persist.values import codec
from perdure.persist.values.records import Encoded


@dataclass(frozen=True)
class SavedError:
    # Its class and that class's bases, each as a module and a name.
    classes: list[tuple[str, str]]
    args: Encoded
    attributes: dict[str, Encoded]


def save_error(error: Exception) -> SavedError:
    """What cannot be stored of it is left out."""
    args, attributes = codec.encode([str(error)[:10_000]]), {}
    with suppress(Error):
        args = codec.encode(list(error.args))
    for name, value in vars(error).items():
        with suppress(Error):
            attributes[name] = codec.encode(value)
    classes = [(cls.__module__, cls.__qualname__) for cls in type(error).__mro__]
    return SavedError(classes, args, attributes)


def _subclasses(cls: type) -> list[type]:
    direct: list[type] = type.__subclasses__(cls)
    return [found for each in direct for found in (each, *_subclasses(each))]


def _find(module: str, name: str) -> Any:
    """Imports nothing. Of the classes that a function has made, the latest is meant."""
    if "<locals>" in name:
        known = _subclasses(Exception)
        return next(
            (c for c in known[::-1] if (c.__module__, c.__qualname__) == (module, name)), None
        )
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found


def rebuild_error(saved: SavedError) -> Exception:
    args = codec.decode(saved.args)
    for module, name in saved.classes:
        cls = _find(module, name)
        if isinstance(cls, type) and issubclass(cls, Exception):
            with suppress(TypeError, ValueError):
                error = cls.__new__(cls, *args)
                error.args = tuple(args)
                vars(error).update({k: codec.decode(text) for k, text in saved.attributes.items()})
                return error
    return Exception(*args)
