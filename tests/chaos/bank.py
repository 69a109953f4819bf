"""A bank whose accounts are agents that move money by message, and its audit.

    python -m tests.chaos.bank run STORE ACKS [READY]
    python -m tests.chaos.bank audit STORE ACKS

The number of each transfer that the bank has accepted is appended to ACKS.
"""

import os
import random
import sys
from collections import Counter
from pathlib import Path

import trio

import perdure

ACCOUNTS = [f"account{n}" for n in range(16)]
OPENING_BALANCE = 1000
TELLERS = 8


def transfer(number):
    chance = random.Random(number)
    source, target = chance.sample(ACCOUNTS, 2)
    return {"number": number, "from": source, "to": target, "amount": chance.randrange(1, 100)}


async def account(turn):
    order, balance = turn.body, await turn.recall("balance", OPENING_BALANCE)
    if order["from"] == turn.agent_name:
        turn.remember("balance", balance - order["amount"])
        # A kill here falls between the debit and the credit.
        await trio.sleep(0)
        turn.send(order["to"], order)
        turn.append("debits", order["number"])
    else:
        turn.remember("balance", balance + order["amount"])
        turn.append("credits", order["number"])


async def run(store, acks, ready=None):
    async def teller(first):
        desk = await rt.spawn(f"teller{first}")
        # The order that a crash cut short is placed again, under the same key.
        number = await desk.recall("next", first)
        while True:
            order, place = transfer(number), rt.assign if first % 2 else rt.send
            await place(order["from"], order, idempotency_key=str(number))
            os.write(out, b"%d\n" % number)
            await desk.remember("next", number := number + TELLERS)

    out = os.open(acks, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    async with perdure.open_runtime(store, behaviors={"account": account}) as rt:
        for name in ACCOUNTS:
            await rt.spawn(name, kind="account")
        async with trio.open_nursery() as nursery:
            for first in range(TELLERS):
                nursery.start_soon(teller, first)
            if ready:
                Path(ready).touch()


async def audit(store, acks):
    """Lets the waiting work finish. Raises unless each transfer was applied once on both sides."""
    async with perdure.open_runtime(store, behaviors={"account": account}) as rt:
        await rt.idle()
        assert await rt.dead_letters() == []
        debits, credits, balances = Counter(), Counter(), {}
        for agent in map(rt.agent, ACCOUNTS):
            debits.update(await agent.log("debits"))
            credits.update(await agent.log("credits"))
            balances[agent.name] = await agent.recall("balance", OPENING_BALANCE)
    assert sum(balances.values()) == OPENING_BALANCE * len(ACCOUNTS), "the total has changed"
    assert {int(line) for line in acks.split("\n")[:-1]} <= debits.keys(), "a transfer is lost"
    assert debits == credits == Counter(debits.keys()), "a transfer was not applied once"
    for order in map(transfer, debits):
        balances[order["from"]] += order["amount"]
        balances[order["to"]] -= order["amount"]
    assert set(balances.values()) == {OPENING_BALANCE}, "a balance does not match its transfers"


if __name__ == "__main__":
    command, store, acks, *ready = sys.argv[1:]
    if command == "run":
        trio.run(run, store, acks, *ready)
    else:
        trio.run(audit, store, Path(acks).read_text())
