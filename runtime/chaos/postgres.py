"""A PostgreSQL server of our own, in a temporary folder, which may be crashed at will."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from perdure.persist.errors import Invalid, StoreUnavailable

_START_S = 60


def find_programs() -> Path:
    """Debian keeps the server's programs off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("[0-9][0-9]/bin"), reverse=True)
    path = os.pathsep.join([*os.get_exec_path(), *map(str, debian)])
    if (found := shutil.which("initdb", path=path)) is None:
        raise Invalid("this needs PostgreSQL's server; install it, and put its initdb on the PATH")
    return Path(found).resolve().parent


class ScratchPostgres:
    """It listens only on a socket in its folder, which no other user can enter."""

    def __init__(self, folder: Path) -> None:
        self.url = f"postgresql://postgres@/postgres?host={quote(str(folder))}"
        self._programs = find_programs()
        self._folder, self._data, self._log = folder, folder / "data", folder / "server.log"
        self._process: subprocess.Popen[bytes] | None = None
        self._as_owner: dict[str, Any] = {"cwd": folder}
        # It refuses to run as root.
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
            self._as_owner |= {"user": "nobody", "extra_groups": []}
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "-N"]
        if self._run("initdb", *options).wait():
            raise self._failure()

    @property
    def pid(self) -> int:
        return int((self._data / "postmaster.pid").read_text().split()[0])

    def _run(self, program: str, *options: str) -> subprocess.Popen[bytes]:
        with self._log.open("ab") as log:
            command = [str(self._programs / program), "-D", str(self._data), *options]
            return subprocess.Popen(command, stdout=log, stderr=log, env={}, **self._as_owner)

    def _failure(self) -> StoreUnavailable:
        said = self._log.read_text(errors="replace").splitlines()[-5:]
        return StoreUnavailable("\n".join(["PostgreSQL did not start:", *said]))

    def start(self, *options: str) -> None:
        self._process = self._run("postgres", "-k", str(self._folder), "-h", "", *options)
        deadline = time.monotonic() + _START_S
        while not self._is_ready(self._process.pid):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise self._failure()
            time.sleep(0.01)

    def _is_ready(self, pid: int) -> bool:
        with suppress(FileNotFoundError):
            words = (self._data / "postmaster.pid").read_text().split()
            return words[:1] == [str(pid)] and words[-1] == "ready"
        return False

    def crash(self) -> None:
        """Stop in immediate mode: with no checkpoint, and no word to any client."""
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()


@contextmanager
def scratch_postgres(*options: str) -> Iterator[ScratchPostgres]:
    # Not in the user's own temporary folder, whose path may be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="perdure-pg-", dir="/tmp") as folder:
        server = ScratchPostgres(Path(folder))
        try:
            server.start(*options)
            yield server
        finally:
            server.crash()
