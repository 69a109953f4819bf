"""Imports a file or a module of the user's, and says where in it an error arose."""

import importlib
import importlib.util
import os
import sys
import sysconfig
import traceback
from pathlib import Path
from types import ModuleType

from perdure.persist.errors import Invalid

_MACHINERY = ("perdure", "importlib")


def import_source(source: str, what: str = "behaviors") -> ModuleType:
    is_file = source.endswith(".py") or os.sep in source
    if is_file and not Path(source).is_file():
        raise Invalid(f"there is no file {source} to load {what} from")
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
