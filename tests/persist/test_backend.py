"""The contract, on every backend."""

import random

import pytest
import trio

from perdure.persist.opening import open_backend
from tests.persist.stores import chunks_of, content, on_both, stored, write_crashed

AWKWARD = {
    "a/ ,:{}[]": b"null",
    "a/put": b'{"put":{"a":1},"delete":["b"]}',
    "a/\u2028é😀": '"\u2028é😀 \\n\\t\\u0000\\""'.encode(),
    "a/\U0010ffff": b"[1.0,1e-7,-0.0,18446744073709551615]",
    "\U0010ffff/z": b'","',
    "deep": b"[" * 140 + b"]" * 140,
    "large": b'"%b"' % (b"x" * 4_300_000),
    "empty": b'""',
    # Longer than PostgreSQL can index, and alike but for their ends.
    **{f"long/{random.Random(1).randbytes(3000).hex()}/{end}": b"1" for end in ("b", "a", "c")},
}


@pytest.fixture(params=["memory:", "state.json", "state.db", "url"])
def location(request):
    return request.getfixturevalue("url") if request.param == "url" else request.param


@pytest.fixture
async def backend(location):
    async with open_backend(location) as opened:
        yield opened.backend


async def test_commit_puts_replaces_and_deletes(backend):
    assert await backend.get("a") is None
    await backend.commit({"a": b"1", "b": b"2", "never": None})
    await backend.commit({})
    await backend.commit({"a": b"3", "b": None})
    assert [await backend.get(key) for key in ("a", "b", "never")] == [b"3", None, None]


async def test_rows_come_back_byte_for_byte(backend):
    await backend.commit(AWKWARD)
    assert await backend.scan("") == sorted(AWKWARD.items(), key=lambda row: row[0].encode())
    assert await backend.count("") == len(AWKWARD)
    assert await backend.count("a/") == 4
    assert {key: await backend.get(key) for key in AWKWARD} == AWKWARD


@on_both
async def test_rows_come_back_byte_for_byte_after_a_crash_and_after_an_exit(tmp_path, name):
    await write_crashed(tmp_path / name, AWKWARD | {"gone,": b"1"}, {"gone,": None})
    for _ in range(2):
        async with open_backend(tmp_path / name) as opened:
            assert {key: await opened.backend.get(key) for key in AWKWARD} == AWKWARD
            assert await content(opened.backend) == AWKWARD
            assert opened.warnings == []


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["a/", "a/1", "a/1/x", "a/2"]),
        ({"limit": 2}, ["a/", "a/1"]),
        ({"limit": 0}, []),
        ({"after": "a/"}, ["a/1", "a/1/x", "a/2"]),
        ({"after": "a/1", "limit": 1}, ["a/1/x"]),
        ({"after": "A"}, ["a/", "a/1", "a/1/x", "a/2"]),
        ({"after": "b"}, []),
    ],
)
async def test_scan_stays_under_its_prefix(backend, options, expected):
    keys = ["a", "a.", "a/", "a/1", "a/1/x", "a/2", "a0", "ab/1", "c"]
    await backend.commit(dict.fromkeys(keys, b"0"))
    assert [key for key, _ in await backend.scan("a/", **options)] == expected


async def test_random_commits_agree_with_a_dict(backend):
    rng, model = random.Random(1), {}
    keys = [f"{owner}/{number}" for owner in "abc" for number in range(10)]
    for step in range(100):
        writes = {key: rng.choice([None, b"%d" % step]) for key in rng.sample(keys, 4)}
        await backend.commit(writes)
        model = {key: value for key, value in (model | writes).items() if value}
        key = rng.choice(keys)
        assert await backend.get(key) == model.get(key)
        under = sorted(row for row in model.items() if row[0].startswith(key[:2]))
        assert await backend.scan(key[:2]) == under
        assert await backend.count(key[:2]) == len(under)


async def test_a_read_sees_every_commit_that_has_returned(backend):
    returned = set()

    async def read():
        while len(returned) < 200:
            key = f"k/{len(returned)}"
            await backend.get(key)  # This one races with the commit of its key.
            if key in returned:
                assert await backend.get(key) == b"1"
            await trio.sleep(0.0002)

    async with trio.open_nursery() as nursery:
        for _ in range(4):
            nursery.start_soon(read)
        for number in range(200):
            await backend.commit({f"k/{number}": b"1"})
            returned.add(f"k/{number}")
            await trio.lowlevel.checkpoint()
    assert [await backend.get(key) for key in returned] == [b"1"] * 200


async def test_everything_is_one_moment_while_commits_go_on(backend):
    rows = {f"k/{number:05}": b"0" for number in range(5000)}
    await backend.commit(rows)
    seen = []
    async with backend.everything() as chunks:
        await backend.commit({"k/00000": b"1"})
        async for chunk in chunks:
            seen.append(chunk)
            await backend.commit({"k/04999": None, "z": b"1"})
    assert len(seen) > 1
    assert [row for chunk in seen for row in chunk] == list(rows.items())


async def test_replace_swaps_the_whole_content(backend):
    await backend.commit({"old": b"1", "both": b"1"})
    assert await backend.get("new") is None

    async def chunks():
        yield [("both", b"2")]
        assert await content(backend) == {"old": b"1", "both": b"1"}
        yield [("new", b"2")]

    await backend.replace(chunks())
    assert [await backend.get(key) for key in ("old", "both", "new")] == [None, b"2", b"2"]
    await backend.commit({"later": b"3"})
    assert await backend.count("") == 3


async def test_replace_that_is_cut_short_keeps_the_old_content(backend):
    await backend.commit({"old": b"1"})

    async def chunks(end):
        yield [("new", b"2")]
        end()
        await trio.sleep_forever()

    with pytest.raises(ZeroDivisionError):
        await backend.replace(chunks(lambda: 1 / 0))
    with trio.CancelScope() as scope:
        await backend.replace(chunks(scope.cancel))
    await backend.commit({"later": b"3"})
    assert await content(backend) == {"old": b"1", "later": b"3"}


@on_both
async def test_replace_is_durable(tmp_path, name):
    async with open_backend(tmp_path / name) as opened:
        await opened.backend.commit({"old": b"1"})
        await opened.backend.replace(chunks_of({"new": b"2"}))
    assert await stored(tmp_path / name) == {"new": b"2"}


@on_both
async def test_a_cancelled_commit_leaves_memory_and_disk_agreeing(tmp_path, name):
    async with open_backend(tmp_path / name) as opened:
        await opened.backend.get("a")
        with trio.CancelScope() as scope:
            scope.cancel()
            await opened.backend.commit({"a": b"1"})
        seen = await opened.backend.get("a")
    assert (await stored(tmp_path / name)).get("a") == seen == b"1"


async def test_the_hosts_busy_threads_do_not_hold_up_the_store(backend):
    limiter = trio.to_thread.current_default_thread_limiter()
    limiter.total_tokens = 1
    async with limiter:
        await backend.commit({"a": b"1"})
        assert await content(backend) == {"a": b"1"}


@pytest.mark.parametrize(("bytes_max", "count"), [(1, 1), (100, 1), (101, 2), (250, 3), (9999, 4)])
async def test_a_scan_ends_with_the_row_that_reaches_bytes_max(backend, bytes_max, count):
    # Each has 100 bytes, in fewer characters.
    rows = [(f"a/{number}", f'"{"é" * 49}"'.encode()) for number in range(6)]
    await backend.commit(dict(rows))
    assert await backend.scan("a/", after="a/0", limit=4, bytes_max=bytes_max) == rows[1:][:count]
