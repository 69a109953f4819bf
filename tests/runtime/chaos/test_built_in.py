"""The built-in invariant notices each kind of fault."""

from pathlib import Path

import pytest

import perdure
from perdure.chaos import bank, built_in, writers
from perdure.chaos.app import Subject
from perdure.chaos.checking import check
from perdure.chaos.violations import Violation
from perdure.cli.chaos import _load
from tests.runtime.chaos import apps

FIRST_WRITERS = [name for name in built_in.WRITERS if name.endswith("-0")]
ORDER = ("teller-0", 0)


@pytest.fixture
async def rt():
    async with perdure.open_runtime("memory:", behaviors=built_in.app.behaviors) as runtime:
        for name in bank.ACCOUNTS:
            await runtime.spawn(name, kind="account")
        for name in FIRST_WRITERS:
            await runtime.spawn(name)
        yield runtime


async def violation(rt, acknowledged):
    await rt.idle()
    with pytest.raises(Violation) as caught:
        await built_in.invariant(rt, acknowledged)
    return caught.value


@pytest.mark.parametrize("name", FIRST_WRITERS)
async def test_a_missing_write_of_any_kind_is_lost(rt, name):
    for number in range(6):
        await built_in.WRITERS[name](rt, name).write(number)
    await built_in.invariant(rt, [(name, number) for number in range(6)])
    assert (await violation(rt, [(name, number) for number in range(7)])).lost == 1


@pytest.mark.parametrize(
    ("texts", "complaint"),
    [
        ([writers.text_of(0)] * 2, "1 duplicated"),
        ([writers.text_of(1), writers.text_of(0)], "out of order"),
        ([writers.text_of(0), writers.text_of(2)], "never made its write 2"),
        (["0 other"], "has changed"),
    ],
)
async def test_messages_must_be_whole_in_order_and_once(rt, texts, complaint):
    for text in texts:
        await rt.send("messages-0", text)
    assert complaint in str(await violation(rt, [("messages-0", 0)]))


@pytest.mark.parametrize(
    ("sides", "complaint"),
    [
        ([], "1 lost"),
        (["payer", "payer"], "1 duplicated"),
        (["payer", "payee"], "1 duplicated"),
    ],
)
async def test_a_transfer_must_be_applied_once_on_each_side(rt, sides, complaint):
    order = bank.order_of(ORDER)
    for side in sides:
        await rt.send(order[side], order)
    assert complaint in str(await violation(rt, [ORDER]))


async def test_a_credit_needs_its_debit(rt):
    order = bank.order_of(ORDER)
    await rt.send(order["payee"], order)
    assert (await violation(rt, [])).lost == 1


async def test_a_balance_must_match_its_transfers(rt):
    await rt.agent(bank.ACCOUNTS[0]).remember("balance", 1)
    assert "does not match" in str(await violation(rt, []))


async def test_an_acknowledged_purge_must_have_been_made(rt):
    for number in range(5):
        await rt.pages("wiki").put("page-0.md", writers.text_of(number), actor=str(number))
    assert (await violation(rt, [("page-0", number) for number in range(5)])).lost == 1


async def test_bytes_that_no_page_names_are_noticed(rt):
    await rt._link.backend.commit({"pages/wiki/content/stray": b'"text"'})
    assert "stored contents" in str(await violation(rt, []))


def test_behaviors_that_never_finish_are_a_violation():
    with perdure.sync.open_runtime("state.json") as rt:
        rt.spawn("a", kind="slow")
        rt.send("a", None)
    Path("acks").touch()
    subject = Subject(f"{apps.__name__}:stuck", Path("state.json"), Path("acks"))
    assert "still had work" in str(check(subject, timeout_s=0.01))


def test_without_prolog_the_user_is_told(monkeypatch, capsys):
    monkeypatch.setattr(built_in, "has_prolog", lambda: False)
    _load(None)
    assert "no clauses are written" in capsys.readouterr().err
