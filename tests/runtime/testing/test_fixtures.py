"""The plugin and the manual's examples, in a project that has no other set-up."""

import re
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

from tests.support import ROOT

MORE = """
import time

import pytest
import trio

pytestmark = pytest.mark.perdure(queue_cap=1, overflow="drop")


@pytest.fixture
async def ada(perdure_runtime):
    return await perdure_runtime.spawn("ada")


async def test_the_clock_jumps_for_a_fixture_that_is_built_on_ours(ada):
    await trio.sleep(10**6)


@pytest.mark.perdure(overflow="evict")
async def test_marks_add_up_and_the_closest_wins(perdure_runtime, ada):
    for body in (1, 2):
        await perdure_runtime.send("ada", body)
    assert [letter.body for letter in await perdure_runtime.dead_letters()] == [1]


async def in_a_thread(turn):
    await trio.to_thread.run_sync(time.sleep, 0.3)
    return turn.attempt


async def in_a_process(turn):
    await trio.run_process(["sleep", "0.3"])
    return turn.attempt


@pytest.mark.perdure(behaviors={"thread": in_a_thread, "process": in_a_process}, turn_timeout=60)
@pytest.mark.parametrize("kind", ["thread", "process"])
async def test_real_work_does_not_time_out(perdure_runtime, kind):
    await perdure_runtime.spawn("slow", kind=kind)
    assert await perdure_runtime.ask("slow", None) == 1
"""


def test_a_project_needs_one_line_and_the_manual_is_right():
    manual = (ROOT / "docs/guides/testing.md").read_text()
    for number, code in enumerate([*re.findall(r"```python\n(.*?)```", manual, re.S), MORE]):
        Path("conftest.py" if "pytest_plugins" in code else f"test_{number}.py").write_text(code)
    command = [sys.executable, "-m", "pytest", "-q", "--strict-markers"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=150)
    assert "7 passed" in done.stdout and not done.returncode, done.stdout + done.stderr


def test_pytest_does_not_load_perdure_unasked():
    assert not distribution("perdure").entry_points.select(group="pytest11")
