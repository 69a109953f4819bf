"""A store that a release wrote opens, whole, in every later one. Never rewrite the samples.

Each is what `write` left when it killed itself, journal and all:

    python -m tests.test_formats FOLDER/state.json

The one for PostgreSQL is `pg_dump --inserts --no-owner` of its schema, less the comments.
"""

import datetime as dt
import os
import shutil
import signal
import sys
from decimal import Decimal

import pytest
import trio

import perdure
from tests.actors.cluster.support import sql
from tests.support import SAMPLES, bodies

VALUE = {"when": dt.date(2026, 3, 2), "price": Decimal("1.50"), 7: (b"\0", 2**70, {"é"})}
YEARS_100 = 100 * 365 * 86400


async def paid():
    return "receipt"


async def write(store):
    async with perdure.open_runtime(store) as rt:
        clerk = await rt.spawn("clerk/1", role="Files things", skills=["filing"])
        await clerk.remember("value", VALUE)
        await clerk.append("log", 1), await clerk.evolve({"level": 2})
        await rt.register_skill(perdure.Skill(name="filing", description="Files"))
        await rt.kb().add(":- op(700, xfx, likes). ann likes tea.", source="ann")
        for content in ("purged", "[old](b.md)", "---\ntype: note\n---\n[new](b.md)"):
            await rt.pages("wiki").put("d/a.md", content, actor="ann")
            if "old" in content:
                await rt.pages("wiki").purge("d/a.md")
        await rt.kb().save_snapshot("first"), await rt.kb().assume("bo likes tea", "guess")
    async with perdure.open_runtime(store, max_attempts=1) as rt:
        clerk, gone = rt.agent("clerk/1"), await rt.spawn("gone")
        await clerk.subscribe("news"), await clerk.join("jobs")
        await clerk.set_timer("far", "ring", delay=YEARS_100, every=60)
        await rt.send("gone", "buried"), await gone.delete()
        await clerk.remember("task", await rt.assign("clerk/1", "done"))
        async with clerk.turn() as turn:
            turn.set_result("result")
        await rt.send("clerk/1", "open", sender="x", idempotency_key="k")
        await rt.send("clerk/1", "waiting"), await rt.assign("jobs", "shared", priority="high")
        async with clerk.turn() as turn:
            await turn.once("pay", paid)
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture(params=["state.json", "state.db", "postgres.sql"])
def location(request, tmp_path):
    sample = shutil.copytree(SAMPLES / "format-2", tmp_path / "copy") / request.param
    if sample.suffix != ".sql":
        return sample
    url = request.getfixturevalue("postgres").url
    sql(url, sample.read_text())
    return f"{url}&schema=format_2"


async def test_format_2_opens_whole(location):
    handled = []

    async def handle(turn):
        handled.append((turn.body, turn.attempt, await turn.once("pay", trio.lowlevel.checkpoint)))

    async with perdure.open_runtime(location, behaviors={"ai": handle}, retention=YEARS_100) as rt:
        clerk = rt.agent("clerk/1")
        await rt.send("clerk/1", "open", sender="x", idempotency_key="k")
        await rt.publish("news", "published")
        await rt.idle()
        assert handled == [
            ("open", 2, "receipt"),
            *((body, 1, None) for body in ("waiting", "shared", "published")),
        ]
        assert await clerk.recall("value") == VALUE
        assert (await clerk.log("log"), await clerk.evolution()) == ([1], {"level": 2})
        assert await rt.result(await clerk.recall("task")) == "result"
        assert (bodies(await clerk.timers()), bodies(await rt.dead_letters())) == (
            ["ring"],
            ["buried"],
        )
        assert (await clerk.info()).role == "Files things"
        assert perdure.Skill(name="filing", description="Files") in await rt.skills()
        assert await rt.kb().query("X likes tea") == [{"X": "ann"}, {"X": "bo"}]
        assert await rt.kb().withdraw("guess") == 1
        assert await rt.kb().dump() == await rt.kb().dump("first")
        wiki = rt.pages("wiki")
        _, old, purged = await wiki.history("d/a.md")
        assert (await wiki.revert("d/a.md", old.version, actor="bo")).content == "[old](b.md)"
        assert (purged.kept, await wiki.backlinks("d/b.md")) == (False, ["/fs/d/a.md"])
        assert (await rt.status()).warnings == []


if __name__ == "__main__":
    trio.run(write, sys.argv[1])
