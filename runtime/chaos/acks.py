"""The file of acknowledgements: one value a line, in the store's own JSON.

A line is handed to the kernel at once, so no kill can take it back. It is not synced, since that
would flush the store's writes on the same file system too, and hide a sync that is missing.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from perdure.persist.errors import Invalid
from perdure.persist.local.disk import reporting
from perdure.persist.values.codec import decode, encode
from perdure.persist.values.records import Encoded


def read_acks(path: Path) -> list[Any]:
    with reporting(f"read {path}"):
        *lines, _unfinished = path.read_bytes().split(b"\n")
    try:
        return [decode(Encoded(line)) for line in lines]
    except ValueError as error:
        raise Invalid(f"{path} is not a file of acknowledgements: {error}") from None


@contextmanager
def appending_acks(path: Path) -> Iterator[Callable[[Any], None]]:
    def append(value: Any) -> None:
        line = encode(value) + b"\n"
        while line:
            line = line[os.write(descriptor, line) :]

    with reporting(f"write to {path}"):
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        # A kill can cut a line short, and the next would run into it.
        os.ftruncate(descriptor, path.read_bytes().rfind(b"\n") + 1)
    try:
        yield append
    finally:
        os.close(descriptor)
