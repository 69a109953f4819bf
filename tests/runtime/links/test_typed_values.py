"""Instances of classes come back whole over every link, and are plain data to everyone else."""

import dataclasses
import enum
import json

import httpx2
import pytest

import perdure
from perdure.console.values import preview, text_of
from perdure.persist.values.codec import decode, encode
from tests.persist.values.generated import Generator, exact
from tests.runtime.links.test_links import over_every_link, server
from tests.support import cli

__all__ = ["server"]

CASES = [Generator(seed).case() for seed in range(1000, 1020)]


async def echo(turn):
    as_type, _ = CASES[turn.metadata]
    turn.remember("heard", turn.body_as(as_type))
    return await turn.recall("heard", as_type=as_type)


@over_every_link(echo=echo)
async def test_generated_classes_come_back_exactly(rt, name):
    agent = await rt.spawn(name, kind="echo")
    for number, (as_type, value) in enumerate(CASES):
        await agent.remember("k", value)
        assert exact(await agent.recall("k", as_type=as_type)) == exact(value), number
        task = await rt.assign(name, value, metadata=number)
        assert exact(await rt.result(task, as_type=as_type)) == exact(value), number


class Key(enum.StrEnum):
    TOTAL = "total"


Mixed = enum.Enum("Mixed", {"COUNT": "count"}, type=str)


async def count(turn):
    for key in (Key.TOTAL, Mixed.COUNT):
        turn.remember(key, await turn.recall(key) + 1)
        turn.append(key, 1)


@over_every_link(count=count)
async def test_an_enum_of_text_serves_as_a_key(rt, name):
    agent = await rt.spawn(name, kind="count")
    await agent.remember(Key.TOTAL, 1)
    await agent.remember(Mixed.COUNT, 10)
    await rt.ask(name, None)
    assert [await agent.recall("total"), await agent.log("total")] == [2, [1]]
    assert [await agent.recall(Mixed.COUNT), await agent.log(Mixed.COUNT)] == [11, [1]]


@dataclasses.dataclass
class Invoice:
    key: Key
    lines: dict[int, str]


INVOICE = Invoice(Key.TOTAL, {2: "b", 1: "a"})
SHOWN = {"key": "total", "lines": ["$perdure.dict", 2, "b", 1, "a"]}


async def bill(turn):
    async def issue():
        turn.remember("invoice", INVOICE)
        return INVOICE

    issued = await turn.once("issue", issue, as_type=Invoice)
    if turn.attempt == 1:
        raise ConnectionError
    return [issued, await turn.recall("invoice", as_type=Invoice)]


@over_every_link(bill=bill)
async def test_what_a_step_saved_keeps_its_classes_for_the_next_attempt(rt, name):
    agent = await rt.spawn(name, kind="bill")
    assert await rt.ask(name, None, as_type=list[Invoice]) == [INVOICE, INVOICE]
    assert (await agent.recall("invoice", as_type=Invoice)).key is Key.TOTAL


def test_other_clients_of_http_see_no_marks_and_their_repeats_match(server):
    headers = {"Authorization": f"Bearer {server['token'].strip()}"}
    with (
        perdure.sync.connect(**server) as rt,
        httpx2.Client(base_url=server["url"], headers=headers, trust_env=False) as client,
    ):

        def call(operation, **arguments):
            return client.post(f"/api/v1/{operation}", json=arguments).json()["result"]

        rt.spawn("clerk").remember("k", INVOICE)
        sent = rt.send("clerk", INVOICE, idempotency_key="once")
        assert call("recall", agent="clerk", key="k") == {"k": SHOWN}
        assert call("list_messages", agent="clerk")[0]["body"] == SHOWN
        assert call("send", to="clerk", body=SHOWN, idempotency_key="once") == sent
        assert call("edit_memory", agent="clerk", expect={"k": SHOWN}) is None


def test_the_commands_and_the_console_show_no_marks():
    with perdure.sync.open_runtime("state.db") as rt:
        rt.spawn("clerk").remember("k", INVOICE)
    recall = "agent", "memory", "clerk", "k", "--store", "state.db"
    assert json.loads(cli(*recall).stdout) == SHOWN
    assert json.loads(cli(*recall, "--json").stdout) == {"k": SHOWN}
    assert json.loads(text_of(encode(INVOICE))) == SHOWN
    assert preview(encode(INVOICE)) == preview(encode(decode(encode(INVOICE))))
    assert "$perdure" not in preview(encode(INVOICE))


async def test_a_strict_read_names_the_field_and_the_key():
    async with perdure.open_runtime("memory:") as rt:
        agent = await rt.spawn("clerk")
        await agent.remember("k", {"key": "total", "lines": {}, "paid": True})
        assert await agent.recall("k", as_type=Invoice) == Invoice(Key.TOTAL, {})
        with pytest.raises(perdure.UnsupportedValue, match=r"'k'.*Invoice has no field 'paid'"):
            await agent.recall("k", as_type=perdure.Strict[Invoice])
