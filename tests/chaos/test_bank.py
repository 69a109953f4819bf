"""Turns are all or nothing, in real processes that are killed at random."""

import random
import subprocess
import sys

import pytest

import perdure
from tests.chaos import bank
from tests.support import ROOT, output_until_killed


async def test_the_bank_applies_every_transfer_once_through_kills(store):
    chance, told = random.Random(6), ""
    for _ in range(8):
        command = ["-m", "tests.chaos.bank", "run", store, "/dev/stdout"]
        told += output_until_killed(*command, lines=chance.randrange(1, 200), cwd=ROOT)
        if chance.random() < 0.25:
            await bank.audit(store, told)
    await bank.audit(store, told)


@pytest.mark.parametrize(
    ("sends", "complaint"),
    [([], "is lost"), (["to"], "total has changed"), (["from", "from"], "not applied once")],
)
async def test_the_audit_notices(sends, complaint):
    order = bank.transfer(0)
    async with perdure.open_runtime("state.json") as rt:
        for name in bank.ACCOUNTS:
            await rt.spawn(name, kind="account")
        for side in sends:
            await rt.send(order[side], order)
    with pytest.raises(AssertionError, match=complaint):
        await bank.audit("state.json", "0\n")


def test_the_pipeline_example_goes_on_where_it_was_killed():
    example = ROOT / "examples" / "pipeline.py"
    for lines in (1, 4, 3):
        assert "words" not in output_until_killed(example, lines=lines)
    last = subprocess.check_output([sys.executable, example], text=True, timeout=60).splitlines()
    assert "counted document 1" not in last
    assert last[-1] == "20 documents, 210 words"
