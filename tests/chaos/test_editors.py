import random

import perdure
from perdure.actors.pages.purging import ReadAudit
from perdure.actors.pages.surveys import GetStats
from tests.support import ROOT, output_until_killed


async def test_kills_leave_no_page_without_its_row_and_no_bytes_without_a_name(store):
    chance, told = random.Random(7), []
    for _ in range(6):
        lines = chance.randrange(1, 200)
        output = output_until_killed("-m", "tests.chaos.editors", store, lines=lines, cwd=ROOT)
        told += [line.split() for line in output.splitlines()]
    async with perdure.open_runtime(store) as rt:
        wiki, named, written = rt.pages("wiki"), {}, {}
        for entry in await wiki.list():
            rows = await wiki.history(entry.path)
            assert rows[0].current and rows[0].version == (await wiki.get(entry.path)).version
            written[entry.path.removeprefix("/fs/")] = iter([row.version for row in reversed(rows)])
            for row in filter(lambda row: row.kept, rows):
                named[row.version] = len((await wiki.get(entry.path, version=row.version)).content)
        # `in` consumes the iterator, so this also checks their order.
        assert all(version in written[path] for verb, path, version in told if verb == "put")
        stored = await rt._link.backend.scan("pages/wiki/content/")
        assert {key.rpartition("/")[2] for key, _ in stored} == named.keys()
        assert (await rt._link.call(GetStats("wiki"))).bytes_used == sum(named.values())
        audits = await rt._link.call(ReadAudit("wiki", limit=10_000))
        assert len(audits) >= sum(verb == "purge" for verb, _, _ in told) > 0
