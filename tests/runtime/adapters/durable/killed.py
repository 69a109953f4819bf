"""A run of ten tool calls with an approval, in processes that are killed one after another.

Each is forked from this one, which has paid for the imports with a clean run.
Arguments: a framework, a store, and
the places to die at, by default all. Prints what came of it.
"""

import asyncio
import gc
import json
import os
import signal
import sys
from pathlib import Path

import perdure
from tests.runtime.adapters.durable.scripted import scripted, standing

CALLS = 10
STEPS = [f"{kind}-{n}" for n in range(CALLS + 1) for kind in ("model", "tool")][:-1]
PLACES = [*STEPS[:11], "parked", "decided", *STEPS[11:]]


def build(framework, reach):
    async def work(n: int) -> str:
        perdure.current_turn().append("worked", n)
        await asyncio.sleep(0.005)
        reach(f"tool-{n}")
        return f"done-{n}"

    async def pay(n: int) -> str:
        return await work(n)

    def last_words(results):
        for result in results:
            yield result + " "
            if result == "done-4":
                reach(f"model-{CALLS}")

    def script(asked):
        if (n := len(asked.results)) == CALLS:
            return last_words(asked.results)
        reach(f"model-{n}")
        return [("pay" if n == 5 else "work", {"n": n})]

    return scripted(framework, script, [work, pay], guarded=["pay"])


async def live(behavior, store, reach):
    settings = {"park_after": 0, "max_attempts": 100, "retry_delay": 0.0001}
    async with perdure.open_runtime(store, behaviors={"ai": behavior}, **settings) as rt:
        sent = await rt.send("c1", "Do it all", kind="ai", idempotency_key="once")
        async for event in rt.stream("c1", sent):
            if event.kind == "waiting" and await rt.approvals():
                reach("parked")
                await rt.decide(event.value["target"], True)
                reach("decided")
        agent = rt.agent("c1")
        return {
            "answer": await rt.result(sent, to="c1"),
            "exchanges": await agent.log("conversation"),
            "worked": await agent.log("worked"),
            "requests": (await agent.spent())["requests"],
            "events": await standing(rt, "c1", sent),
        }


def main(framework, store, *places):
    record, fatal = Path(f"{store}.reached"), set(places or PLACES)
    record.touch()

    def reach(place):
        is_first = place not in record.read_text().split()
        with record.open("a") as file:
            print(place, file=file)
        if is_first and place in fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    clean = asyncio.run(live(build(framework, id), "memory:", id))
    behavior, kills = build(framework, reach), 0
    gc.freeze()
    while child := os.fork():
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != -signal.SIGKILL:
            return
        kills += 1
    outcome = asyncio.run(live(behavior, store, reach))
    print(
        json.dumps(
            outcome | {"clean": clean, "kills": kills, "reached": record.read_text().split()}
        ),
        flush=True,
    )
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
