"""A bank whose accounts are agents, which shows that turns are all or nothing.

A teller orders a transfer by message or by task. The payer's turn debits it, and passes it on by
message, by task or by way of a timer. The payee's turn credits it. Half of the debits are made
inside a step, so that an attempt after a kill has only their saved effects to go by.
"""

from functools import partial
from random import Random
from typing import Any

import anyio.lowlevel

from perdure.api.runtime import Runtime
from perdure.api.turns.turn import Turn
from perdure.chaos.violations import assert_once, require

ACCOUNTS = [f"account-{number}" for number in range(8)]
OPENING_BALANCE = 1000

# A teller's name, and how many orders it placed before.
OrderId = tuple[str, int]


def order_of(id: OrderId) -> dict[str, Any]:
    chance = Random(repr(id))
    payer, payee = chance.sample(ACCOUNTS, 2)
    return {
        "id": id,
        "payer": payer,
        "payee": payee,
        "amount": chance.randrange(1, 100),
        "route": chance.choice(["message", "task", "timer"]),
    }


async def account(turn: Turn) -> OrderId | None:
    if turn.in_reply_to:
        turn.append("receipts", turn.body)
    elif turn.source == "timer":
        turn.send(turn.body["payee"], turn.body)
    elif turn.body["payer"] == turn.agent_name and turn.body["amount"] % 2:
        await turn.once("debit", partial(_debit, turn), turn.body)
    elif turn.body["payer"] == turn.agent_name:
        await _debit(turn, turn.body)
    else:
        await _book(turn, "credits", turn.body["amount"])
        id: OrderId = turn.body["id"]
        return id
    return None


async def _debit(turn: Turn, order: dict[str, Any]) -> None:
    await _book(turn, "debits", -order["amount"])
    # A kill here falls between the debit and the credit.
    await anyio.lowlevel.checkpoint()
    match order["route"]:
        case "message":
            turn.send(order["payee"], order)
        case "task":
            turn.assign(order["payee"], order)
        case "timer":
            turn.set_timer(turn.id, order, delay=0)


async def _book(turn: Turn, log: str, change: int) -> None:
    turn.remember("balance", await turn.recall("balance", OPENING_BALANCE) + change)
    turn.append(log, turn.body["id"])


async def place(rt: Runtime, id: OrderId) -> None:
    order, deliver = order_of(id), rt.assign if id[1] % 2 else rt.send
    await deliver(order["payer"], order, idempotency_key=repr(id))


async def read_log(rt: Runtime, log: str) -> list[OrderId]:
    opened = [agent for agent in await rt.agents() if agent.name in ACCOUNTS]
    return [id for agent in opened for id in await agent.log(log)]


async def audit(rt: Runtime, debits: list[OrderId]) -> None:
    """Each debit has led to one credit, and the balances are what the transfers come to."""
    assert_once(debits, credits := await read_log(rt, "credits"))
    assert_once(credits, debits)
    by_task = [id for id in debits if order_of(id)["route"] == "task"]
    assert_once(by_task, await read_log(rt, "receipts"))
    expected = dict.fromkeys(ACCOUNTS, OPENING_BALANCE)
    for order in map(order_of, debits):
        expected[order["payer"]] -= order["amount"]
        expected[order["payee"]] += order["amount"]
    for agent in await rt.agents():
        if agent.name in expected:
            balance = await agent.recall("balance", OPENING_BALANCE)
            require(balance == expected[agent.name], f"{agent.name} does not match its transfers")
