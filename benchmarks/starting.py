"""How long a new process takes, beside bare trio and beside the first release."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import Result, benchmark, ratio, scratch

FIRST_RELEASE = "1b1df84"
OPEN = "import perdure\nwith perdure.sync.open_runtime('memory:') as rt: rt.spawn('a')"
QUERY = ("-m", "perdure", "zpm", "query-logic", "--goal", "likes(ann, X)")


def milliseconds(*arguments: str, cwd: Path | None = None, **env: str) -> float:
    """The best of three, of which the first may have to compile."""
    command, times = [sys.executable, *arguments], []
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", **env}
    for _ in range(3):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True, cwd=cwd, env=env)
        times.append((time.perf_counter() - start) * 1000)
    return min(times)


def check_out(commit: str, folder: Path) -> str:
    """As an entry for the path."""
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", commit, "runtime", "actors", "persist"])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    package = (folder / "runtime").rename(folder / "perdure")
    for name in ("actors", "persist"):
        shutil.move(folder / name, package)
    return str(folder)


def zpm_query(project: Path, **env: str) -> partial[float]:
    project.mkdir()
    for arguments in (["init"], ["remember-fact", "--fact", "likes(ann, tea)"]):
        milliseconds(*QUERY[:3], *arguments, cwd=project, **env)
    return partial(milliseconds, *QUERY, cwd=project, **env)


@benchmark
def starting() -> Iterator[Result]:
    bare = partial(milliseconds, "-c", "import trio")
    figure, detail = ratio(partial(milliseconds, "-c", "import perdure"), bare, "ms")
    yield Result("Importing perdure / importing trio", figure, "<=", 1.5, detail)
    with scratch() as folder:
        first = {"PYTHONPATH": check_out(FIRST_RELEASE, folder / "first")}
        sides = (partial(milliseconds, "-c", OPEN, **env) for env in ({}, first))
        figure, detail = ratio(*sides, "ms")
        yield Result("Importing, opening and writing / the first release", figure, "<=", 1, detail)
        figure, detail = ratio(zpm_query(folder / "a"), zpm_query(folder / "b", **first), "ms")
        yield Result("A zpm query / the first release", figure, "<=", 0.6, detail)
