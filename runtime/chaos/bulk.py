"""Work that takes several commits, and must be whole after a kill between any two.

A crier publishes to a crowd. A heap of messages goes to and fro: to the dead letters as its agent
is deleted, and back as they are retried.
"""

from collections.abc import Awaitable, Callable

import trio

from perdure.api.runtime import Runtime
from perdure.chaos.violations import assert_once, require
from perdure.persist.store import PAGE_ROWS

CRIER, MOVER, HEAP = "crier", "mover", "heap"
SIZE = PAGE_ROWS + 10
CROWD = [f"listener-{number}" for number in range(SIZE)]


async def gather(rt: Runtime, move: int) -> None:
    """Leaves the heap as the move of that number does. Safe to repeat."""

    async def subscribe(name: str) -> None:
        await (await rt.spawn(name)).subscribe(CRIER)

    await (await rt.spawn(HEAP)).delete(purge=True)
    await rt.spawn(HEAP)
    async with trio.open_nursery() as nursery:
        for number, name in enumerate(CROWD):
            nursery.start_soon(subscribe, name)
            nursery.start_soon(rt.send, HEAP, number)
    if move % 2 == 0:
        await _move(rt, move)


async def _publish(rt: Runtime, number: int) -> None:
    await rt.publish(CRIER, number, idempotency_key=str(number))


async def _move(rt: Runtime, number: int) -> None:
    if number % 2 == 0:
        await rt.agent(HEAP).delete(idempotency_key=str(number))
    else:
        await rt.spawn(HEAP)
        count = await rt.retry_dead_letters(idempotency_key=str(number))
        require(count == SIZE, f"{count} of the heap's {SIZE} messages were retried")


WRITERS: dict[str, Callable[[Runtime, int], Awaitable[None]]] = {CRIER: _publish, MOVER: _move}


async def audit(rt: Runtime, last: dict[str, int]) -> None:
    """`last` has the number of each writer's last acknowledged write."""
    names = [agent.name for agent in await rt.agents()]
    assert_once(CROWD, names)
    heard = [[message.body for message in await rt.agent(name).messages()] for name in CROWD]
    require(heard.count(heard[0]) == SIZE, "a publication has reached only part of the crowd")
    assert_once(range(last.get(CRIER, -1) + 1), heard[0])

    dead = [letter.body for letter in await rt.dead_letters() if letter.to == HEAP]
    waiting = [message.body for message in await rt.agent(HEAP).messages()] if HEAP in names else []
    assert_once(range(SIZE), dead + waiting)
    require(not (dead and waiting), "the heap has been moved only in part")
