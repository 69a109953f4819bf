"""A store on a simulated device, whose runtime a test can crash and open again."""

import errno
import logging
import os
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from random import Random
from typing import Any, Literal, get_args

import sniffio
import trio

from perdure.api.runtime import Runtime
from perdure.api.turns.behaviors import Behaviors
from perdure.opening.runtime import run_runtime, settings_for
from perdure.persist.errors import Invalid, OutcomeUnknown, StoreLocked, StoreUnavailable
from perdure.testing.device import Device

Crash = Literal["kill", "cut", "tear"]
CRASHES: tuple[Crash, ...] = get_args(Crash)

_ERRORS = {"EIO": errno.EIO, "ENOSPC": errno.ENOSPC}
_CALLS = ("create", "open", "write", "truncate", "sync", "rename", "remove", "sync_folder")
_STORE_SETTINGS = {"backend", "runtime_backend", "persist", "runtime_persist", "runtime_path"}


class SimulatedDisk:
    """A disk with one store on it, in `folder`. `seed` decides what a torn write keeps."""

    def __init__(self, folder: str | os.PathLike[str], *, seed: int = 0) -> None:
        if not os.path.isdir(folder):
            raise Invalid(f"a simulated disk needs a folder that exists, not {folder!r}")
        self._path = Path(folder).resolve() / "state.json"
        self._device = Device()
        self._random = Random(seed)
        self._crash: Crash = "tear"
        self._open = False

    def __repr__(self) -> str:
        return f"<perdure.testing.SimulatedDisk in {self._path.parent}>"

    @property
    def calls(self) -> list[str]:
        """The name of each call so far that could change the disk, such as "write" or "sync"."""
        return list(self._device.calls)

    @property
    def crashed(self) -> bool:
        """Whether a crash has stopped the runtime that was opened last."""
        return not self._device.powered

    def crash(self, how: Crash = "tear", *, after: int | None = None) -> None:
        """Crash now, or once `after` more calls have reached the disk.

        What was not synced stays in the page cache after a "kill", is lost in a "cut" of the
        power, and is kept in part, in any order, by a "tear".
        """
        check_crash(how)
        if after is not None:
            _check_count(after)
        if self._open and self.crashed:
            return
        self._restart()
        self._crash = how
        if after is None:
            self._device.cut_power()
        else:
            self._device.cut_power_after(after)

    def fail(
        self, error: Literal["EIO", "ENOSPC"] = "EIO", *, call: str | None = None, after: int = 0
    ) -> None:
        """Fail one call, of any name or of that one, once `after` of them have passed."""
        if error not in _ERRORS:
            raise Invalid(f"error is 'EIO' or 'ENOSPC', not {error!r}")
        if call not in (None, *_CALLS):
            raise Invalid(f"call is one of {', '.join(_CALLS)}, not {call!r}")
        _check_count(after)
        self._device.fail(call, code=_ERRORS[error], after=after)

    def fill(self) -> None:
        """Let no file grow until `heal`."""
        self._device.full = True

    def heal(self) -> None:
        """Make room, and call off any failure or crash that is still to come."""
        self._device.heal()

    @asynccontextmanager
    async def open_runtime(
        self,
        *,
        behaviors: Behaviors | None = None,
        deps: Any = None,
        start: bool = True,
        **settings: Any,
    ) -> AsyncIterator[Runtime]:
        """Like `perdure.open_runtime`. A crash cancels the block, and the test goes on after it.

        A crash during the opening itself raises `StoreUnavailable`.
        """
        if sniffio.current_async_library() != "trio":
            raise Invalid("a simulated disk runs under trio only")
        if named := sorted(_STORE_SETTINGS & settings.keys()):
            raise Invalid(f"a simulated disk has its own file store, so leave out {named[0]}")
        chosen = settings_for(
            self._path, {"backend": "file", "control_socket": False, "park_after": 0, **settings}
        )
        if self._open:
            raise StoreLocked("a runtime is open on this disk already; leave its block first")
        self._restart()
        self._open = True
        async with AsyncExitStack() as stack:
            stack.callback(setattr, self, "_open", False)
            stack.enter_context(self._silent_once_dead())
            try:
                runtime = await stack.enter_async_context(
                    run_runtime(chosen, behaviors, self._device, deps=deps, start=start)
                )
            except OutcomeUnknown as error:
                raise StoreUnavailable(f"cannot open {self._path}: {error}") from error
            with self._cancelled_by_a_crash():
                yield runtime

    def _restart(self) -> None:
        if not self.crashed:
            return
        if self._crash == "kill":
            self._device.resume()
        else:
            self._device.reboot(self._random if self._crash == "tear" else None)

    @contextmanager
    def _cancelled_by_a_crash(self) -> Iterator[None]:
        scope, token = trio.CancelScope(), trio.lowlevel.current_trio_token()
        home = threading.current_thread()

        def stop() -> None:
            if threading.current_thread() is home:
                scope.cancel()
            else:
                token.run_sync_soon(scope.cancel)

        before, self._device.on_cut = self._device.on_cut, stop
        if self.crashed:
            scope.cancel()
        try:
            with scope:
                yield
        except (OutcomeUnknown, StoreUnavailable):
            # From a thread, the error can overtake the cancellation.
            if not self.crashed:
                raise
        finally:
            self._device.on_cut = before

    @contextmanager
    def _silent_once_dead(self) -> Iterator[None]:
        """A crashed runtime still winds down, but a dead process would log nothing."""

        def alive(record: logging.LogRecord) -> bool:
            return not self.crashed

        logger = logging.getLogger("perdure")
        logger.addFilter(alive)
        try:
            yield
        finally:
            logger.removeFilter(alive)


def check_crash(how: object) -> None:
    if how not in CRASHES:
        raise Invalid(f"a crash is 'kill', 'cut' or 'tear', not {how!r}")


def _check_count(after: object) -> None:
    if type(after) is not int or after < 0:
        raise Invalid(f"after is a number of calls, from 0, not {after!r}")
