import subprocess
from pathlib import Path

import pytest

import perdure
from perdure.prolog_setup import find_swipl


async def values(kb, goal, name="X"):
    return [answer[name] for answer in await kb.query(goal)]


def refused(kind, text=""):
    return pytest.raises(perdure.PrologError, match=f"^{kind}: .*{text}")


def plain_swipl(source, goal):
    """What the goal prints once the source has loaded with no warning."""
    Path("source.pl").write_text(source, encoding="utf-8")
    command = [find_swipl(), "-q", "--on-warning=status", "-g", goal, "-t", "halt", "source.pl"]
    done = subprocess.run(command, capture_output=True, env={"LC_ALL": "C.UTF-8"}, timeout=60)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    return done.stdout.decode()


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return bool(state.strip()) and not state.strip().startswith(b"Z")


def processes(rt):
    return {name: place.process for name, place in rt._link.node.prolog._places.items()}


def prolog_pid(rt, name="default"):
    return processes(rt)[name]._popen.pid
