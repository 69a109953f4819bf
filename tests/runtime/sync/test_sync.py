"""What is special to `perdure.sync`. Its handles are tested in `test_links.py`."""

import asyncio
import contextvars
import inspect
import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import perdure
from perdure import sync
from tests.support import ROOT


def public(cls):
    return {name: member for name, member in inspect.getmembers(cls) if name[0] != "_"}


def shape(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


def assert_closed_cleanly(store):
    assert sorted(os.listdir(store.parent)) == [store.name, store.name + ".lock"]


@pytest.mark.parametrize("name", sync.__all__)
def test_the_flavours_agree(name):
    ours, theirs = getattr(sync, name), getattr(perdure, name)
    if not inspect.isclass(ours) or name == "Behavior":
        assert shape(ours) == shape(theirs)
        return
    assert ours.__doc__ == theirs.__doc__
    assert public(ours).keys() - {"close"} == public(theirs).keys()
    for member, original in public(theirs).items():
        derived = getattr(ours, member)
        assert (type(derived), derived.__doc__) == (type(original), original.__doc__), member
        assert not inspect.iscoroutinefunction(derived)
        if member == "once":
            assert [row[1:] for row in shape(derived)] == [row[1:] for row in shape(original)]
        elif callable(original):
            assert inspect.signature(derived) == inspect.signature(original)


def test_many_threads_share_a_runtime_and_turns_run_side_by_side(store):
    together = threading.Barrier(4, timeout=30)

    def count(turn):
        together.wait()
        turn.remember("total", turn.recall("total", 0) + turn.body)

    def feed(name):
        agent = rt.spawn(name, kind="counter")
        for n in range(10):
            rt.ask(name, n)
        return agent.recall("total")

    with (
        sync.open_runtime(store, behaviors={"counter": count}) as rt,
        ThreadPoolExecutor(4) as pool,
    ):
        assert list(pool.map(feed, "abcd")) == [45] * 4
    assert_closed_cleanly(store)


def test_a_notebook_opens_uses_and_closes_it_inside_a_running_loop(store):
    async def cell():
        rt = sync.open_runtime(store, behaviors={"echo": lambda turn: turn.body})
        with pytest.raises(perdure.StoreLocked):
            sync.open_runtime(store)
        rt.spawn("a", kind="echo"), rt.spawn("b"), rt.send("b", None)
        with rt.agent("b").turn() as turn:
            assert turn.once("ask", lambda: rt.ask("a", 1)) == 1
        rt.close(), rt.close()
        with pytest.raises(perdure.StoreUnavailable, match="closed"):
            rt.status()

    asyncio.run(cell())
    assert_closed_cleanly(store)


def test_a_migration_runs_in_a_thread_that_has_the_openers_context():
    def migrate(turn, old_version):
        turn.remember("from", (old_version, tenant.get(), turn.recall("k")))

    with sync.open_runtime("state.json") as rt:
        rt.spawn("a", kind="k").remember("k", 7)
    (tenant := contextvars.ContextVar("tenant")).set("acme")
    behavior = sync.Behavior(lambda turn: turn.recall("from"), version=2, migrate=migrate)
    with sync.open_runtime("state.json", behaviors={"k": behavior}) as rt:
        assert rt.ask("a", None) == (1, "acme", 7)


def test_async_behaviors_work_and_a_stray_coroutine_or_exit_fails_its_turn():
    async def echo(turn):
        await asyncio.sleep(0)
        return await turn.recall("k", turn.body)

    failing = {
        "async def": lambda turn: echo(turn),
        "plain function": lambda turn: turn.once("x", lambda: echo(turn)),
        "SystemExit": lambda turn: sys.exit(),
    }
    with sync.open_runtime("memory:", behaviors={"echo": echo, **failing}, max_attempts=1) as rt:
        for kind in failing:
            rt.spawn(kind, kind=kind)
            with pytest.raises(perdure.TaskFailed, match=f"msg_.*{kind}"):
                rt.ask(kind, None)
        assert rt.ask(rt.spawn("a", kind="echo").name, 1) == 1


def test_a_behavior_that_overruns_fails_and_its_later_writes_are_refused():
    go_on, errors = threading.Event(), queue.Queue()

    def slow(turn):
        turn.remember("early", 1)
        go_on.wait()
        for write in writes:
            try:
                errors.put(write(turn))
            except perdure.Error as error:
                errors.put(error)

    writes = [
        lambda turn: turn.remember("late", 1),
        lambda turn: turn.once("late", int),
        lambda turn: turn.pages("p").put("a.md", "late", actor="a"),
    ]
    with sync.open_runtime(
        "memory:", behaviors={"ai": slow}, turn_timeout=0.2, max_attempts=1
    ) as rt:
        agent = rt.spawn("a")
        with pytest.raises(perdure.TaskFailed):
            rt.ask("a", None)
        go_on.set()
        assert [type(errors.get(timeout=30)) for _ in writes] == [perdure.Invalid] * 3
        assert agent.memory() == {}


BLOCKED = """
import sys, threading, perdure
began = threading.Event()
def block(turn):
    began.set(), threading.Event().wait()
rt = perdure.sync.open_runtime(sys.argv[1], behaviors={"ai": block})
rt.spawn("a"), rt.send("a", "unfinished"), began.wait()
"""


@pytest.mark.parametrize(
    "ending", ["", "with rt: print(flush=True), rt.idle()"], ids=["exit", "^C"]
)
def test_exit_and_ctrl_c_close_the_store_while_a_behavior_is_blocked(store, ending):
    command = [sys.executable, "-c", BLOCKED + ending, store]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        if child.stdout.readline():
            child.send_signal(signal.SIGINT)
        complaints = child.stderr.read().splitlines()
    assert complaints[-1:] == [b"KeyboardInterrupt"] * bool(ending)
    assert_closed_cleanly(store)
    with sync.open_runtime(store) as rt, rt.agent("a").turn() as turn:
        assert (turn.body, turn.attempt) == ("unfinished", 1)


FORKING = """
import os, sys, perdure
with perdure.sync.open_runtime(sys.argv[1], behaviors={"ai": lambda turn: turn.body}) as rt:
    agent = rt.spawn("a")
    if not os.fork():
        try:
            agent.memory()
        except perdure.StoreUnavailable as error:
            print(error)
        sys.exit()
    os.wait()
    agent.remember("k", rt.ask("a", "after the child's exit"))
    if not os.fork():
        print("orphan", flush=True), sys.stdin.read()
    os._exit(0)
"""


def test_a_forked_child_cannot_use_close_or_keep_the_store(store):
    command = [sys.executable, "-c", FORKING, store]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert b"after a fork" in parent.stdout.readline()
        assert (parent.stdout.readline(), parent.wait()) == (b"orphan\n", 0)
        with sync.open_runtime(store) as rt:
            assert rt.agent("a").recall("k") == "after the child's exit"


TRACED = """
import perdure
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
trace.set_tracer_provider(TracerProvider())
def look(turn):
    return trace.get_current_span().name, trace.get_current_span().parent.span_id
with perdure.sync.open_runtime("memory:", behaviors={"ai": look}) as rt:
    with trace.get_tracer("app").start_as_current_span("request") as span:
        name, parent = rt.ask(rt.spawn("a").name, None)
        print(name, parent == span.context.span_id)
"""


def test_the_turns_span_is_current_in_the_behaviors_thread():
    assert subprocess.check_output([sys.executable, "-c", TRACED]) == b"turn ai True\n"


# Strict mode also reports an `ignore` that is not needed, so the last two lines must be errors.
TYPED = """
from collections.abc import Iterator
from typing import Any, assert_type
import perdure
from perdure import sync

def handle(turn: sync.Turn) -> None:
    assert_type(turn.attempt, int)
    assert_type(turn.pages("p").get("a.md"), perdure.Page)

with sync.open_runtime(behaviors={"a": handle, "b": sync.Behavior(handle)}) as rt:
    agent = assert_type(rt.spawn("a", kind="k"), sync.Agent)
    assert_type(rt.agents(), list[sync.Agent])
    assert_type(rt.kb().answers("p(X)"), Iterator[dict[str, Any]])
    with agent.turn(timeout=1) as turn:
        assert_type(turn, sync.Turn)
    agent.remember(1, 2)  # type: ignore[arg-type]
    rt.spawn("a", knd="k")  # type: ignore[call-arg]
"""


def test_a_type_checker_sees_the_signatures():
    # mypy cannot follow the mapping of three folders to one package.
    shutil.copytree(ROOT / "runtime", "perdure")
    for folder in ("actors", "persist"):
        shutil.copytree(ROOT / folder, f"perdure/{folder}")
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "-c", TYPED]
    done = subprocess.run([*command, "--cache-dir", os.devnull], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
