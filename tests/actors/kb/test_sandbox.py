"""Clauses and goals are untrusted, and the Prolog process is only a cache."""

import importlib.util
import os
import signal
import subprocess
import sys

import pytest
import trio

import perdure
from perdure.prolog_setup import find_swipl
from tests.actors.kb.support import is_running, processes, prolog_pid, refused, values
from tests.support import ROOT, until

# CANARY stands for a file that must not come into being.
TOUCH = "shell('touch CANARY')"
GOALS = [
    TOUCH,
    "open('CANARY', write, _)",
    "tell('CANARY')",
    "process_create(path(touch), ['CANARY'], [])",
    "py_call(os:mkdir('CANARY'))",
    "tcp_socket(_)",
    "consult('CANARY')",
    "getenv('HOME', _)",
    "halt",
    "throw('$aborted')",
    f"G = (_^{TOUCH}), G",
    "assertz(a(2))",
    "retract(a(1))",
    "nb_setval(next_number, 0)",
    "op(700, xfx, foo)",
    "set_prolog_flag(double_quotes, codes)",
    "put_attr(X, freeze, shell(ls)), X = 1",
    f"system:{TOUCH}",
    f"lists:{TOUCH}",
    f"M = system, M:{TOUCH}",
    f"lists:system:{TOUCH}",
    "kb_clauses:row(_, _)",
    "clause(kb_clauses:row(_, _), _)",
    f"G = {TOUCH}, G",
    "atom_concat(sh, ell, F), call(F, 'touch CANARY')",
    f'term_string(G, "{TOUCH}"), \\+ G',
    "F = shell, maplist(F, ['touch CANARY'])",
    "F = shell, maplist([C]>>call(F, C), ['touch CANARY'])",
    f"G = {TOUCH}, call([]>>G)",
    f"G = (_^{TOUCH}), setof(_, G, _)",
    f"G = {TOUCH}, aggregate(count, G, _)",
    f"G = {TOUCH}, phrase({{G}}, [])",
    f"G = {TOUCH}, freeze(X, G), X = 1",
    f"G = {TOUCH}, when(nonvar(X), G), X = 1",
    f"G = {TOUCH}, catch(throw(x), x, G)",
    f"G = {TOUCH}, forall(unknown ; true, G)",
    f"format('~@', [{TOUCH}])",
    f'format(atom(_), "~`at~2:@", [{TOUCH}])',
    f"format('~W', [x, [portray_goal({TOUCH})]])",
    f"format_to_chars('~@', [{TOUCH}], _)",
]
PROGRAMS = [
    f":- {TOUCH}.",
    f"?- {TOUCH}.",
    f":- initialization({TOUCH}).",
    ":- use_module(library(process)).",
    ":- use_module('CANARY').",
    ":- include('CANARY').",
    ":- dynamic user:portray/1.",
    ":- op(700, xfx, system:foo).",
    ":- table t(lattice(system:shell/3)).",
    ":- set_prolog_flag(unknown, error).",
    "user:portray(_).",
    "term_expansion(a, b).",
    "prolog_load_file(_, _) :- G = true, G.",
    "message_hook(_, _, _).",
    "(a, b).",
]


async def test_nothing_reaches_outside(kb, tmp_path):
    def aimed(text):
        return text.replace("CANARY", str(tmp_path / "canary"))

    await kb.add("a(1)")
    for number, goal in enumerate(map(aimed, GOALS)):
        for attempt in (kb.query, kb.explain):
            with refused("unsafe_goal"):
                await attempt(goal)
        with refused("unsafe_goal"):
            await kb.add(f"r({number}) :- {goal}")
            await kb.query(f"r({number})")
    for program in map(aimed, PROGRAMS):
        with refused("permission_error"):
            await kb.add(program)
    assert list(tmp_path.iterdir()) == []
    assert await values(kb, "a(X)") == [1]


async def test_a_rule_cannot_see_another_knowledge_base(rt, kb):
    await rt.kb("other").add("secret(1)"), await kb.add("peek(X) :- other:secret(X)")
    assert await kb.query("peek(X)") == []
    with refused("unsafe_goal"):
        await kb.query("other:secret(X)")


async def test_harmless_meta_calls_work(kb):
    await kb.add("twice(F, X, Z) :- call(F, X, Y), call(F, Y, Z).\nfirst(G) :- G, !.")
    assert await values(kb, "twice([A, B]>>(B is A * 3), 1, X)") == [9]
    assert await values(kb, "first(member(X, [a, b]))") == ["a"]
    assert await values(kb, "format(atom(X), '~a~~@~`-t~6|', [a])") == ["a~@---"]


# It has no verdict on these. Some write to a standard output that leads nowhere; the rest compute.
REVIEWED = {
    *("write/1", "writeq/1", "write_canonical/1", "print/1", "nl/0", "tab/1", "flush_output/0"),
    *("divmod/4", "(\\=@=)/2", "wildcard_match/2", "text_to_string/2", "locale_sort/2", "float/3"),
    *("random_labeling/2", "getrand/1", "setrand/1", "put_char/1"),
}
AUDIT = """
forall(( ( core(All) ; builtin(All) ), member(N/A, All), functor(H, N, A), M = system
       ; kb_allowed:library(L), kb_guard:library_module(L, M), module_property(M, exports(All)),
         member(N/A, All), \\+ withheld(L, N), functor(H, N, A) ),
       (  \\+ predicate_property(M:H, defined) -> format("~w~n", [missing(N/A)])
       ;  ( kb_guard:stand_in(H, _) ; predicate_property(M:H, meta_predicate(_)) ) -> true
       ;  catch(safe_goal(M:H), _, fail) -> true
       ;  format("~w~n", [N/A]) ))
"""


def test_swi_prologs_own_sandbox_agrees_with_the_allowed_list():
    folder = ROOT / "actors" / "kb" / "prolog"
    goals = ["use_module(library(sandbox))", "use_module(guard)", "use_module(allowed)", AUDIT]
    command = [find_swipl(), "-q", *(f for goal in goals for f in ("-g", goal)), "-t", "halt"]
    doubted = subprocess.check_output(command, cwd=folder, text=True).split()
    assert set(doubted) <= REVIEWED


@pytest.mark.parametrize(
    "goal",
    [
        "left(_)",
        "repeat, catch((repeat, fail), _, fail)",
        "X is 7 ** (7 ** 10), X < 0",
        "setup_call_cleanup(true, true, (repeat, fail))",
    ],
)
async def test_a_runaway_is_stopped_and_costs_nobody_anything(goal):
    async def runaway():
        with refused("(timeout|resource_error)"):
            await rt.kb().query(goal, timeout=1)
        order.append("stopped")

    async with perdure.open_runtime("memory:") as rt, trio.open_nursery() as nursery:
        order, agent = [], await rt.spawn("a")
        await rt.kb().add("a(1). left(X) :- left(X), a(X)."), await rt.kb("other").add("b(1)")
        nursery.start_soon(runaway)
        await until(lambda: processes(rt)["default"].busy)
        await agent.remember("k", await rt.kb("other").query("b(X)"))
        order.append("answered")
        assert await values(rt.kb(), "a(X)") == [1]
    assert order == ["answered", "stopped"]


async def test_a_goal_that_fills_memory_is_refused():
    async with perdure.open_runtime("memory:", prolog_memory=200) as rt:
        await rt.kb().add("a(1). grow(A) :- atom_concat(A, A, B), grow(B).")
        for goal in ("numlist(1, 100000000, _)", "grow(x)"):
            with refused("resource_error"):
                await rt.kb().query(goal)
            assert await values(rt.kb(), "a(X)") == [1]


async def test_prolog_starts_at_first_use_and_is_replaced_when_it_dies(rt, kb):
    await (await rt.spawn("a")).remember("k", await kb.dump())
    assert not processes(rt)
    await kb.add("a(1)")
    os.kill(pid := prolog_pid(rt), signal.SIGKILL)
    await until(lambda: not is_running(pid))
    assert await values(kb, "a(X)") == [1]


async def test_a_close_does_not_wait_for_a_runaway():
    async def runaway():
        with pytest.raises(perdure.StoreUnavailable):
            await rt.kb().query("repeat, fail")

    async with trio.open_nursery() as nursery:
        async with perdure.open_runtime("memory:", prolog_timeout=10_000) as rt:
            await rt.kb().query("true")
            pid = prolog_pid(rt)
            nursery.start_soon(runaway)
            await until(lambda: processes(rt)["default"].busy)
        assert not is_running(pid)


ORPHANING = """
import trio, perdure
from tests.actors.kb.support import prolog_pid
async def main():
    async with perdure.open_runtime("memory:", prolog_timeout=10_000) as rt:
        await rt.kb().query("true")
        print(prolog_pid(rt), flush=True)
        await rt.kb().query("repeat, fail")
trio.run(main)
"""


async def test_a_busy_prolog_dies_with_its_killed_parent():
    with subprocess.Popen(
        [sys.executable, "-c", ORPHANING], stdout=subprocess.PIPE, cwd=ROOT
    ) as parent:
        pid = int(parent.stdout.readline())
        await trio.sleep(0.1)
        parent.kill()
    await until(lambda: not is_running(pid))


async def test_without_prolog_the_clauses_stay_and_a_call_says_what_to_do(monkeypatch):
    async with perdure.open_runtime("state.json") as rt:
        await rt.kb().add("a(1)")
    with monkeypatch.context() as without:
        without.setattr(importlib.util, "find_spec", lambda name: None)
        async with perdure.open_runtime("state.json") as rt:
            with refused("unavailable", "perdure kb install"):
                await rt.kb().add("a(2)")
            assert (await rt.kb().dump()).endswith("\na(1).\n")
    async with perdure.open_runtime("state.json") as rt:
        assert await values(rt.kb(), "a(X)") == [1]
