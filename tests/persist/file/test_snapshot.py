"""The snapshot's checksum guards its content, and leaves its layout free."""

import codecs
import io
import json

import pytest

from perdure.persist.errors import StoreDamaged, StoreTooNew
from perdure.persist.file.snapshot import Version1, read_snapshot
from perdure.persist.opening import open_backend
from tests.persist.stores import content, stored, write_crashed, write_store

ROWS = {
    "a/é": '{"z":"é\u2028😀","a":[1.5,1e-7,null]}'.encode(),
    "b": b"[" * 140 + b"]" * 140,
    "c": b"18446744073709551615",
}


@pytest.fixture
async def path(tmp_path):
    await write_store(tmp_path / "state.json", ROWS)
    return tmp_path / "state.json"


async def test_it_is_json_with_one_row_a_line(path):
    document = json.loads(path.read_bytes())
    assert (document["version"], document["last_batch"]["number"]) == (3, 1)
    assert document["rows"] == {key: json.loads(value) for key, value in ROWS.items()}
    assert b'\n    "c": 18446744073709551615\n' in path.read_bytes()


async def test_an_untouched_snapshot_is_loaded_without_parsing(path, monkeypatch):
    many = {f"k/{number}": b'"%b"' % (b"x" * (number % 99)) for number in range(20_000)}
    await write_store(path, many)
    monkeypatch.delattr("perdure.persist.file.snapshot.parse_snapshot")
    assert await stored(path) == ROWS | many


@pytest.mark.parametrize(
    "lay_out",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: codecs.BOM_UTF8 + text,
        lambda text: text.rstrip(),
        lambda text: text.replace(b"    ", b"\t"),
        lambda text: json.dumps(json.loads(text), indent=4).encode(),
        lambda text: json.dumps(dict(reversed(json.loads(text).items()))).encode(),
    ],
    ids=["crlf", "bom", "no newline", "tabs", "indented and escaped", "reordered"],
)
async def test_another_layout_loads_the_same(path, lay_out):
    path.write_bytes(lay_out(path.read_bytes()))
    async with open_backend(path) as opened:
        assert (await content(opened.backend), opened.warnings) == (ROWS, [])


async def test_another_layout_keeps_numbers_as_they_were_spelt(path):
    await write_store(path, {"n": b"[1.50,1E+16]"})
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert await stored(path) == ROWS | {"n": b"[1.50,1E+16]"}


async def test_no_flipped_bit_or_truncation_changes_the_rows_unnoticed(path):
    text = path.read_bytes()
    variants = [text[:size] for size in range(len(text))] + [
        text[:at] + bytes([text[at] ^ bit]) + text[at + 1 :]
        for at in range(len(text))
        for bit in (0x01, 0x20, 0x80)
    ]
    for variant in variants:
        try:
            snapshot = read_snapshot(path, io.BytesIO(variant))
        except (StoreDamaged, StoreTooNew):
            continue
        assert not isinstance(snapshot, Version1)
        assert snapshot.rows == ROWS


async def test_an_edit_is_damage_until_the_checksum_is_set_to_null(tmp_path):
    path = tmp_path / "state.json"
    await write_crashed(path, {"journal": b"1"})
    document = json.loads(path.read_bytes())
    document["rows"]["edit"] = {"a": 2}
    path.write_text(json.dumps(document, indent=2))
    with pytest.raises(StoreDamaged, match='set the "checksum" at its end to null'):
        await stored(path)

    path.write_text(json.dumps(document | {"checksum": None}, indent=2))
    async with open_backend(path) as opened:
        assert await content(opened.backend) == {"journal": b"1", "edit": b'{"a":2}'}
        assert "no checksum" in opened.warnings[0]
    assert json.loads(path.read_bytes())["checksum"] is not None


@pytest.mark.parametrize(
    "change",
    [{"rows": []}, {"rows": {'a"b': 1}}, {"last_batch": 3}, {"version": "2"}, {"version": True}],
)
async def test_an_edit_that_breaks_the_format_is_damage(path, change):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"checksum": None} | change))
    with pytest.raises(StoreDamaged):
        await stored(path)
