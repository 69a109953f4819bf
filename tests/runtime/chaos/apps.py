"""Apps with something wrong, for `--app`."""

import asyncio
import os
from dataclasses import replace

import trio

from perdure.chaos import App, assert_once


async def append(rt, life):
    agent, number = await rt.spawn("a"), len(life.acknowledged)
    await agent.append("log", number, idempotency_key=str(number))
    life.acknowledge(number)


async def each_once(rt, acknowledged):
    assert_once(acknowledged, await (await rt.spawn("a")).log("log"))


async def append_without_a_key(rt, life):
    await (await rt.spawn("a")).append("log", number := len(life.acknowledged))
    life.acknowledge(number)


async def acknowledge_first(rt, life):
    life.acknowledge(number := len(life.acknowledged))
    await (await rt.spawn("a")).append("log", number)


async def append_on_asyncio(rt, life):
    print("not for the report")
    await asyncio.sleep(0)
    await append(rt, life)


async def stays_empty(rt, acknowledged):
    assert not acknowledged, "it is not empty"


async def says_no(rt, acknowledged):
    return False


async def gives_up(rt, acknowledged):
    raise SystemExit("out of patience")


async def nothing_torn(rt, acknowledged):
    assert not (warnings := (await rt.status()).warnings), warnings


async def fail(*_):
    raise RuntimeError("out of tea")


async def leave(rt, life):
    os._exit(3)


async def never_end(turn):
    await trio.sleep_forever()


sound = App(workload=append, invariant=each_once)
on_asyncio = replace(sound, workload=append_on_asyncio, loop="asyncio")
unkeyed = replace(sound, workload=append_without_a_key)
hasty = replace(sound, workload=acknowledge_first)
asserting = replace(sound, invariant=stays_empty)
refusing = replace(sound, invariant=says_no)
exiting = replace(sound, invariant=gives_up)
wary = replace(sound, invariant=nothing_torn)
failing = replace(sound, workload=fail)
leaving = replace(sound, workload=leave)
stuck = replace(sound, behaviors={"slow": never_end})
