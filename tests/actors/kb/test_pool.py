"""More knowledge bases than there are places for their processes."""

import resource
from pathlib import Path

import pytest
import trio
import trio.testing

import perdure
from perdure.actors.core.limits import Limits
from perdure.actors.kb import pool
from perdure.actors.kb.capacity import default_processes
from perdure.actors.kb.queries import Next, Query
from tests.actors.kb.support import is_running, processes, prolog_pid, refused, values
from tests.support import outcome_of, until

GIB = 2**30


@pytest.fixture
def starts(monkeypatch):
    """For each process that was started, how many were running then, itself included."""
    started, counts = [], []

    class Counted(pool.Process):
        def __init__(self, limits):
            super().__init__(limits)
            started.append(self)
            counts.append(sum(each.alive for each in started))

    monkeypatch.setattr(pool, "Process", Counted)
    return counts


def queued(rt):
    return len(rt._link.node.prolog._queue)


async def open_cursor(rt, name):
    return (await rt._link.call(Query(name, "between(1, inf, X)", limit=1))).cursor


async def test_many_at_once_keep_within_the_limit_and_do_not_start_for_each_call(starts):
    async def use(name):
        for number in range(10):
            await rt.kb(name).add(f"n({number})")
        assert await values(rt.kb(name), "n(X)") == list(range(10))

    async with (
        perdure.open_runtime("memory:", prolog_processes=2) as rt,
        trio.open_nursery() as nursery,
    ):
        for name in "abcde":
            nursery.start_soon(use, name)
    assert max(starts) == 2
    assert len(starts) < 20


async def test_one_too_many_that_are_used_in_turn_mostly_find_their_process(starts, monkeypatch):
    monkeypatch.setattr(pool, "_QUERY_GAP_S", 0)
    async with perdure.open_runtime("memory:", prolog_processes=8) as rt:
        for name in "abcdefghi" * 4:
            await rt.kb(name).query("true")
    assert len(starts) < 9 + 27 / 2


async def test_the_queue_is_served_in_order_past_one_that_is_never_idle(monkeypatch):
    monkeypatch.setattr(pool, "_SLICE_S", 0)
    served = []

    async def hog():
        while len(served) < 3:
            await rt.kb("hog").query("true")

    async def use(name):
        await rt.kb(name).query("true")
        served.append(name)

    async with (
        perdure.open_runtime("memory:", prolog_processes=1) as rt,
        trio.open_nursery() as nursery,
    ):
        for _ in range(5):
            nursery.start_soon(hog)
        await until(lambda: processes(rt))
        for name in "abc":
            nursery.start_soon(use, name)
            await trio.testing.wait_all_tasks_blocked()
    assert served == ["a", "b", "c"]


async def test_a_cursor_is_spared_while_another_place_can_come_free(monkeypatch):
    monkeypatch.setattr(pool, "_PAGE_GAP_S", 0)
    async with perdure.open_runtime("memory:", prolog_processes=2) as rt:
        cursor = await open_cursor(rt, "paged")
        async with trio.open_nursery() as nursery:
            for name in "abc":
                nursery.start_soon(rt.kb(name).query, "true")
        assert (await rt._link.call(Next("paged", cursor))).cursor == cursor


async def test_a_reader_who_needs_its_own_cursors_place_is_not_left_waiting(monkeypatch, starts):
    monkeypatch.setattr(pool, "_PAGE_GAP_S", 0.1)
    async with perdure.open_runtime("memory:", prolog_processes=1) as rt:
        cursor = await open_cursor(rt, "paged")
        await rt.kb("other").add("a")
        with pytest.raises(perdure.NotFound, match="prolog_processes"):
            await rt._link.call(Next("paged", cursor))
    assert starts == [1, 1]


async def test_a_cursor_that_is_read_for_ever_gives_way_in_the_end():
    async with perdure.open_runtime("memory:", prolog_processes=1, prolog_timeout=0.5) as rt:
        cursor = await open_cursor(rt, "paged")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(rt.kb("other").add, "a")
            with pytest.raises(perdure.NotFound):
                while True:
                    await rt._link.call(Next("paged", cursor))


async def test_a_goal_that_is_killed_or_a_refill_that_fails_frees_its_place(monkeypatch):
    async def failing(*_, **__):
        raise perdure.StoreDamaged("a bad page")

    async with perdure.open_runtime("memory:", prolog_processes=1) as rt:
        await rt.kb("a").add("n(1)")
        await rt.kb("b").query("true")
        with refused("(timeout|resource_error)"):
            await rt.kb("b").query("X is 7 ** (7 ** 10), X < 0", timeout=0.1)
        with monkeypatch.context() as patched, pytest.raises(perdure.StoreDamaged):
            patched.setattr(rt._link.backend, "scan", failing)
            await rt.kb("a").query("n(X)")
        assert not processes(rt)
        assert await values(rt.kb("a"), "n(X)") == [1]


async def test_a_close_refuses_the_queued_reads_and_makes_the_queued_changes():
    results, settings = {}, {"prolog_processes": 1, "prolog_timeout": 10_000}
    async with trio.open_nursery() as nursery, perdure.open_runtime("s.json", **settings) as rt:
        nursery.start_soon(outcome_of, results, "runaway", rt.kb().query("repeat, fail"))
        await until(lambda: processes(rt))
        nursery.start_soon(outcome_of, results, "read", rt.kb("a").query("true"))
        nursery.start_soon(outcome_of, results, "change", rt.kb("b").add("n(1)"))
        await until(lambda: queued(rt) == 2)
    assert type(results["runaway"]) is type(results["read"]) is perdure.StoreUnavailable
    assert results["change"] == 1
    async with perdure.open_runtime("s.json") as rt:
        assert (await rt.kb("b").dump()).endswith("n(1).\n")


async def test_an_idle_process_is_stopped(rt, monkeypatch):
    monkeypatch.setattr(pool, "IDLE_S", 0.05)
    await rt.kb().query("true")
    pid = prolog_pid(rt)
    await until(lambda: not processes(rt))
    assert not is_running(pid)


@pytest.mark.parametrize(
    ("groups", "files", "descriptors", "expected"),
    [
        (None, {}, 1024, 32),
        (None, {}, 128, 16),
        ("0::/", {"memory.max": "max"}, 1024, 32),
        ("0::/", {"memory.max": GIB}, 1024, 4),
        ("0::/", {"memory.max": GIB // 8}, 1024, 2),
        ("0::/a/b:c", {"a/memory.max": 2 * GIB, "a/b:c/memory.max": 3 * GIB}, 1024, 8),
        ("0::/a", {"a/memory.max": "max", "a/memory.high": GIB}, 1024, 4),
        ("5:cpu:/\n4:memory:/docker/1\n0::/", {"memory/memory.limit_in_bytes": GIB}, 1024, 4),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, 1024, 32),
    ],
)
def test_the_default_fits_a_machine_of_8_gib(monkeypatch, groups, files, descriptors, expected):
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": 2**21, "SC_PAGE_SIZE": 4096}.get)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (descriptors, descriptors))
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | ({"proc/self/cgroup": groups} if groups else {})).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    assert default_processes(Path()) == expected


@pytest.mark.parametrize("fault", ["dead", "other memory"])
async def test_a_process_started_ahead_that_does_not_suit_is_ended_and_replaced(kb, fault):
    pool.Process.start_ahead(Limits() if fault == "dead" else Limits(prolog_memory=999))
    spare = pool.Process._spare
    if fault == "dead":
        spare._popen.kill()
        spare._popen.wait()
    assert await kb.add("a(1).") == 1
    assert spare.stopped
