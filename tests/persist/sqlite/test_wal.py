"""The log's header, which SQLite writes over each time that the log starts again."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from perdure.persist.errors import StoreDamaged
from perdure.persist.opening import open_backend
from perdure.persist.sqlite.checksums import checksum
from tests.persist.stores import files, flip, log_of, stored, write_crashed

ROWS = {"a": b"1", "b": b'"%b"' % (b"x" * 9000)}


def copy_store(path, folder):
    folder.mkdir()
    for file in (path, log_of(path)):
        shutil.copy(file, folder)
    return folder / path.name


@pytest.mark.parametrize("written", [16, 20, 24, 31])
@pytest.mark.parametrize("torn_batch", [False, True])
async def test_a_header_that_is_torn_as_the_log_starts_again(tmp_path, written, torn_batch):
    await write_crashed(live := tmp_path / "state.db", {"a": b"0"}, ROWS)
    with closing(sqlite3.connect(live, isolation_level=None)) as connection:
        connection.execute("PRAGMA wal_checkpoint")
        path = copy_store(live, tmp_path / "torn")
        connection.execute("DELETE FROM perdure_rows")
        header = log_of(live).read_bytes()[:written]
    log = log_of(path).read_bytes()
    assert not log.startswith(header)
    log_of(path).write_bytes(header + log[written:] + log[32:100] * torn_batch)

    assert await stored(path) == ROWS
    async with open_backend(path) as opened:
        opened.backend.upkeep.note = lambda urgent=False: None
        await opened.backend.commit({"a": b"2"})
        killed_again = copy_store(path, tmp_path / "again")
    assert await stored(killed_again) == ROWS | {"a": b"2"}


async def after_a_round_of_one_frame(path):
    """A connection to a checkpointed store, whose log has one frame before those of old."""
    await write_crashed(path, {"a": b"0"}, ROWS)
    connection = sqlite3.connect(path, isolation_level=None)
    connection.execute("PRAGMA wal_checkpoint")
    set_a(connection, "2")
    assert connection.execute("PRAGMA wal_checkpoint").fetchone() == (0, 1, 1)
    return closing(connection)


def set_a(connection, value):
    update = "UPDATE perdure_rows SET value = ?, checksum = ? WHERE key = 'a'"
    connection.execute(update, [value, checksum("a", value.encode())])


@pytest.mark.parametrize("written", [16, 20, 24, 31])
async def test_a_header_that_is_torn_after_a_round_of_one_frame(tmp_path, written):
    with await after_a_round_of_one_frame(live := tmp_path / "state.db") as connection:
        path = copy_store(live, tmp_path / "torn")
        set_a(connection, "3")
        header = log_of(live).read_bytes()[:written]
    log_of(path).write_bytes(header + log_of(path).read_bytes()[written:])
    assert await stored(path) == ROWS | {"a": b"2"}


@pytest.mark.parametrize("commits", [1, 2])
@pytest.mark.parametrize("offsets", [[20], [31], [20, 44], [31, 44]])
async def test_a_bad_header_is_damage_before_commits_of_one_frame(tmp_path, commits, offsets):
    with await after_a_round_of_one_frame(live := tmp_path / "state.db") as connection:
        for n in range(commits):
            set_a(connection, str(3 + n))
        path = copy_store(live, tmp_path / "damaged")
    for offset in offsets:
        flip(log_of(path), offset)
    with pytest.raises(StoreDamaged, match="header"):
        await stored(path)


@pytest.mark.parametrize("offsets", [[3], [9], [15], [20], [31], [20, 44], [20, 44, 50]])
async def test_a_bad_header_is_damage_if_the_log_has_more_than_the_database(tmp_path, offsets):
    await write_crashed(path := tmp_path / "state.db", {"a": b"0"}, ROWS)
    for offset in offsets:
        flip(log_of(path), offset)
    before = files(tmp_path)
    with pytest.raises(StoreDamaged, match="header"):
        async with open_backend(path):
            pass
    assert files(tmp_path) == before
