"""The Prolog process of a knowledge base in use. It is only a cache of the store."""

import importlib.util
import marshal
import os
import subprocess
import sys
import time
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import trio

from perdure.actors.core.limits import Limits
from perdure.actors.core.mail import CLOSED
from perdure.actors.kb.child import LENGTH_BYTES
from perdure.persist.errors import PrologError, StoreUnavailable
from perdure.persist.threads import is_soon_readable

# A goal is interrupted at its deadline. If that does not stop it, the process is killed.
_GRACE_S = 0.4
_START_S = 30
_QUICK_S = 0.0002
_HOW_TO_INSTALL = (
    "knowledge bases need SWI-Prolog 9.1.12 or newer and janus-swi; `perdure kb install` sets "
    "up both. The stored clauses are intact"
)


class Process:
    _spare: ClassVar["Process | None"] = None

    @classmethod
    def start_ahead(cls, limits: Limits) -> None:
        """For a short command, which can load its own code while Prolog does."""
        with suppress(PrologError):
            cls._spare = cls.start(limits)

    @classmethod
    def start(cls, limits: Limits) -> "Process":
        spare, cls._spare = cls._spare, None
        if spare is not None:
            if spare.alive and spare._limits.prolog_memory == limits.prolog_memory:
                spare._limits = limits
                return spare
            spare.stop()
        return cls(limits)

    def __init__(self, limits: Limits) -> None:
        if importlib.util.find_spec("janus_swi") is None:
            raise PrologError(f"unavailable: {_HOW_TO_INSTALL}")
        # Of the knowledge base, as the process has it. None while that is in doubt.
        self.version: int | None = None
        self.cursors: OrderedDict[str, None] = OrderedDict()
        self.busy = self.stopped = False
        self._limits = limits
        self._started = False
        their_requests, self._requests = os.pipe()
        self._replies, their_replies = os.pipe()
        numbers = (their_requests, their_replies, os.getpid(), limits.prolog_memory * 2**20)
        try:
            self._popen = subprocess.Popen(
                [sys.executable, "-I", Path(__file__).with_name("child.py"), *map(str, numbers)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=numbers[:2],
                cwd="/",
                # With another swipl on PATH, importing janus aborts.
                env={},
                # So that a terminal's Ctrl-C reaches only the parent.
                start_new_session=True,
            )
        except OSError as error:
            self._close_pipes()
            raise PrologError(f"unavailable: Prolog cannot be started: {error}") from error
        finally:
            os.close(their_requests)
            os.close(their_replies)
        os.set_blocking(self._requests, False)
        os.set_blocking(self._replies, False)

    @property
    def alive(self) -> bool:
        return not self.stopped and self._popen.poll() is None

    def stop(self) -> None:
        """A request that is under way then fails, and closes the pipes."""
        if not self.stopped:
            self.stopped = True
            self._popen.kill()
            self._popen.wait()
            if not self.busy:
                self._close_pipes()

    def _close_pipes(self) -> None:
        os.close(self._requests)
        os.close(self._replies)

    async def run(self, *request: Any, time_limit: float | None = None) -> Any:
        """Like `ask`, for what a user has written: no limit is longer than `prolog_timeout`."""
        longest_s = self._limits.prolog_timeout
        return await self.ask(*request, limit_s=min(time_limit or longest_s, longest_s))

    async def ask(self, *request: Any, limit_s: float) -> Any:
        """Raises `PrologError`. After one that leaves the clauses in doubt, `stopped` is set."""
        if self.stopped:
            raise StoreUnavailable(CLOSED)
        text = marshal.dumps((limit_s, list(request)))
        deadline = time.monotonic() + limit_s + (_GRACE_S if self._started else _START_S)
        self.busy = True
        try:
            await self._send(len(text).to_bytes(LENGTH_BYTES) + text, deadline)
            status, *reply = marshal.loads(await self._receive(deadline))
        except BaseException as error:
            ours = self.stopped
            self.stop()
            if not isinstance(error, OSError | EOFError):
                raise
            raise self._explain(error, limit_s, ours) from None
        finally:
            self.busy = False
            if self.stopped:
                self._close_pipes()
        self._started = True
        if status == "ok":
            return reply[0]
        if status == "spoilt":
            self.stop()
        raise _overtime(limit_s) if reply[0] == "timeout" else PrologError("{}: {}".format(*reply))

    def _explain(self, error: Exception, limit_s: float, ours: bool) -> Exception:
        if ours:
            return StoreUnavailable(CLOSED)
        if not self._started:
            return PrologError(f"unavailable: Prolog did not start: {_HOW_TO_INSTALL}")
        if isinstance(error, TimeoutError):
            return _overtime(limit_s)
        return PrologError(
            f"resource_error: Prolog ended, as it does past {self._limits.prolog_memory:,} MiB "
            "of memory (prolog_memory); nothing changed"
        )

    async def _send(self, text: bytes, deadline: float) -> None:
        left = memoryview(text)
        while left:
            try:
                left = left[os.write(self._requests, left) :]
            except BlockingIOError:
                with _until(deadline):
                    await trio.lowlevel.wait_writable(self._requests)

    async def _receive(self, deadline: float) -> bytes:
        got = bytearray()
        while len(got) < LENGTH_BYTES + int.from_bytes(got[:LENGTH_BYTES]):
            # Only at first, so that a long reply does not keep others waiting.
            if got or not is_soon_readable(self._replies, _QUICK_S):
                with _until(deadline) as waiting:
                    await trio.lowlevel.wait_readable(self._replies)
                if waiting.cancelled_caught:
                    continue
            if not (chunk := os.read(self._replies, 2**16)):
                raise EOFError
            got += chunk
        return bytes(got[LENGTH_BYTES:])


def _until(deadline: float) -> trio.CancelScope:
    """By the real clock, since a test's mock clock would jump while the process works."""
    if (left_s := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return trio.move_on_after(left_s)


def _overtime(limit_s: float) -> PrologError:
    return PrologError(f"timeout: stopped at the time limit of {limit_s:g} s; nothing changed")
