"""Lines on stdin and stdout, whether those are pipes, files or a terminal.

Neither is made non-blocking, since the process that started us may share it.
"""

import array
import fcntl
import os
import select
import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import trio

from perdure.links.wire import BODY_BYTES_MAX

LINE_BYTES_MAX = BODY_BYTES_MAX

_CHUNK_BYTES = 64 * 1024


class LineReader:
    """Gives a line that is over the limit cut short, though still over the limit."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._buffer = bytearray()
        self._waiting = trio.CancelScope()
        # After `stop`: how much more there is to read.
        self._left_bytes: int | None = None

    def stop(self) -> None:
        """End the input after what has been sent so far."""
        if self._left_bytes is None:
            unread = array.array("i", [0])
            with suppress(OSError):
                fcntl.ioctl(self._descriptor, termios.FIONREAD, unread)
            self._left_bytes = unread[0]
            self._waiting.cancel()

    async def read(self) -> bytearray | None:
        """None at the end."""
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            del self._buffer[LINE_BYTES_MAX + 1 :]
            searched = len(self._buffer)
            if not (chunk := await self._read_chunk()):
                last, self._buffer, self._left_bytes = self._buffer, bytearray(), 0
                return last or None
            self._buffer += chunk
        line = self._buffer[:end]
        del self._buffer[: end + 1]
        return line

    async def _read_chunk(self) -> bytes:
        await trio.lowlevel.checkpoint()
        # A file is always ready, and trio cannot wait for one.
        if self._left_bytes is None and not select.select([self._descriptor], [], [], 0)[0]:
            with trio.CancelScope() as self._waiting:
                await trio.lowlevel.wait_readable(self._descriptor)
        size = _CHUNK_BYTES if self._left_bytes is None else min(_CHUNK_BYTES, self._left_bytes)
        try:
            chunk = os.read(self._descriptor, size) if size else b""
        except OSError:
            # A reset socket, or a terminal that was hung up.
            return b""
        if self._left_bytes is not None:
            self._left_bytes -= len(chunk)
        return chunk


class LineWriter:
    """Never blocks the thread, on which other clients of the store may depend."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._writing = trio.StrictFIFOLock()

    async def write(self, line: bytes) -> None:
        rest = memoryview(line + b"\n")
        async with self._writing:
            # What a client has sent takes effect even if it does not stay for the answers.
            with suppress(ConnectionError):
                while rest:
                    if not select.select([], [self._descriptor], [], 0)[1]:
                        await trio.lowlevel.wait_writable(self._descriptor)
                    rest = rest[os.write(self._descriptor, rest[: select.PIPE_BUF]) :]

    async def flush(self) -> None:
        """Wait for the lines that other tasks have begun to write."""
        async with self._writing:
            return


@contextmanager
def private_stdout() -> Iterator[int]:
    """Meanwhile anything that is printed goes to stderr, and so cannot corrupt the messages."""
    sys.stdout.flush()
    private = os.dup(1)
    os.dup2(2, 1)
    try:
        yield private
    finally:
        sys.stdout.flush()
        os.dup2(private, 1)
        os.close(private)
