"""A store that a release wrote opens, whole, in every later one. Never rewrite the samples.

Each is what `write` left when it killed itself, journal and all. Format 2 has no `write_waits`.

    python -m tests.test_formats FOLDER/state.json

The one for PostgreSQL is `pg_dump --inserts --no-owner` of its schema, less the comments.
"""

import datetime as dt
import os
import secrets
import shutil
import signal
import sys
from dataclasses import dataclass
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


@dataclass
class Order:
    total: Decimal


async def child(turn):
    return await turn.wait_for("release")


async def waiter(turn):
    async def first_part():
        turn.remember(turn.body, await turn.recall(turn.body, 0) + 1)
        turn.emit("before"), turn.spend(tokens=5)
        return Order(Decimal(20))

    async with turn.limit("api"):
        order = await turn.once("order", first_part, as_type=Order)
    match turn.body:
        case "ask":
            outcome = await turn.ask("child", None, kind="child")
        case "gather":
            (outcome,) = await turn.gather([turn.assign("child", None, kind="child")])
        case "approval":
            outcome = (await turn.approval(order, timeout=YEARS_100)).note
        case _:
            outcome = await turn.sleep(YEARS_100)
    turn.emit("after")
    return order.total, outcome


def embed(texts):
    return [[1.0, "tea" in text or "drink" in text] for text in texts]


WAITING = {"behaviors": {"waiter": waiter, "child": child}, "embed": embed, "park_after": 0}


async def write_waits(store):
    async with perdure.open_runtime(store, **WAITING) as rt:
        await rt.set_limit("api", rate=100, concurrency=1)
        for how in ("ask", "gather", "approval", "sleep"):
            await rt.assign("waiter", how, kind="waiter", idempotency_key=how)
        await rt.idle()
        agent = rt.agent("waiter")
        await rt.signal("waiter", "early", 1), await agent.fork("twin", at=1)
        await agent.append("notes", "tea"), await agent.search("drink")
        await rt.agent("twin").set_timer("daily", None, cron="0 9 * * *", zone="Europe/Berlin")
        await rt.agent("twin").terminate()


async def write(store):
    await write_waits(store)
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
def location(request, tmp_path, version):
    sample = shutil.copytree(SAMPLES / f"format-{version}", tmp_path / "copy") / request.param
    if sample.suffix != ".sql":
        return sample
    url, schema = request.getfixturevalue("postgres").url, f"test_{secrets.token_hex(6)}"
    sql(url, sample.read_text().replace(f"format_{version}", schema))
    return f"{url}&schema={schema}"


@pytest.mark.parametrize("version", [2, 3])
async def test_a_sample_opens_whole(location):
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


@pytest.mark.parametrize("version", [3])
async def test_its_parked_turns_go_on(location):
    async with perdure.open_runtime(location, **WAITING, retention=YEARS_100) as rt:
        agent, (approval,) = rt.agent("waiter"), await rt.approvals()
        assert [entry.outcome for entry in await agent.history()][:4] == ["waiting"] * 4
        assert await agent.memory(at=1) == await rt.agent("twin").memory() == {"ask": 1}
        assert (await agent.search("drink"))[0].value == "tea"
        await rt.decide(approval.id, True, note="yes")
        await rt.signal("child", "release", "yes"), await rt.signal("child", "release", "yes")
        for how in ("ask", "gather", "approval"):
            task = await rt.assign("waiter", how, kind="waiter", idempotency_key=how)
            assert await rt.result(task, timeout=30) == (20, "yes")
            events = [event.value async for event in rt.stream("waiter", task)]
            assert (events[0], events[2], await agent.recall(how)) == ("before", "after", 1)
            assert await rt.spent("waiter", task) == {"tokens": 5}
        assert [wait.kind for wait in await rt.waits()] == ["sleep"]
        assert [timer.cron for timer in await rt.agent("twin").timers()] == ["0 9 * * *"]
        assert await rt.limits() == [perdure.Limit("api", 100, 1, 1)]


if __name__ == "__main__":
    trio.run(write, sys.argv[1])
