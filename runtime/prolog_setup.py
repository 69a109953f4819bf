"""Setting up what knowledge bases need: SWI-Prolog, and janus-swi built against it.

janus-swi has no wheels for Linux or macOS, and its build records where SWI-Prolog's library is.
So SWI-Prolog has to be in its final place first, which pip alone cannot arrange.
"""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from perdure.persist.errors import Invalid

# As Prolog numbers its versions: 9.1.12.
VERSION_MIN = 9_01_12
JANUS = "janus-swi>=1.5"
RATTLER = "py-rattler>=0.30,<0.31"

_START_S = 60
_DOWNLOAD_S = 900
_OUTPUT_LINES = 8

# It loads a library with a part in C, which a copy that is incomplete or has moved cannot.
_START = """
import janus_swi as janus
janus.query_once("use_module(library(sandbox)), use_module(library(time))")
flags = janus.query_once("current_prolog_flag(version, V), current_prolog_flag(home, H)")
print(flags["V"], flags["H"])
"""

# It skips Python's shutdown, which rattler's threads can crash on a busy machine.
_FETCH = """
import asyncio, os, shutil, sys
import rattler

async def fetch(prefix, cache):
    records = await rattler.solve(
        ["conda-forge"],
        ["swi-prolog >=9.1.12"],
        gateway=rattler.Gateway(cache_dir=cache),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    shutil.rmtree(prefix, ignore_errors=True)
    await rattler.install(records, prefix, cache_dir=cache, show_progress=False)

try:
    asyncio.run(fetch(*sys.argv[1:]))
except Exception as error:
    print(error, file=sys.stderr, flush=True)
    os._exit(1)
os._exit(0)
"""


def find_swipl() -> Path | None:
    """The first `swipl` on PATH that is new enough, or else the one that `install` fetched."""
    for folder in (*os.get_exec_path(), str(_own_prefix() / "bin")):
        if (found := shutil.which("swipl", path=folder)) and _version_of(found) >= VERSION_MIN:
            return Path(found).absolute()
    return None


def install() -> str:
    """Make Prolog work in this Python environment if it does not, and say what is in place."""
    with suppress(Invalid):
        return _start()
    _check_tools()
    if (swipl := find_swipl()) is None:
        return _build(_fetch())
    try:
        return _build(swipl)
    except Invalid as first:
        # A swipl can run and yet lack its headers or its shared library.
        try:
            return _build(_fetch())
        except Invalid as second:
            raise Invalid(f"{first}\nA new copy of SWI-Prolog did not help: {second}") from second


def _own_prefix() -> Path:
    return Path(sys.prefix, "swipl")


def _version_of(swipl: str) -> int:
    with suppress(Invalid):
        variables = _run(swipl, "--dump-runtime-variables", failure="", limit_s=_START_S)
        if found := re.search(r'^PLVERSION="(\d+)"', variables, re.MULTILINE):
            return int(found[1])
    return 0


def _start() -> str:
    """With no environment, as a knowledge base starts it."""
    failure = "janus-swi was built but does not start; put another SWI-Prolog first on PATH"
    said = _run(sys.executable, "-I", "-c", _START, failure=failure, env={}, limit_s=_START_S)
    if (found := re.search(r"^(\d+)(\d\d)(\d\d) (.+)$", said, re.MULTILINE)) is None:
        raise Invalid(failure)
    version = ".".join(str(int(part)) for part in found.groups()[:3])
    return f"SWI-Prolog {version} is ready, in {found[4]}"


def _check_tools() -> None:
    """Before any download, which would be in vain."""
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")[0]
    if shutil.which(compiler) is None:
        raise Invalid(
            f"janus-swi is built from source, and there is no C compiler `{compiler}`; install one "
            "with `apt-get install gcc libc6-dev` or `xcode-select --install`"
        )
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        raise Invalid(
            "janus-swi is built from source, and Python's headers are missing; install them, as "
            "with `apt-get install python3-dev`"
        )
    if importlib.util.find_spec("pip") is None:
        raise Invalid(f"janus-swi is built with pip; add it with `{sys.executable} -m ensurepip`")


def _fetch() -> Path:
    failure = (
        "SWI-Prolog could not be fetched from conda-forge; check the network, or put a `swipl` of "
        "9.1.12 or newer on PATH, since conda-forge has no build for some platforms"
    )
    if not os.access(sys.prefix, os.W_OK):
        raise Invalid(f"{sys.prefix} is not writable; install perdure in a virtual environment")
    # py-rattler and the downloads are large and needed once, so neither is kept.
    with tempfile.TemporaryDirectory(prefix="perdure-swipl-") as scratch:
        _pip("--only-binary", ":all:", "--target", scratch, RATTLER, failure=failure)
        command = sys.executable, "-c", _FETCH, _own_prefix(), Path(scratch, "cache")
        _run(*command, failure=failure, env={**os.environ, "PYTHONPATH": scratch})
    return _own_prefix() / "bin" / "swipl"


def _build(swipl: Path) -> str:
    # A wheel from pip's cache would point to the SWI-Prolog of an earlier build.
    afresh = "--force-reinstall", "--no-cache-dir", "--no-binary", "janus-swi"
    failure = f"janus-swi could not be built against {swipl}; check the network and the compiler"
    _pip(*afresh, JANUS, failure=failure, env={**os.environ, "SWIPL": str(swipl)})
    importlib.invalidate_caches()
    return _start()


def _pip(*arguments: str, failure: str, env: Mapping[str, str] | None = None) -> None:
    quiet = "--quiet", "--no-input", "--disable-pip-version-check"
    _run(sys.executable, "-m", "pip", "install", *quiet, *arguments, failure=failure, env=env)


def _run(
    *command: str | Path,
    failure: str,
    env: Mapping[str, str] | None = None,
    limit_s: float = _DOWNLOAD_S,
) -> str:
    """Its output. If it fails, the error is `failure` and the lines that tell most about why."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=env,
            timeout=limit_s,
        )
    except subprocess.TimeoutExpired:
        raise Invalid(f"{failure}\n  no result after {limit_s:g} s") from None
    except OSError as error:
        raise Invalid(f"{failure}\n  {error}") from error
    if done.returncode != 0:
        lines = [line.strip() for line in done.stderr.splitlines() if line.strip()]
        telling = [line for line in lines if "error:" in line.lower()] or lines
        causes = telling[-_OUTPUT_LINES:] or [f"it ended with status {done.returncode}"]
        raise Invalid("\n  ".join([failure, *causes]))
    return done.stdout


if __name__ == "__main__":
    try:
        print(install())
    except Invalid as error:
        sys.exit(f"Prolog is not set up: {error}")
