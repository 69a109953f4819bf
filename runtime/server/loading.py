"""Loads the user's code for `agent serve --behavior`."""

import importlib
import importlib.util
import inspect
import os
import sys
import sysconfig
import traceback
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from perdure.api.runtime import Runtime
from perdure.api.turns.behaviors import Behavior, by_kind
from perdure.persist.errors import Invalid

_NAMES = ("behaviors", "behavior")
_SETUP = "setup"
_MACHINERY = ("perdure", "importlib")


@dataclass(frozen=True)
class Program:
    """`served` is a lone behavior, which goes to the served agent's kind, whatever that is."""

    by_kind: dict[str, Behavior]
    served: Behavior | None
    setup: Callable[[Runtime], Awaitable[object]] | None
    deps: Any


def load_program(spec: str) -> Program:
    """`spec` is a file or a module, and optionally `:name`."""
    source, _, name = (spec, "", "") if Path(spec).exists() else spec.partition(":")
    if source.endswith(".dal"):
        raise Invalid(f"{source} is in the DAL language, which perdure does not run; use Python")
    module = import_source(source)
    if name and not hasattr(module, name):
        raise Invalid(f"{source} defines no {name!r}")
    found = getattr(module, name) if name else _find(module, source)
    setup, deps = getattr(module, _SETUP, None), getattr(module, "deps", None)
    if setup is not None and not inspect.iscoroutinefunction(setup):
        raise Invalid(f"{_SETUP} in {source} must be an async function of the runtime")
    if isinstance(found, Mapping):
        if not found:
            raise Invalid(f"{spec} names no behavior: its dict is empty")
        return Program({k: _checked(b) for k, b in by_kind(found).items()}, None, setup, deps)
    lone = found if isinstance(found, Behavior) else Behavior(found)
    return Program({}, _checked(lone), setup, deps)


def _checked(behavior: Behavior) -> Behavior:
    """A function that cannot take a turn would make a dead letter of all that waits."""
    try:
        inspect.signature(behavior.handle, follow_wrapped=False).bind(None)
    except TypeError as error:
        name = getattr(behavior.handle, "__name__", behavior.handle)
        raise Invalid(f"the behavior {name} must take one argument, the turn: {error}") from None
    except ValueError:
        pass  # Some compiled functions have no signature.
    return behavior


def import_source(source: str) -> ModuleType:
    is_file = source.endswith(".py") or os.sep in source
    if is_file and not Path(source).is_file():
        raise Invalid(f"there is no file {source} to load behaviors from")
    # As Python does for a script, so that the user's own modules are found.
    sys.path.insert(0, str(Path(source).resolve().parent) if is_file else os.getcwd())
    try:
        return _run_file(Path(source)) if is_file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise Invalid(f"{source} cannot be loaded: {describe(error)}") from error


def _run_file(path: Path) -> ModuleType:
    name = path.stem if path.stem not in sys.modules else f"_behavior_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def describe(error: BaseException) -> str:
    """The error, with the last place in the user's code that it passed."""
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _MACHINERY
    ]
    libraries = ("<", *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib")))
    # The user's code may itself be installed, and is then where the error came in.
    own = [place for place in places if not place[0].startswith(libraries)] or places[:1]
    place = " ({}, line {})".format(*own[-1]) if own else ""
    return f"{type(error).__name__}: {error}".removesuffix(": ") + place


def _find(module: ModuleType, source: str) -> Any:
    for name in _NAMES:
        if hasattr(module, name):
            return getattr(module, name)
    functions = [
        function
        for name, function in vars(module).items()
        if inspect.iscoroutinefunction(function)
        and function.__module__ == module.__name__
        and not name.startswith("_")
        and name not in (_SETUP, "main")
    ]
    if len(functions) != 1:
        raise Invalid(
            f"{source} must define `behaviors = {{kind: function}}`, or `behavior`, or just one "
            f"async function; or name one, as in {source}:NAME"
        )
    return functions[0]
