"""Pages in a large project beside a small one, and the memory that many versions take."""

import itertools
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import trio

import perdure
from benchmarks.measure import VALUE, Result, benchmark, megabytes, rate, ratio, scratch

_numbers = itertools.count()


async def populate(store: Path, count: int) -> None:
    async with perdure.open_runtime(store) as rt, trio.open_nursery() as nursery:
        put = partial(rt.pages("wiki").put, actor="a")
        for n in range(count):
            nursery.start_soon(put, f"d/{n}.md", f"{n} {VALUE}")
            nursery.start_soon(put, "busy.md", f"version {n} {VALUE}")


async def puts(store: Path) -> float:
    """On a copy, so that the small project is small in every round."""
    with scratch() as folder:
        (copy := folder / store.name).write_bytes(store.read_bytes())
        async with perdure.open_runtime(copy) as rt:
            wiki = rt.pages("wiki")
            return await rate(lambda: wiki.put("busy.md", f"{next(_numbers)} {VALUE}", actor="a"))


async def histories(store: Path) -> float:
    async with perdure.open_runtime(store) as rt:
        return await rate(partial(rt.pages("wiki").history, "busy.md", limit=10))


async def fill_and_read(store: str) -> None:
    async with perdure.open_runtime(store) as rt:
        wiki = rt.pages("wiki")
        for n in range(500):
            await wiki.put(f"{n % 10}.md", f"{n:09} " * 100_000, actor="a")
        for entry in await wiki.list():
            for row in await wiki.history(entry.path):
                await wiki.get(entry.path, version=row.version)
        await wiki.search("000000499")
    print(megabytes())


@benchmark
def pages() -> Iterator[Result]:
    with scratch() as folder:
        stores = folder / "small.json", folder / "large.json"
        for store, count in zip(stores, (10, 10_000), strict=True):
            trio.run(populate, store, count)
        for work, step in (("a put", puts), ("a history's top 10", histories)):
            figure, detail = ratio(*(partial(trio.run, step, store) for store in stores))
            yield Result(f"Cost of {work} at 10,000 / at 10", figure, "<=", 1.5, detail)
        output = subprocess.check_output([sys.executable, "-m", __name__, folder / "versions.db"])
        yield Result(
            "MB of memory for 500 MB of versions", float(output), "<=", 200, "peak, SQLite"
        )


if __name__ == "__main__":
    trio.run(fill_and_read, sys.argv[1])
