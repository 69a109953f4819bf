"""Those who only read a store."""

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from perdure.persist.errors import StoreLocked
from perdure.persist.local import lock
from perdure.persist.memory import MemoryBackend
from perdure.persist.opening import open_backend, read_backend
from perdure.persist.overlay import OverlayBackend
from tests.persist.stores import content, stored, wait_until, write_store


@pytest.mark.parametrize("has_lock_file", [True, False])
async def test_a_writer_waits_for_a_reader(store, has_lock_file, monkeypatch):
    await write_store(store, {"a": b"1"})
    if not has_lock_file:
        lock.lock_path(store).unlink()
    attempts, attempt = [], lock._lock_to_write
    monkeypatch.setattr(lock, "_lock_to_write", lambda path: attempts.append(1) or attempt(path))
    monkeypatch.setattr(lock, "READER_PATIENCE_S", 60)
    async with trio.open_nursery() as nursery, read_backend(store) as reader:
        nursery.start_soon(write_store, store, {"b": b"2"})
        await wait_until(lambda: len(attempts) > 1)
        assert await content(reader.backend) == {"a": b"1"}
    assert await stored(store) == {"a": b"1", "b": b"2"}


async def test_a_writer_gives_up_on_a_reader_who_stays(store):
    await write_store(store, {"a": b"1"})
    async with read_backend(store):
        with pytest.raises(StoreLocked, match="reading or copying"):
            async with open_backend(store):
                pass


keys = st.text("ab/", min_size=1, max_size=3)


@given(
    st.dictionaries(keys, st.just(b"1")),
    st.lists(st.dictionaries(keys, st.sampled_from([b"2", None])), max_size=3),
    st.sampled_from(["", "a/", "b/"]),
    st.none() | keys,
    st.none() | st.integers(0, 3),
)
async def test_an_overlay_reads_as_a_changed_copy_would(rows, batches, prefix, after, limit):
    base, copy = MemoryBackend(dict(rows)), MemoryBackend(dict(rows))
    overlay = OverlayBackend(base)
    for batch in batches:
        await overlay.commit(batch)
        await copy.commit(batch)

    async def read(backend):
        values = [await backend.get(key) for batch in (rows, *batches) for key in batch]
        async with backend.everything() as chunks:
            whole = [row async for chunk in chunks for row in chunk]
        page = await backend.scan(prefix, after=after, limit=limit)
        return values, whole, page, await backend.count(prefix)

    assert await read(overlay) == await read(copy)
    assert await content(base) == rows
