"""The workload that runs without `--app`: writers of all state, the bank, brokers and bulk work.

An acknowledgement is the name of a writer, a teller or a dealer, and the number of its write.
"""

import importlib.util
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from typing import Any

import trio

from perdure.api.runtime import Runtime
from perdure.chaos import bank, brokers, bulk, writers
from perdure.chaos.app import App
from perdure.chaos.run import Life
from perdure.chaos.violations import assert_once, require

CLAUSES = "clauses-0"
# More would outrun the accounts, and each check would have to work off the backlog.
TELLERS = ["teller-0", "teller-1"]
DEALERS = ["dealer-0", "dealer-1", "dealer-2"]
WRITERS: dict[str, type[writers.Writer]] = {CLAUSES: writers.Clauses} | {
    f"{writer.kind}-{number}": writer
    for writer in (
        writers.Memory,
        writers.OneKey,
        writers.Log,
        writers.Messages,
        writers.Tasks,
        writers.Timers,
        writers.Skills,
        writers.Page,
    )
    for number in range(3)
}

# Prolog takes as long to start as a whole life lasts, so only some lives write clauses.
_PROLOG_SHARE = 0.15
# Bulk work leaves the other writers little time.
_BULK_SHARE = 0.4


def has_prolog() -> bool:
    return importlib.util.find_spec("janus_swi") is not None


async def workload(rt: Runtime, life: Life) -> None:
    async def keep_writing(name: str, write: Callable[[int], Awaitable[object]]) -> None:
        for number in count(last.get(name, -1) + 1):
            await write(number)
            life.acknowledge((name, number))

    def teller(name: str) -> Callable[[int], Awaitable[None]]:
        return lambda number: bank.place(rt, (name, number))

    def dealer(name: str) -> Callable[[int], Awaitable[str]]:
        return lambda number: brokers.place(rt, (name, number))

    last, names = dict(life.acknowledged), list(WRITERS)
    if has_prolog() and (CLAUSES not in last or life.random.random() < _PROLOG_SHARE):
        known = [answer["N"] for answer in await _written_clauses(rt, CLAUSES in last)]
        assert_once(range(last.get(CLAUSES, -1) + 1), known)
    else:
        names.remove(CLAUSES)
    in_bulk = life.random.random() < _BULK_SHARE
    if in_bulk and bulk.MOVER not in last:
        # Lives are short, so either kind of move may be the first.
        last[bulk.MOVER] = life.random.randrange(2)
        await bulk.gather(rt, last[bulk.MOVER])
        life.acknowledge((bulk.MOVER, last[bulk.MOVER]))
    async with trio.open_nursery() as nursery:
        for name in names:
            nursery.start_soon(rt.spawn, name)
        for name in bank.ACCOUNTS:
            nursery.start_soon(partial(rt.spawn, name, kind="account"))
    async with trio.open_nursery() as nursery:
        for name in names:
            nursery.start_soon(keep_writing, name, WRITERS[name](rt, name).write)
        for name in TELLERS:
            nursery.start_soon(keep_writing, name, teller(name))
        for name in DEALERS:
            nursery.start_soon(keep_writing, name, dealer(name))
        for name, write in bulk.WRITERS.items() if in_bulk else ():
            nursery.start_soon(keep_writing, name, partial(write, rt))


async def _written_clauses(rt: Runtime, any_written: bool) -> list[dict[str, Any]]:
    """Starts Prolog either way. To it, a predicate with no clauses yet may be unknown."""
    return await rt.kb(CLAUSES).query("written(N)" if any_written else "fail")


async def invariant(rt: Runtime, acknowledged: list[Any]) -> None:
    spawned = [agent.name for agent in await rt.agents() if agent.name in WRITERS]
    written = {name: await WRITERS[name](rt, name).read() for name in spawned}
    debits = await bank.read_log(rt, "debits")
    found = [(name, number) for name, numbers in written.items() for number in numbers]
    found += await brokers.audit(rt)
    assert_once([ack for ack in acknowledged if ack[0] not in bulk.WRITERS], found + debits)

    last = dict(acknowledged)
    for name, number in found + debits:
        require(number <= last.get(name, -1) + 1, f"{name} never made its write {number}")
    for name, numbers in written.items():
        require(numbers == sorted(numbers), f"the writes of {name} are out of order")
    require(all(dead.to == bulk.HEAP for dead in await rt.dead_letters()), "there are dead letters")
    if bulk.MOVER in last:
        await bulk.audit(rt, last)
    await writers.check_page_contents(rt)
    await bank.audit(rt, debits)


app = App(
    workload=workload,
    invariant=invariant,
    behaviors={"account": bank.account, **brokers.BEHAVIORS},
    # Nobody takes the writers' messages and tasks.
    settings={"queue_cap": 10**9, **brokers.SETTINGS},
)
