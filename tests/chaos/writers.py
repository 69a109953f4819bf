"""32 concurrent writers, and the check of what they were told.

    python -m tests.chaos.writers write STORE ACKS [READY]
    python -m tests.chaos.writers check STORE ACKS

Each acknowledgement is appended to ACKS, which can be a pipe or a file on another disk.
"""

import os
import sys
from collections import defaultdict
from pathlib import Path

import trio

import perdure

WRITERS = 32
STEPS = ("memory", "log", "message", "task", "skill")
NO_CAP = 10**9


async def write(store, acks, ready=None):
    async def writer(name):
        agent = await rt.spawn(name)
        # The round that a crash cut short is repeated, under the same keys.
        n = await agent.recall("round", 0)
        while True:
            key, body = str(n), [n, "x" * (n % 7 * 300)]
            steps = (
                lambda: agent.remember("round", n),
                lambda: agent.append("log", body, idempotency_key="log" + key),
                lambda: rt.send(name, body, idempotency_key=key),
                lambda: rt.assign(name, body, idempotency_key=key),
                lambda: rt.register_skill(perdure.Skill(name=name, description=key)),
            )
            for what, step in zip(STEPS, steps, strict=True):
                await step()
                os.write(out, f"{name} {what} {n}\n".encode())
            n += 1

    out = os.open(acks, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    async with perdure.open_runtime(store, queue_cap=NO_CAP) as rt, trio.open_nursery() as nursery:
        for number in range(WRITERS):
            nursery.start_soon(writer, f"w{number}")
        if ready:
            Path(ready).touch()


async def check(store, acks):
    """Raises unless every acknowledged write is there, whole, in order and once."""
    told = defaultdict(dict)
    for line in acks.split("\n")[:-1]:
        name, what, n = line.split()
        told[name][what] = int(n)
    async with perdure.open_runtime(store) as rt:
        skills = {skill.name: skill.description for skill in await rt.skills()}
        for name, last in told.items():
            agent = rt.agent(name)
            found = {"memory": await agent.recall("round", -1), "skill": int(skills.get(name, -1))}
            for what, bodies in (
                ("log", await agent.log("log")),
                ("message", [message.body for message in await agent.messages()]),
                ("task", [task.body for task in await agent.tasks()]),
            ):
                assert bodies == [[n, "x" * (n % 7 * 300)] for n in range(len(bodies))], (
                    name,
                    what,
                )
                found[what] = len(bodies) - 1
            for what, n in last.items():
                assert found[what] >= n, (
                    f"{name} was told of {what} {n}; the store has {found[what]}"
                )


if __name__ == "__main__":
    command, store, acks, *ready = sys.argv[1:]
    if command == "write":
        trio.run(write, store, acks, *ready)
    else:
        trio.run(check, store, Path(acks).read_text())
