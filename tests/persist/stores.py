"""What the tests of the backends share."""

import errno
import json
import resource
import shutil
import sqlite3
from contextlib import closing, contextmanager

import pytest
import trio

from perdure.persist.errors import StoreDamaged
from perdure.persist.local.disk import Disk
from perdure.persist.opening import open_backend, read_backend

on_both = pytest.mark.parametrize("name", ["state.json", "state.db"])

DAL_TEXT = json.dumps({"version": 1, "agent_contexts": {"ada": 1, "bo": 2}}, indent=2)
DAL_ROWS = {"agent/ada": b"1", "agent/bo": b"2"}


def upgrade(text):
    document = json.loads(text.decode())
    if "agent_contexts" not in document:
        raise StoreDamaged("agent_contexts is missing")
    agents = document["agent_contexts"].items()
    return {f"agent/{name}": b"%d" % number for name, number in agents}, ["upgraded"]


def write_dal(path, text=DAL_TEXT):
    if path.suffix == ".json":
        path.write_text(text)
        return
    with closing(sqlite3.connect(path)) as connection:
        fill_dal(connection, text)


def fill_dal(connection, text):
    connection.executescript(
        "PRAGMA journal_mode = WAL; CREATE TABLE agent_runtime_snapshot"
        " (id INTEGER PRIMARY KEY CHECK (id = 1), data TEXT NOT NULL, updated_at TEXT NOT NULL)"
    )
    if text is not None:
        with connection:
            connection.execute("INSERT INTO agent_runtime_snapshot VALUES (1, ?, '')", [text])


def query(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


async def content(backend):
    return dict(await backend.scan(""))


async def stored(path):
    async with read_backend(path, upgrade=upgrade) as opened:
        return await content(opened.backend)


async def write_store(path, rows):
    async with open_backend(path) as opened:
        await opened.backend.commit(rows)


async def write_crashed(path, *batches):
    """Leave the files as a process does that is killed after these commits."""
    live = path.parent / "live" / path.name
    async with open_backend(live) as opened:
        opened.backend.upkeep.note = lambda urgent=False: None
        for batch in batches:
            await opened.backend.commit(batch)
        for file in live.parent.iterdir():
            if file.suffix != ".lock":
                shutil.copy(file, path.parent)
    shutil.rmtree(live.parent)


def log_of(path):
    [log] = [*path.parent.glob(path.name + ".[0-9]*.wal"), *path.parent.glob(path.name + "-wal")]
    return log


def files(folder):
    """The content of each file, but for the lock, which is no part of a store."""
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.suffix != ".lock"}


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x01
    path.write_bytes(data)


def wipe_page(path, holding):
    """Zero each page of a SQLite file that has these bytes in it."""
    data = bytearray(path.read_bytes())
    size = int.from_bytes(data[16:18])
    starts = [at for at in range(size, len(data), size) if holding in data[at : at + size]]
    assert starts
    for at in starts:
        data[at : at + size] = bytes(size)
    path.write_bytes(data)


async def chunks_of(*chunks):
    for chunk in chunks:
        yield sorted(chunk.items())


async def wait_until(condition):
    with trio.fail_after(60):
        while not condition():
            await trio.sleep(0.005)


@contextmanager
def files_limited_to(size):
    """To this process, as good as a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


class ReadOnlyDisk(Disk):
    """Permissions would not stop root."""

    def refuse(self, *_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    create = open = rename = remove = make_folder = refuse
