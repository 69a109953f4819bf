"""The workload that several nodes run without `--app`: the bank and the brokers."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import Any

import trio

from perdure.api.runtime import Runtime
from perdure.chaos import bank, brokers
from perdure.chaos.app import App
from perdure.chaos.run import Life
from perdure.chaos.violations import assert_once, require
from perdure.persist.errors import OutcomeUnknown, StoreUnavailable

Place = Callable[[Runtime, tuple[str, int]], Awaitable[object]]

# What each of a node's clients places.
_CLIENTS: list[Place] = [bank.place, bank.place, bank.place, brokers.place]
# With none, the tellers would outrun the accounts, and the check would have a backlog to work off.
_PAUSE_S = 0.02


async def workload(rt: Runtime, life: Life) -> None:
    async def serve(client: str, place: Place) -> None:
        for number in count():
            # Under the same idempotency key, for as long as it takes.
            while not await _placed(place(rt, (client, number))):
                await trio.sleep(_PAUSE_S)
            life.acknowledge((client, number))
            await trio.sleep(_PAUSE_S)

    for name in bank.ACCOUNTS:
        await rt.spawn(name, kind="account")
    async with trio.open_nursery() as nursery:
        for place in _CLIENTS:
            nursery.start_soon(serve, f"client-{life.random.getrandbits(48):x}", place)


async def _placed(placing: Awaitable[object]) -> bool:
    with suppress(StoreUnavailable, OutcomeUnknown):
        await placing
        return True
    return False


async def invariant(rt: Runtime, acknowledged: list[Any]) -> None:
    debits = await bank.read_log(rt, "debits")
    assert_once(acknowledged, debits + await brokers.audit(rt))
    await bank.audit(rt, debits)
    require(not await rt.dead_letters(), "there are dead letters")


app = App(
    workload=workload,
    invariant=invariant,
    behaviors={"account": bank.account, **brokers.BEHAVIORS},
    settings=brokers.SETTINGS,
)
