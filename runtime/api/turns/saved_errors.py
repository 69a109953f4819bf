"""An error that a finished part has caught, in a form from which it can be raised again.

Its text comes back to the letter, since a behavior may make it the argument of a step.
"""

import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import orjson

from perdure.persist.errors import Error
from perdure.persist.values import codec, records
from perdure.persist.values.records import Encoded, Opaque

_TEXT_CHARS_MAX = 100_000
_TEXT = "_perdure_text"
# pydantic's, which has no `args` and cannot be called.
_VALIDATION_ERROR = ("pydantic_core._pydantic_core", "ValidationError")


@dataclass(frozen=True)
class SavedError:
    # Its class and that class's bases, each as a module and a name.
    classes: list[tuple[str, str]]
    args: Encoded
    attributes: dict[str, Encoded]
    # None if it is the only argument.
    text: str | None = None
    # Those of a group, each a `SavedError`.
    members: list[Opaque] = field(default_factory=list)


def _builtin_base(cls: type) -> Any:
    return next(base for base in cls.__mro__ if base.__module__ == "builtins")


def _text_of(error: BaseException) -> str:
    with suppress(Exception):
        return str(error)[:_TEXT_CHARS_MAX].encode(errors="backslashreplace").decode()
    return ""


def _arguments_of(error: Any, classes: list[tuple[str, str]]) -> list[Any]:
    if isinstance(error, ExceptionGroup):
        return [error.message]
    if _VALIDATION_ERROR in classes:
        return [error.title, orjson.loads(error.json())]
    # An `OSError` has its file's name only here.
    return list(_builtin_base(type(error)).__reduce__(error)[1])


def save_error(error: Exception) -> SavedError:
    """What cannot be stored of it is left out."""
    classes = [(cls.__module__, cls.__qualname__) for cls in type(error).__mro__]
    args = just_text = codec.encode([text := _text_of(error)])
    attributes = {}
    with suppress(Error, ValueError):
        args = codec.encode(_arguments_of(error, classes))
    for name, value in vars(error).items():
        with suppress(Error):
            attributes[name] = codec.encode(value)
    inner = error.exceptions if isinstance(error, ExceptionGroup) else ()
    members = [Opaque(records.dump_arguments(save_error(each))) for each in inner]
    return SavedError(classes, args, attributes, None if args == just_text else text, members)


def _subclasses(cls: type) -> list[type]:
    direct: list[type] = type.__subclasses__(cls)
    return [found for each in direct for found in (each, *_subclasses(each))]


def _find(module: str, name: str) -> Any:
    """Imports nothing. Of the classes that a function has made, the latest is meant."""
    if "<locals>" in name:
        known = [cls for cls in _subclasses(Exception) if _TEXT not in vars(cls)]
        return next(
            (c for c in known[::-1] if (c.__module__, c.__qualname__) == (module, name)), None
        )
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found


@cache
def _with_given_text(cls: Any) -> type:
    names = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
    return type(cls.__name__, (cls,), {**names, _TEXT: "", "__str__": lambda e: getattr(e, _TEXT)})


def _validation_error(cls: Any, title: str, problems: list[dict[str, Any]]) -> Any:
    custom = sys.modules["pydantic_core"].PydanticCustomError
    for problem in problems:
        problem["loc"] = tuple(problem["loc"])
        try:
            cls.from_exception_data(title, [problem])
        except (KeyError, TypeError):
            problem["type"] = custom(problem["type"], problem["msg"], problem.get("ctx"))
    return cls.from_exception_data(title, problems)


def _build(cls: Any, saved: SavedError) -> Any:
    """The class's own `__init__` is not called, since it may take other arguments."""
    args = codec.decode(saved.args)
    if issubclass(cls, ExceptionGroup):
        members = [rebuild_error(records.load(text, SavedError)) for text in saved.members]
        error = ExceptionGroup.__new__(cls, args[0], members)
    elif hasattr(cls, "from_exception_data"):
        error = _validation_error(cls, *args)
    else:
        error = cls.__new__(cls, *args)
        with suppress(TypeError):
            _builtin_base(cls).__init__(error, *args)
    vars(error).update({name: codec.decode(text) for name, text in saved.attributes.items()})
    return error


def rebuild_error(saved: SavedError) -> Exception:
    text = codec.decode(saved.args)[0] if saved.text is None else saved.text
    for module, name in saved.classes:
        cls = _find(module, name)
        if Exception in getattr(cls, "__mro__", ()):
            with suppress(TypeError, ValueError):
                error: Exception = _build(cls, saved)
                if _text_of(error) != text:
                    with suppress(TypeError):
                        setattr(error := _build(_with_given_text(cls), saved), _TEXT, text)
                return error
    return Exception(text)
