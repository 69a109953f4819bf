"""Torn, damaged and stray journals."""

import json
from pathlib import Path

import pytest

from perdure.persist.errors import OutcomeUnknown, StoreDamaged
from perdure.persist.file import journal
from perdure.persist.file.journal import Journal, Tip, encode
from perdure.persist.opening import open_backend
from perdure.testing.device import Device
from tests.persist.stores import content, files, flip, log_of, stored, write_crashed

FIRST, SECOND, LAST = {"a": b"1"}, {"b": b"2"}, {"c": b"3", "d": b"4"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.json"


def put_back(folder, saved):
    for name in files(folder):
        (folder / name).unlink()
    for name, data in saved.items():
        (folder / name).write_bytes(data)


async def test_each_batch_is_a_line_of_json_chained_to_the_one_before(path):
    await write_crashed(path, FIRST, {"a": None, "b": b"null"})
    assert log_of(path).name == "state.json.1.wal"
    first, second = map(json.loads, log_of(path).read_bytes().splitlines())
    assert first["previous"] == json.loads(path.read_text())["last_batch"]["checksum"]
    assert second["previous"] == first["checksum"]
    assert (second["batch"], second["delete"], second["put"]) == (2, ["a"], {"b": None})


async def test_a_last_batch_cut_at_any_byte_is_saved_aside_and_dropped_whole(path):
    await write_crashed(path, FIRST, LAST)
    log, saved = log_of(path), files(path.parent)
    first, last = log.read_bytes().splitlines(keepends=True)
    for size in range(1, len(last)):
        put_back(path.parent, saved | {log.name: first + last[:size]})
        async with open_backend(path, disk=Device()) as opened:
            assert await content(opened.backend) == FIRST
            assert f"torn batch at offset {len(first)}" in opened.warnings[0]
        assert files(path.parent)[log.name + ".torn"] == last[:size]


async def test_a_last_batch_with_any_sector_zeroed_is_dropped_whole(path):
    await write_crashed(path, FIRST, LAST | {"long": b'"%b"' % (b"x" * 4000)})
    log, saved = log_of(path), files(path.parent)
    data = log.read_bytes()
    for sector in range(0, len(data), 512):
        start, end = max(sector, data.index(b"\n") + 1), min(sector + 512, len(data))
        put_back(path.parent, saved | {log.name: data[:start] + bytes(end - start) + data[end:]})
        async with open_backend(path) as opened:
            assert await content(opened.backend) == FIRST
            await opened.backend.commit(SECOND)
        assert await stored(path) == FIRST | SECOND


async def flip_each_byte_before_the_last_batch(path):
    await write_crashed(path, FIRST, SECOND, LAST)
    log = log_of(path)
    first, second, _ = log.read_bytes().splitlines(keepends=True)
    for offset in range(len(first + second)):
        flip(log, offset)
        before = files(path.parent)
        start = 0 if offset < len(first) else len(first)
        with pytest.raises(StoreDamaged, match=f"{log.name} is damaged at offset {start}:"):
            async with open_backend(path):
                pass
        assert files(path.parent) == before
        flip(log, offset)


async def test_any_flipped_byte_before_the_last_batch_is_damage(path):
    await flip_each_byte_before_the_last_batch(path)


@pytest.mark.parametrize("wiped", ["from inside a batch to the end", "the heads of two batches"])
async def test_damage_that_spans_several_batches_is_no_torn_tail(path, wiped):
    await write_crashed(path, FIRST, SECOND, LAST)
    log = log_of(path)
    first, second, last = log.read_bytes().splitlines(keepends=True)
    if wiped == "from inside a batch to the end":
        log.write_bytes(first + second[:-5] + bytes(5 + len(last)))
    else:
        log.write_bytes(first + bytes(20) + second[20:] + last[:15] + bytes(20) + last[35:])
    before = files(path.parent)
    with pytest.raises(StoreDamaged, match=f"damaged at offset {len(first)}:"):
        async with open_backend(path):
            pass
    assert files(path.parent) == before


async def test_the_flips_catch_a_missing_checksum(path, monkeypatch):
    monkeypatch.setattr(journal, "crc32", lambda *_: 0)
    with pytest.raises((pytest.fail.Exception, AssertionError, json.JSONDecodeError)):
        await flip_each_byte_before_the_last_batch(path)


@pytest.mark.parametrize("kept", [(1, 2), (0, 2), (0, 2, 1), (0, 1, 1, 2)])
async def test_a_missing_repeated_or_misplaced_line_is_damage(path, kept):
    await write_crashed(path, FIRST, SECOND, LAST)
    lines = log_of(path).read_bytes().splitlines(keepends=True)
    log_of(path).write_bytes(b"".join(lines[index] for index in kept))
    with pytest.raises(StoreDamaged, match="out of sequence"):
        await stored(path)


def test_a_value_that_looks_like_a_frame_does_not_make_a_tear_into_damage():
    first, tip = encode(FIRST, Tip(0, 7))
    lookalike = json.dumps(json.loads(encode(SECOND, tip)[0]), separators=(",", ":")).encode()
    last, _ = encode({"one": lookalike, "length": b"5", "two": lookalike}, tip)
    for size in range(len(last)):
        assert Journal.parse(Path("s.1.wal"), first + last[:size]).length == len(first)


@pytest.mark.parametrize("value", [b"[1,\n2]", b'[1,\t"2"]'])
async def test_a_row_that_would_break_the_format_is_never_written(path, value):
    async with open_backend(path) as opened:
        with pytest.raises(OutcomeUnknown, match="not compact JSON"):
            await opened.backend.commit({"a": value})
    assert await stored(path) == {}


async def write_journals(path, *batches):
    """One journal for each batch, as folds leave them that fail."""
    disk = Device()
    for batch in batches:
        async with open_backend(path, disk=disk) as opened:
            await opened.backend.commit(batch)
            disk.fail("rename")
    assert len(list(path.parent.glob("*.wal"))) == len(batches)


async def test_a_bad_end_is_damage_when_another_journal_follows(path):
    await write_journals(path, FIRST, SECOND)
    flip(path.with_name("state.json.1.wal"), -5)
    with pytest.raises(StoreDamaged, match=r"state\.json\.2\.wal follows"):
        await stored(path)


async def test_journals_that_were_folded_already_are_deleted_without_a_warning(path):
    await write_journals(path, FIRST, SECOND)
    journals = files(path.parent)
    async with open_backend(path):
        pass
    put_back(path.parent, journals | files(path.parent))
    async with open_backend(path) as opened:
        assert (await content(opened.backend), opened.warnings) == (FIRST | SECOND, [])
        assert list(files(path.parent)) == ["state.json"]


async def test_a_journal_of_another_history_is_set_aside_and_never_replayed(path):
    await write_crashed(path, FIRST)
    log, other = log_of(path), path.parent / "other" / "state.json"
    data = log.read_bytes()
    async with open_backend(other):
        pass
    path.write_bytes(other.read_bytes())  # Both snapshots are empty, and at batch 0.
    async with open_backend(path) as opened:
        assert await content(opened.backend) == {}
        assert "does not continue" in opened.warnings[0]
    assert log.with_name(log.name + ".foreign").read_bytes() == data
