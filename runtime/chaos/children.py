"""A process that can be killed, and what it has to say until then."""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from perdure.chaos.violations import Violation

Tell = Callable[[object], None]

# A fork has everything imported already, which makes a life cheap. On macOS it is not safe.
_CONTEXT = (
    multiprocessing.get_context("spawn")
    if sys.platform == "darwin"
    else multiprocessing.get_context("fork")
)


class Child:
    def __init__(self, process: BaseProcess, messages: Connection) -> None:
        self._process = process
        self._messages = messages

    def signal(self, number: int) -> None:
        if self._process.pid is not None and self._process.is_alive():
            os.kill(self._process.pid, number)

    def listen(self, timeout_s: float) -> object:
        """Its next message, or None if there is none in time. A `Violation` is raised."""
        if not self._messages.poll(timeout_s):
            return None
        try:
            message = self._messages.recv()
        except EOFError:
            self._process.join()
            code = self._process.exitcode
            raise Violation(f"the process ended by itself, with status {code}") from None
        if isinstance(message, Violation):
            raise message
        return message


@contextmanager
def child_running(job: Callable[[Tell], None], output: Path) -> Iterator[Child]:
    """The end of the block is a SIGKILL. The caller must have no threads, since this forks."""
    ours, theirs = multiprocessing.Pipe(duplex=False)
    process = _CONTEXT.Process(target=_main, args=(job, theirs, output))
    with ours:
        with theirs:
            process.start()
        try:
            yield Child(process, ours)
        finally:
            process.kill()
            process.join()
            process.close()


def _main(job: Callable[[Tell], None], messages: Connection, output: Path) -> None:
    def tell(message: object) -> None:
        if isinstance(message, Violation):
            # Its traceback cannot cross the pipe.
            traceback.print_exception(message)
        messages.send(message)

    threading.Thread(target=_die_with_parent, daemon=True).start()
    with output.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    # A kill would lose what is in the buffer.
    sys.stdout = sys.stderr
    job(tell)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGKILL)
