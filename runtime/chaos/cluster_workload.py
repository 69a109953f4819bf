"""The workload that several nodes run without `--app`: the bank, with tellers at each node."""

from itertools import count
from typing import Any

import trio

from perdure.api.runtime import Runtime
from perdure.chaos import bank
from perdure.chaos.app import App
from perdure.chaos.run import Life
from perdure.chaos.violations import assert_once, require
from perdure.persist.errors import OutcomeUnknown, StoreUnavailable

_TELLERS = 3
# With none, the tellers would outrun the accounts, and the check would have a backlog to work off.
_PAUSE_S = 0.02


async def workload(rt: Runtime, life: Life) -> None:
    async def serve(teller: str) -> None:
        for number in count():
            # Under the same idempotency key, for as long as it takes.
            while not await _placed(rt, (teller, number)):
                await trio.sleep(_PAUSE_S)
            life.acknowledge((teller, number))
            await trio.sleep(_PAUSE_S)

    for name in bank.ACCOUNTS:
        await rt.spawn(name, kind="account")
    async with trio.open_nursery() as nursery:
        for _ in range(_TELLERS):
            nursery.start_soon(serve, f"teller-{life.random.getrandbits(48):x}")


async def _placed(rt: Runtime, id: bank.OrderId) -> bool:
    try:
        await bank.place(rt, id)
    except (StoreUnavailable, OutcomeUnknown):
        return False
    return True


async def invariant(rt: Runtime, acknowledged: list[Any]) -> None:
    assert_once(acknowledged, debits := await bank.read_log(rt, "debits"))
    await bank.audit(rt, debits)
    require(not await rt.dead_letters(), "there are dead letters")


app = App(workload=workload, invariant=invariant, behaviors={"account": bank.account})
