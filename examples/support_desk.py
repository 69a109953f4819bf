"""A support desk whose refunds wait for a person. Each run is a new process.

python examples/support_desk.py refund ann 17
python examples/support_desk.py approve "A loyal customer"    (or reject)
"""

import asyncio
import datetime as dt
import sys
from dataclasses import dataclass

import perdure

NEEDS_NO_APPROVAL = 10


@dataclass
class Order:
    id: int
    total: int


async def orders(turn: perdure.Turn) -> Order:
    return Order(turn.body, total=turn.body * 2)


async def support(turn: perdure.Turn) -> None:
    async def pay(order: Order) -> None:
        print(f"paying {order.total} for order {order.id}")

    order = await turn.ask("orders", turn.body, kind="orders", as_type=Order)
    if order.total > NEEDS_NO_APPROVAL:
        turn.send("mail", f"{turn.agent_name}: order {order.id} is being reviewed", kind="mail")
        decision = await turn.approval({"refund": order.total}, timeout=dt.timedelta(days=1))
        if not decision.approved:
            turn.send("mail", f"{turn.agent_name}: no refund. {decision.note}", kind="mail")
            return
    async with turn.limit("payments"):
        await turn.once("pay", pay, order)
    turn.remember("refunded", await turn.recall("refunded", 0) + order.total)
    turn.send("mail", f"{turn.agent_name}: order {order.id} is refunded", kind="mail")


async def mail(turn: perdure.Turn) -> None:
    print(turn.body)


behaviors = {"orders": orders, "support": support, "mail": mail}


async def main(command: str = "", *arguments: str) -> None:
    async with perdure.open_runtime("desk.db", behaviors=behaviors, start=False) as rt:
        await rt.set_limit("payments", rate=5, concurrency=2)
        await rt.start()
        if command == "refund":
            customer, order = arguments
            await rt.send(f"customer/{customer}", int(order), kind="support")
        elif command in ("approve", "reject"):
            for approval in await rt.approvals():
                await rt.decide(approval.id, command == "approve", note=" ".join(arguments))
        await rt.idle()
        for approval in await rt.approvals():
            print(f"{approval.agent} waits for a decision on {approval.request}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
