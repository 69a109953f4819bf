"""The sample programs and generated terms, through a kill, a restart, a dump and a load."""

import subprocess
import sys

import hypothesis
import trio
from hypothesis import strategies as st

import perdure
from perdure import Term
from tests.actors.kb.support import plain_swipl, values
from tests.support import SAMPLES

PROGRAMS = sorted((SAMPLES / "prolog").glob("*.pl"))

LOAD_AND_DIE = """
import os, sys, trio, perdure
async def main():
    async with perdure.open_runtime(sys.argv[1]) as rt:
        for path in sys.argv[2:]:
            await rt.kb().load(path)
        os.kill(os.getpid(), 9)
trio.run(main)
"""


async def check_answers(kb):
    assert [(a["Who"], a["Room"]) for a in await kb.query("Who may open Room")] == [
        ("ines", "archive"),
        ("ines", "lobby"),
        ("pia", "lobby"),
    ]
    assert await values(kb, 'bill("2 tea, 1 crème brûlée", X)') == [1140]
    assert await values(kb, 'bill("10 抹茶, 1 Chef\'s plate", X)') == [5400]
    plan = [Term("-", pair) for pair in (("bisque", 0), ("glaze", 5), ("lustre", 8))]
    assert await kb.query("earliest(P, E)") == [{"P": plan, "E": 10}]
    [start] = await values(kb, "glaze_window(X)")
    assert start.name == "X" and "X in 5..7" in start.constraints
    assert await values(kb, "ways(100, X)") == [573147844013817084101]
    reached = "setof(_T, reaches(harbour, _T), X)"
    assert await values(kb, reached) == [["harbour", "skerry", "Île Verte"]]
    await kb.add("ferry(skerry, lighthouse, 5)")
    assert await values(kb, reached) == [["harbour", "lighthouse", "skerry", "Île Verte"]]
    await kb.remove("ferry(skerry, lighthouse, _)")


async def test_the_samples_answer_before_and_after_a_kill(store):
    async with perdure.open_runtime("memory:") as rt:
        for path in PROGRAMS:
            await rt.kb().load(path)
        await check_answers(rt.kb())
    done = subprocess.run([sys.executable, "-c", LOAD_AND_DIE, store, *PROGRAMS])
    assert done.returncode == -9
    async with perdure.open_runtime(store) as rt:
        await check_answers(rt.kb())


async def test_a_dump_loads_in_plain_swipl_and_here(rt, kb):
    for path in PROGRAMS:
        await kb.load(path)
    await kb.add("name(ann, 'Ann'). version(3). last(a, b)")
    dump = await kb.dump()
    goal = 'findall(W, may(W, _), Ws), earliest(_, E), bill("2 tea", C), ways(9, N), name(ann, A)'
    assert (
        plain_swipl(dump, goal + ", print([Ws, E, C, N, A])") == "[[ines,ines,pia],10,500,55,'Ann']"
    )
    await rt.kb("copy").add(dump)
    assert await rt.kb("copy").dump() == dump
    await check_answers(rt.kb("copy"))


ATOMS = st.text(max_size=8) | st.sampled_from(
    ["-", "+", ":-", ",", "|", "[]", "{}", "mod", "dynamic", "may", "$VAR", "\\", ".", "a.b", "_x"]
)
TERMS = st.recursive(
    ATOMS | st.integers() | st.integers(-(10**40), 10**40) | st.floats(allow_nan=False),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.builds(Term, ATOMS, st.lists(inner, min_size=1, max_size=3))
    ),
    max_leaves=8,
)


@hypothesis.settings(
    max_examples=4,
    derandomize=True,
    deadline=None,
    database=None,
    phases=["generate"],
    suppress_health_check=list(hypothesis.HealthCheck),
)
@hypothesis.given(st.lists(TERMS, min_size=120, max_size=120))
def test_generated_terms_survive_a_restart_a_dump_and_a_load(tmp_path_factory, terms):
    async def main():
        store = tmp_path_factory.mktemp("terms") / "state.json"
        async with perdure.open_runtime(store) as rt:
            for number, term in enumerate(terms):
                if number == len(terms) // 2:
                    await rt.kb().add(":- op(700, xfx, may), op(200, fy, a)")
                await rt.kb().add("t(X)", {"X": term})
            assert repr(await values(rt.kb(), "t(X)")) == repr(terms)
        async with perdure.open_runtime(store) as rt:
            await rt.kb("copy").add(await rt.kb().dump())
            for name in ("default", "copy"):
                assert repr(await values(rt.kb(name), "t(X)")) == repr(terms)

    trio.run(main)
