"""Programs as people write them for plain swipl, which is asked too."""

from pathlib import Path

import perdure
from tests.actors.kb.support import plain_swipl, refused, values

HINTS = """
:- mode(twice(+, -)).
:- public twice/2.
:- det(twice/2), noprofile(twice/2), license(mit).
:- module_transparent twice/2.
:- thread_local seen/1.
:- dynamic([heard/1], [incremental(true)]).
:- volatile heard/1.
:- require([append/3]).
:- autoload(library(lists), [last/2]).
:- set_prolog_flag(generate_debug_info, false).
:- expects_dialect(swi).
twice(X, Y) :- \\+ seen(X), \\+ heard(X), last([X], Z), Y is 2 * Z.
"""
RULES = """
size([], N) => N = 0.
size([_|T], N) => size(T, M), N is M + 1.
sign(X, S), number(X), X < 0 => S = minus.
sign(0, S) => member(S, [zero, none]).
sign(_, S) => S = other.
same(X, X) => true.
same(_, _) => fail.
"""


async def test_declarations_that_give_no_answer_are_accepted(kb):
    await kb.add(HINTS)
    assert await values(kb, "twice(21, X)") == [42]
    assert plain_swipl(HINTS, "twice(21, X), print(X)") == "42"


async def test_matching_rules_answer_as_in_plain_swipl_and_survive_a_restart(store):
    goals = (
        "size([a, b], X)",
        "sign(-1, X)",
        "sign(0, X)",
        "sign(_, X)",
        "same(_, _), X = bound",
        "same(_A, _A), X = same",
        "catch(size(_, _), error(existence_error(X, _), _), true)",
    )
    async with perdure.open_runtime(store) as rt:
        await rt.kb().add(RULES)
    async with perdure.open_runtime(store) as rt:
        ours = [answer for goal in goals for answer in await values(rt.kb(), goal)]
        dump = await rt.kb().dump()
    assert ours == [2, "minus", "zero", "none", "other", "same", "matching_rule"]
    asked = ", ".join(f"forall(({goal}), writeln(X))" for goal in goals)
    for source in (RULES, dump):
        assert plain_swipl(source, asked).split() == [str(answer) for answer in ours]


async def test_matching_rules_are_guarded_explained_renamed_and_removed(kb):
    await kb.add(RULES)
    for rule in ("a => shell(ls)", "a, shell(ls) => true"):
        with refused("unsafe_goal"):
            await kb.add(rule)
    with refused("permission_error"):
        await kb.add("atom(_) => true")
    proof = await kb.explain("sign(_, S)")
    assert [child.goal for child in proof.children] == ["!", "other=other"]
    await kb.rename("sign", "side")
    assert "side(A, B), number(A), A<0 => B=minus." in await kb.dump()
    assert await kb.remove("side(_, S) => S = other") == 1
    with refused("existence_error", "matching_rule"):
        await kb.query("side(1, X)")


async def test_a_predicate_has_matching_rules_or_other_clauses(kb):
    with refused("permission_error", "line 2: p/1 cannot mix"):
        await kb.add("p(1).\np(2) => true.")
    for text in ("p(1).", "p(_) => true.", "p(1)."):
        Path("p.pl").write_text(text)
        await kb.load("p.pl")
        assert await kb.query("p(1)") == [{}]
    with refused("permission_error", "cannot mix"):
        await kb.add("p(2) => true")
