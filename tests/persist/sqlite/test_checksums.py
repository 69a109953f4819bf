"""A changed byte in a row is noticed by whatever reads it."""

import json
import shutil
import sqlite3
import tracemalloc
from contextlib import closing, suppress
from itertools import count

import pytest
import trio

from perdure.persist.backend import FORMAT_VERSION
from perdure.persist.copying import check_store, copy_store
from perdure.persist.errors import StoreDamaged
from perdure.persist.opening import open_backend, read_backend
from perdure.persist.salvage.reading import salvage
from perdure.persist.sqlite import checksums
from tests.persist.stores import chunks_of, content, flip, query, stored, write_store
from tests.support import SAMPLES, outcome_of

ROWS = {"k/a": b'"first"', "k/long": b'"%b middle %b"' % (b"x" * 9000, b"y" * 9000), "k/z": b"17"}


@pytest.fixture
async def path(tmp_path):
    await write_store(tmp_path / "state.db", ROWS)
    return tmp_path / "state.db"


def spoil(path, text):
    flip(path, path.read_bytes().index(text))


def write_format_2(path, rows):
    for suffix in ("", "-wal"):
        shutil.copyfile(SAMPLES / f"format-2/state.db{suffix}", f"{path}{suffix}")
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("DELETE FROM perdure_rows")
        connection.executemany("INSERT INTO perdure_rows VALUES (?, CAST(? AS TEXT))", rows.items())


def unverified(path):
    return query(path, "SELECT count(*) FROM perdure_rows WHERE checksum IS NULL")[0][0]


@pytest.mark.parametrize("opening", [open_backend, read_backend])
@pytest.mark.parametrize(("key", "text"), [("k/a", b"first"), ("k/long", b"middle")])
async def test_each_kind_of_read_names_a_changed_value(path, opening, key, text):
    spoil(path, text)
    async with opening(path) as opened:
        for read in (
            lambda: opened.backend.get(key),
            lambda: opened.backend.scan("k/"),
            lambda: check_store(opened),
            lambda: copy_store(opened.backend, path.with_name("copy.db")),
            lambda: copy_store(opened.backend, path.with_name("copy.json")),
        ):
            with pytest.raises(StoreDamaged, match=f"state.db is damaged: the row '{key}' does"):
                await read()
    assert not list(path.parent.glob("copy*"))


async def test_a_value_under_another_key_is_damage(path):
    query(path, "UPDATE perdure_rows SET key = 'k/b' WHERE key = 'k/a'")
    with pytest.raises(StoreDamaged, match="'k/b'"):
        await stored(path)


async def test_a_bad_row_fails_no_other_get_and_can_be_replaced(path):
    spoil(path, b"first")
    async with open_backend(path) as opened:
        results = {}
        async with trio.open_nursery() as nursery:
            for key in ROWS:
                nursery.start_soon(outcome_of, results, key, opened.backend.get(key))
        assert type(results["k/a"]) is StoreDamaged
        assert results | {"k/a": ROWS["k/a"]} == ROWS
        await opened.backend.commit({"k/a": b"2"})
        assert await check_store(opened) == 3


@pytest.mark.slow
async def test_no_flipped_bit_in_a_row_gives_another_value(tmp_path):
    path, rows = tmp_path / "state.db", {"k/a": b"1234"}
    await write_store(path, rows)
    data = path.read_bytes()
    start = data.index(b"k/a1234")
    for at in range(start - 6, start + 15):
        for bit in (0x01, 0x04, 0x10):
            path.write_bytes(data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :])
            with suppress(StoreDamaged):
                assert await stored(path) == rows
            assert salvage(path, None)[0].rows in (rows, {})


@pytest.mark.parametrize("header", ["sound", "wiped"])
async def test_a_salvage_leaves_a_changed_row_out_and_quotes_it(path, header):
    spoil(path, b"first")
    if header == "wiped":
        path.write_bytes(bytes(4096) + path.read_bytes()[4096:])
    found, _ = salvage(path, None)
    assert (found.rows.keys(), found.unverified) == ({"k/long", "k/z"}, False)
    assert [(loss.where, loss.remains) for loss in found.lost] == [("k/a", 'k/a "girst"')]


async def test_every_way_of_writing_gives_checksums(path):
    async with open_backend(path) as opened:
        await opened.backend.replace(chunks_of({"a": b"1"}))
        await opened.backend.commit({"b": b"2"})
        await opened.backend.compact()
        await copy_store(opened.backend, path.with_name("copy.json"))
    async with read_backend(path.with_name("copy.json")) as opened:
        await copy_store(opened.backend, path.with_name("copy.db"))
    assert unverified(path) == unverified(path.with_name("copy.db")) == 0


async def test_an_edit_is_damage_until_its_checksum_is_set_to_null(path):
    query(path, "UPDATE perdure_rows SET value = '18' WHERE key = 'k/z'")
    with pytest.raises(StoreDamaged, match="set its checksum to NULL"):
        await stored(path)
    query(path, "UPDATE perdure_rows SET checksum = NULL WHERE key = 'k/z'")
    query(path, "INSERT INTO perdure_rows (key, value) VALUES ('new', '1')")
    edited = ROWS | {"k/z": b"18", "new": b"1"}
    assert await stored(path) == edited
    async with open_backend(path) as opened:
        assert "no checksum for 2 of its rows" in opened.warnings[0]
    assert (unverified(path), await stored(path)) == (0, edited)


async def test_format_2_gets_checksums_and_a_view_that_says_so(tmp_path):
    write_format_2(path := tmp_path / "state.db", ROWS)
    assert salvage(path, None)[0].unverified
    await write_store(path, {"new": b"1"})
    [(data,)] = query(path, "SELECT data FROM agent_runtime_snapshot")
    assert (json.loads(data)["version"], len(json.loads(data)["rows"])) == (FORMAT_VERSION, 4)
    spoil(path, b"middle")
    with pytest.raises(StoreDamaged):
        await stored(path)


async def test_a_migration_that_stops_anywhere_goes_on_at_the_next_opening(tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "_FILL_BYTES", 1)
    next_piece = checksums._next_piece

    def stopping(*arguments):
        return next_piece(*arguments) if next(pieces) < stop else 1 / 0

    monkeypatch.setattr(checksums, "_next_piece", stopping)
    for stop in range(len(ROWS)):
        write_format_2(path := tmp_path / f"{stop}.db", ROWS)
        pieces = count()
        with pytest.raises(ZeroDivisionError):
            await write_store(path, {})
        assert (unverified(path), await stored(path)) == (len(ROWS) - stop, ROWS)
        assert salvage(path, None)[0].rows == ROWS
        pieces = count(-10)
        async with open_backend(path) as opened:
            assert (await content(opened.backend), unverified(path)) == (ROWS, 0)


async def test_a_migration_holds_few_rows_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "_FILL_BYTES", 200_000)
    write_format_2(path := tmp_path / "state.db", {str(n): b"1" * 100 for n in range(20_000)})
    await write_store(tmp_path / "imports.db", {})
    tracemalloc.start()
    try:
        await write_store(path, {})
        assert tracemalloc.get_traced_memory()[1] < 600_000
    finally:
        tracemalloc.stop()
    assert unverified(path) == 0
