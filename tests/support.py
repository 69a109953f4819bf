"""Real processes, and a backend whose commits a test controls."""

import functools
import inspect
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import httpx2
import pytest
import trio

import perdure
from perdure.api.turns.behaviors import by_kind
from perdure.api.turns.workers import run_behaviors
from perdure.engine import Engine
from perdure.persist.memory import MemoryBackend
from perdure.persist.opening import Opened
from perdure.settings import Settings
from perdure.task_group import open_task_group

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "tests" / "samples"
PERDURE = [sys.executable, "-m", "perdure"]


def sample(name, target=None):
    return Path(shutil.copy(SAMPLES / name, target or Path.cwd()))


def cli(*arguments, code=0, env=None, input=None):
    done = subprocess.run(
        [*PERDURE, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        input=input,
        timeout=60,
    )
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def output_until_killed(*arguments, lines, cwd=None):
    """Runs Python, and kills it once it has printed so many lines."""
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=cwd) as child:
        told = [child.stdout.readline() for _ in range(lines)]
        child.kill()
        assert all(told), "it ended by itself"
        return "".join(told) + child.stdout.read()


class Server:
    def __init__(self, *arguments, env=None, **options):
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*PERDURE, "agent", "serve", "--port", "0", *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            env=os.environ | (env or {}),
            **options,
        )
        self.banner = self.process.stdout.readline()
        found = re.search(r":(\d+) ", self.banner)
        assert found, self.log()
        self.port = int(found[1])
        self.sign_in_link = self.process.stdout.readline().split()[-1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx2.Client(base_url=self.url, trust_env=False, verify=False, timeout=30)

    def log(self):
        return os.pread(self._log.fileno(), 2**20, 0).decode()

    def api(self, operation, **arguments):
        response = self.http.post(f"/api/v1/{operation}", json=arguments)
        assert response.status_code == 200, response.text
        return response.json()["result"]

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self.http.close()


class ControlledBackend(MemoryBackend):
    """Holds commits open while `holding` is set, and fails them while `failing` is."""

    def __init__(self):
        super().__init__()
        self.batches = []
        self.holding = None
        self.failing = False

    def hold(self):
        self.holding = trio.Event()

    def release(self):
        holding, self.holding = self.holding, None
        holding.set()

    async def commit(self, writes):
        if self.holding is not None:
            await self.holding.wait()
        if self.failing:
            raise perdure.OutcomeUnknown("the disk is on fire")
        self.batches.append(dict(writes))
        await super().commit(writes)

    async def recover(self):
        if self.failing:
            raise perdure.StoreUnavailable("the disk is still on fire")


@asynccontextmanager
async def running(backend, behaviors=None, **settings):
    """A runtime and its engine, on a backend of the test's choosing."""
    engine, started = (
        Engine(Opened(backend, None), Settings(recall_model="off", **settings)),
        trio.Event(),
    )
    async with open_task_group() as group:
        group.start_soon(engine.run, started.set)
        await started.wait()
        try:
            async with run_behaviors(
                engine, by_kind(behaviors), engine.settings.concurrency
            ) as workers:
                yield perdure.Runtime(engine, workers), engine
        finally:
            engine.close()


async def outcome_of(results, name, call):
    try:
        results[name] = await call
    except perdure.Error as error:
        results[name] = error


def bodies(items):
    return [item.body for item in items]


def on_asyncio_and_trio(test):
    """Runs an async test under each library, on real time."""

    def run(library, **fixtures):
        anyio.run(functools.partial(test, **fixtures), backend=library)

    library = inspect.Parameter("library", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    run.__signature__ = inspect.Signature([library, *inspect.signature(test).parameters.values()])
    return pytest.mark.parametrize("library", ["asyncio", "trio"])(run)


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.005)
