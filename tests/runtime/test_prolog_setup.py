"""What the set-up decides. Downloads and builds are stood in for, so no network is needed."""

import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

import perdure
from perdure import prolog_setup
from perdure.prolog_setup import find_swipl, install
from tests.support import ROOT


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def swipl(folder, version):
    return script(Path(folder, "swipl").absolute(), f"""echo 'PLVERSION="{version}";'""")


class Machine:
    """Answers the commands that would download, build and start, and notes them."""

    def __init__(self):
        self.own = Path(sys.prefix, "swipl", "bin", "swipl")
        self.steps = []
        self.online = True
        self.janus_starts = False
        self.incomplete = []
        self._run = subprocess.run

    def run(self, command, *, env, **options):
        code, output, errors = 0, "", ""
        if command[0] != sys.executable:
            return self._run(command, env=env, **options)
        if prolog_setup._START in command:
            assert env == {}
            code, output = (0, "90209 /home of swipl\n") if self.janus_starts else (1, "")
        elif not self.online:
            code, errors = 1, "Retrying\nERROR: the network is unreachable\n"
        elif prolog_setup._FETCH in command:
            self.steps.append("fetch")
            swipl(self.own.parent, 90209)
        elif prolog_setup.JANUS in command:
            assert {"--no-cache-dir", "--force-reinstall"} <= set(command)
            self.steps.append(Path(env["SWIPL"]))
            self.janus_starts = self.steps[-1] not in self.incomplete
        return subprocess.CompletedProcess(command, code, output, errors)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/first:{tmp_path}/second")
    monkeypatch.setenv("CC", f"{script(tmp_path / 'cc', 'true')} -pthread")
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    machine = Machine()
    monkeypatch.setattr(subprocess, "run", machine.run)
    return machine


def test_the_real_set_up_is_found_ready():
    assert " is ready, in " in prolog_setup._start()
    assert "SWI-Prolog" in subprocess.check_output([find_swipl(), "--version"], text=True)


def test_the_requirement_is_that_of_the_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"]["prolog"] == [prolog_setup.JANUS]


def test_nothing_is_done_when_all_works(machine):
    machine.janus_starts, machine.online = True, False
    assert install() == "SWI-Prolog 9.2.9 is ready, in /home of swipl"
    assert machine.steps == []


def test_with_no_swipl_one_is_fetched(machine):
    assert find_swipl() is None
    install()
    assert machine.steps == ["fetch", machine.own]
    assert find_swipl() == machine.own


@pytest.mark.parametrize("text", ["""echo 'PLVERSION="90111";'""", "echo what", "exit 1"])
def test_an_old_or_broken_swipl_is_passed_over(machine, text):
    script(Path("first/swipl"), text)
    install()
    assert machine.steps == ["fetch", machine.own]


@pytest.mark.parametrize("version", [90112, 100000])
def test_a_usable_swipl_on_path_is_used(machine, version):
    swipl("first", 90004)
    usable = swipl("second", version)
    install()
    assert machine.steps == [usable]


def test_a_broken_janus_is_rebuilt_with_no_second_fetch(machine):
    install()
    machine.janus_starts = False
    install()
    assert machine.steps == ["fetch", machine.own, machine.own]


def test_a_swipl_that_janus_cannot_use_gives_way_to_a_fetched_one(machine):
    machine.incomplete = [swipl("first", 90209)]
    install()
    assert machine.steps == [*machine.incomplete, "fetch", machine.own]


def test_a_build_that_does_not_start_is_no_success(machine):
    machine.incomplete = [machine.own]
    with pytest.raises(perdure.Invalid, match="was built but does not start"):
        install()


def test_with_no_network_the_error_has_cause_and_cure(machine):
    machine.online = False
    with pytest.raises(perdure.Invalid, match=r"newer on PATH.*\n  ERROR: the network is unreach"):
        install()


RATTLER_THAT_CRASHES_AT_EXIT = """
import atexit, os
from unittest.mock import AsyncMock, Mock

atexit.register(os.abort)
Gateway, VirtualPackage, solve, install = Mock(), Mock(), AsyncMock(), AsyncMock({})
"""


@pytest.mark.parametrize(
    ("outcome", "expected"), [("", (0, "")), ("side_effect=OSError('no route')", (1, "no route\n"))]
)
def test_a_crash_of_rattler_at_exit_does_not_change_what_a_fetch_reports(outcome, expected):
    Path("rattler.py").write_text(RATTLER_THAT_CRASHES_AT_EXIT.format(outcome))
    command = sys.executable, "-c", prolog_setup._FETCH, "prefix", "cache"
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == expected


def test_a_step_that_fails_in_silence_gives_its_status(machine):
    machine.incomplete = [machine.own]
    with pytest.raises(perdure.Invalid, match="it ended with status 1"):
        install()


def test_a_missing_compiler_is_named_before_any_download(machine, monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc -O2")
    with pytest.raises(perdure.Invalid, match="no C compiler `no-such-cc`; install one"):
        install()
    assert machine.steps == []


def test_missing_headers_are_named(machine, monkeypatch, tmp_path):
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    with pytest.raises(perdure.Invalid, match="python3-dev"):
        install()


def test_where_it_fails_make_serve_warns_once_and_make_test_stops():
    shutil.copy(ROOT / "Makefile", ".")
    script(Path(".venv/bin/python"), "echo no compiler >&2; exit 1")
    script(Path(".ci/system-packages"), "true")
    for name in ("perdure", "pytest"):
        script(Path(".venv/bin", name), f"echo {name} ran")
    for name in ("pyproject.toml", ".venv/bin/pip", ".venv/.serve", ".venv/.install"):
        Path(name).touch()

    first, second, test = (
        subprocess.run(["make", "--silent", target], capture_output=True, text=True)
        for target in ("serve", "serve", "test")
    )
    assert first.stdout == second.stdout == "perdure ran\n"
    assert "no compiler" in first.stderr and "perdure kb install" in first.stderr
    assert "no compiler" not in second.stderr
    assert test.returncode != 0 and "no compiler" in test.stderr and test.stdout == ""
