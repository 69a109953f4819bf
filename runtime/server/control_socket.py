"""The Unix socket on which a store's holder answers other processes.

The socket is bound at once, but the HTTP server behind it is imported and started only when
someone connects, so an embedded runtime that nobody visits pays nothing for it.
"""

import hashlib
import logging
import os
import socket
import stat
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio

from perdure.engine import Engine
from perdure.links.link import ThreadLink
from perdure.task_group import open_task_group

logger = logging.getLogger("perdure")

# macOS allows 104 bytes, and Linux 108.
_PATH_BYTES_MAX = 100


def socket_path(store: Path) -> Path:
    """Beside the store, or in a private folder if that path would be too long for a socket."""
    beside = store.with_name(store.name + ".sock")
    if len(bytes(beside)) <= _PATH_BYTES_MAX:
        return beside
    folder = Path(f"/tmp/perdure-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or found.st_mode != stat.S_IFDIR | 0o700:
        raise PermissionError(f"{folder} is not a private folder of this user's")
    return folder / f"{hashlib.sha256(bytes(store)).hexdigest()[:32]}.sock"


def _listen(path: Path) -> socket.socket:
    # We hold the store's lock, so a socket that is there is a dead process's.
    if path.is_socket():
        path.unlink()
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(os.fspath(path))
        # Whoever can connect is the admin. Nobody can until `listen`.
        path.chmod(0o600)
        listener.listen()
    except OSError:
        listener.close()
        raise
    return listener


@asynccontextmanager
async def answer_on_socket(engine: Engine) -> AsyncIterator[None]:
    opened, listener = engine.opened, None
    if opened.path is not None and opened.held and engine.settings.control_socket:
        try:
            path = socket_path(opened.path)
            listener = _listen(path)
        except OSError as error:
            logger.warning(
                "other processes cannot reach %s through a socket: %s", opened.path, error
            )
    if listener is None:
        yield
        return
    with listener:
        async with open_task_group() as group:
            group.start_soon(_serve_when_called, engine, listener)
            try:
                yield
            finally:
                with suppress(OSError):
                    path.unlink()
                group.cancel_scope.cancel()


async def _serve_when_called(engine: Engine, listener: socket.socket) -> None:
    await trio.lowlevel.wait_readable(listener)
    # Whoever comes during the boot waits for it, and is not refused.
    while not engine.serving:
        await trio.sleep(0.01)
    token, stop, stopped = trio.lowlevel.current_trio_token(), threading.Event(), trio.Event()

    def serve() -> None:
        try:
            from perdure.http.app import serve_socket

            serve_socket(engine, ThreadLink(engine), listener, stop)
        except Exception:
            logger.exception("the server on the store's socket failed")
        finally:
            token.run_sync_soon(stopped.set)

    threading.Thread(target=serve, name="perdure socket", daemon=True).start()
    try:
        await trio.sleep_forever()
    finally:
        stop.set()
        with trio.CancelScope(shield=True):
            await stopped.wait()
