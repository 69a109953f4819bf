"""Each crash test can fail: what passes on the true code catches every broken variant."""

import pytest

from perdure import StoreDamaged
from perdure.testing import crash_everywhere
from tests.model import broken
from tests.model.trial import run_trial

pytestmark = pytest.mark.slow

AMOUNTS = [1, 10]
# The first nearly always does it, but a tear takes some luck.
SEEDS = range(20)


async def account(turn):
    turn.append("moves", turn.body)
    if turn.agent_name == "payer":
        turn.send("payee", turn.body)


async def open_accounts(rt):
    await rt.spawn("payer", kind="account")
    await rt.spawn("payee", kind="account")


async def pay(rt, paid):
    for amount in AMOUNTS:
        await rt.send("payer", amount)
        paid.append(amount)


async def each_payment_is_made_once(rt, paid):
    await rt.idle()
    assert len(await rt.agents()) == 2, "an account is lost"
    sent, received = [await rt.agent(name).log("moves") for name in ("payer", "payee")]
    assert len(set(sent)) == len(sent) and len(set(received)) == len(received), "paid twice"
    assert sent[: len(paid)] == paid, "a payment is lost"
    assert received == sent == AMOUNTS[: len(sent)]


def crash_the_bank(crash, seed=0):
    return crash_everywhere(
        pay,
        each_payment_is_made_once,
        setup=open_accounts,
        behaviors={"account": account},
        crashes=[crash],
        during_recovery=False,
        seed=seed,
    )


@pytest.mark.parametrize("crash", ["kill", "cut", "tear"])
def test_the_true_code_passes(crash):
    assert crash_the_bank(crash) > 10


@pytest.mark.parametrize(
    ("variant", "crash", "symptom"),
    [
        (broken.missing_sync, "cut", "after a cut .* is lost"),
        (broken.missing_directory_sync, "cut", "after a cut .* is lost"),
        # What a torn batch holds instead is up to the tear.
        (broken.ignored_checksum, "tear", "after a tear"),
        (broken.early_reply, "kill", "after a kill .* is lost"),
        (broken.letter_applied_twice, "kill", "paid twice"),
    ],
)
def test_crashing_everywhere_catches(variant, crash, symptom, monkeypatch):
    variant(monkeypatch)
    with pytest.raises(AssertionError, match=symptom):
        for seed in SEEDS:
            crash_the_bank(crash, seed)


@pytest.mark.parametrize("variant", broken.VARIANTS)
def test_the_model_catches(variant, monkeypatch):
    variant(monkeypatch)
    # Rows that are garbage can raise anything.
    caught = Exception if variant is broken.ignored_checksum else (AssertionError, StoreDamaged)
    with pytest.raises(caught):
        for seed in SEEDS:
            run_trial(seed)


@pytest.mark.parametrize(
    "variant", [broken.missing_sync, broken.missing_directory_sync, broken.ignored_checksum]
)
def test_kills_alone_do_not_catch(variant, monkeypatch):
    variant(monkeypatch)
    assert crash_the_bank("kill") > 10
    assert run_trial(0, crashes=["kill"], rounds=40)["crashed"] > 5
