"""A shop whose orders are each shipped once, wherever it is killed.

perdure chaos --app examples/chaos_shop.py:app
"""

import perdure
from perdure.chaos import App, Life, assert_once

STOCK = 1_000_000


async def shop(turn: perdure.Turn) -> None:
    turn.remember("stock", await turn.recall("stock", STOCK) - 1)
    turn.send("courier", turn.body)


async def courier(turn: perdure.Turn) -> None:
    turn.append("shipped", turn.body)


async def spawn(rt: perdure.Runtime) -> list[perdure.Agent]:
    return [await rt.spawn(kind, kind=kind) for kind in ("shop", "courier")]


async def workload(rt: perdure.Runtime, life: Life) -> None:
    await spawn(rt)
    # The order that a kill cut short is placed again. Without the key it could ship twice.
    order = len(life.acknowledged)
    await rt.send("shop", order, idempotency_key=f"order-{order}")
    life.acknowledge(order)


async def invariant(rt: perdure.Runtime, acknowledged: list[int]) -> None:
    # A kill may have come before there were any agents.
    shop, courier = await spawn(rt)
    shipped = await courier.log("shipped")
    assert_once(acknowledged, shipped)
    assert await shop.recall("stock", STOCK) == STOCK - len(shipped), "the stock is wrong"


app = App(behaviors={"shop": shop, "courier": courier}, workload=workload, invariant=invariant)
