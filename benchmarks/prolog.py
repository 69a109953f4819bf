"""A knowledge base beside bare SWI-Prolog, bare janus and a bare pipe."""

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import trio

import perdure
from benchmarks.measure import Result, benchmark, rate, ratio, scratch
from perdure.prolog_setup import find_swipl

CLAUSES = 100_000

BARE_JANUS = f"""
import time, janus_swi as janus
start = time.perf_counter()
for n in range({CLAUSES}):
    janus.query_once("assertz(item(N, Name, 'some label'))", {{"N": n, "Name": f"name{{n}}"}})
print({CLAUSES} / (time.perf_counter() - start))
"""
ECHO = "import os\nwhile text := os.read(0, 4096): os.write(1, text)"


def program(count: int) -> str:
    return "".join(f"item({n}, name{n}, 'some label').\n" for n in range(count))


async def bulk_load(store: Path, count: int) -> float:
    async with perdure.open_runtime(store) as rt:
        await rt.kb().query("true")
        text, start = program(count), time.perf_counter()
        await rt.kb().add(text)
        return count / (time.perf_counter() - start)


async def restore_ms(store: Path) -> float:
    """From opening the store to the first answer, with the start of Prolog."""
    start = time.perf_counter()
    async with perdure.open_runtime(store) as rt:
        await rt.kb().query("item(7, Name, _)")
        return (time.perf_counter() - start) * 1000


def consult_ms(file: Path) -> float:
    start = time.perf_counter()
    subprocess.run([str(find_swipl()), "-q", "-g", "item(7, _, _)", "-t", "halt", file], check=True)
    return (time.perf_counter() - start) * 1000


async def asserts(store: Path) -> float:
    async with perdure.open_runtime(store) as rt:
        kb, numbers = rt.kb(), itertools.count()
        await kb.save_snapshot("measured")
        await kb.query("true")
        found = await rate(lambda: kb.add(f"item(new{next(numbers)}, a, b)"))
        await kb.restore_snapshot("measured")
        return found


async def queries(store: Path) -> float:
    async with perdure.open_runtime(store) as rt:
        kb, numbers = rt.kb(), itertools.cycle(range(CLAUSES))
        await kb.query("item(7, Name, _)")
        return await rate(lambda: kb.query(f"item({next(numbers)}, Name, _)"))


async def round_trips() -> float:
    """To a child that only echoes, awaited under trio as any call that must not block is."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", ECHO], **pipes) as child:

        async def round_trip() -> None:
            os.write(child.stdin.fileno(), b"item(7, Name, _)")
            await trio.lowlevel.wait_readable(child.stdout)
            os.read(child.stdout.fileno(), 4096)

        await round_trip()
        return await rate(round_trip)


@benchmark
def prolog() -> Iterator[Result]:
    def fresh_load() -> float:
        with scratch() as other:
            return trio.run(bulk_load, other / "state.json", CLAUSES)

    def bare_janus() -> float:
        return float(subprocess.check_output([sys.executable, "-c", BARE_JANUS], env={}))

    with scratch() as folder:
        big, small, file = folder / "big.json", folder / "small.json", folder / "items.pl"
        trio.run(bulk_load, big, CLAUSES), trio.run(bulk_load, small, 100)
        file.write_text(program(CLAUSES))
        figure, detail = ratio(partial(trio.run, restore_ms, big), partial(consult_ms, file), "ms")
        yield Result("Restoring 100,000 clauses / swipl consulting them", figure, "<=", 2, detail)
        figure, detail = ratio(fresh_load, bare_janus)
        yield Result("A bulk load / bare janus", figure, ">=", 0.33, detail)
        figure, detail = ratio(*(partial(trio.run, asserts, store) for store in (small, big)))
        yield Result("Cost of an assert at 100,000 clauses / at 100", figure, "<=", 1.1, detail)
        figure, detail = ratio(partial(trio.run, round_trips), partial(trio.run, queries, big))
        yield Result("Cost of an indexed query / a pipe round trip", figure, "<=", 3, detail)
