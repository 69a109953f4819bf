"""Brokers, whose turns wait in every way, which shows that each part takes effect once.

A deal asks an appraiser, sleeps, fans out to the appraisers, and waits for a signal. Each of its
parts logs itself, counts itself and emits its name.
"""

from typing import Any

from perdure.api.agent import Agent
from perdure.api.runtime import Runtime
from perdure.api.turns.turn import Turn
from perdure.chaos.violations import assert_once, require

BROKERS = ["broker-0", "broker-1"]
APPRAISERS = ["appraiser-0", "appraiser-1", "appraiser-2"]
PARTS = ["begun", "asked", "slept", "gathered", "signalled"]
# So that some waits end in memory, some turns are parked, and every history is soon pruned.
SETTINGS = {"park_after": 0.003, "history": 30}

# A dealer's name, and how many deals it placed before.
DealId = tuple[str, int]


async def _note(turn: Turn, log: str, entry: Any) -> None:
    turn.append(log, entry)
    turn.remember("count", await turn.recall("count", 0) + 1)


async def broker(turn: Turn) -> int:
    async def part(name: str) -> None:
        await _note(turn, "parts", (turn.body, name, turn.id))
        turn.emit(name)
        turn.spend(parts=1)

    await turn.once("begin", part, "begun")
    total = await turn.ask(APPRAISERS[0], (turn.body, 0), kind="appraiser")
    await turn.once("go on", part, "asked")
    await turn.sleep(0.001)
    await turn.once("go on", part, "slept")
    tasks = [
        turn.assign(name, (turn.body, number), kind="appraiser")
        for number, name in enumerate(APPRAISERS, 1)
    ]
    total += sum(await turn.gather(tasks))
    await part("gathered")
    total += await turn.wait_for(repr(turn.body))
    await part("signalled")
    return int(total)


async def appraiser(turn: Turn) -> int:
    id, number = turn.body
    await _note(turn, "appraised", turn.body)
    if number == len(APPRAISERS):
        turn.signal(_broker_of(id), repr(id), 100)
    return int(number)


BEHAVIORS = {"broker": broker, "appraiser": appraiser}


def _broker_of(id: DealId) -> str:
    return BROKERS[id[1] % len(BROKERS)]


async def place(rt: Runtime, id: DealId) -> str:
    """Only once the dealer's last deal is done, so that no backlog builds up."""
    if id[1]:
        await rt.result(await _assign(rt, (id[0], id[1] - 1)))
    return await _assign(rt, id)


async def _assign(rt: Runtime, id: DealId) -> str:
    return await rt.assign(_broker_of(id), id, kind="broker", idempotency_key=repr(id))


async def _agents(rt: Runtime) -> list[Agent]:
    return [agent for agent in await rt.agents() if agent.name in (*BROKERS, *APPRAISERS)]


async def _logs(agents: list[Agent], log: str) -> list[Any]:
    return [entry for agent in agents for entry in await agent.log(log)]


async def audit(rt: Runtime) -> list[DealId]:
    """Returns the deals that were placed."""
    # An idle runtime may still have a broker asleep.
    for task in {task for _, _, task in await _logs(await _agents(rt), "parts")}:
        await rt.result(task, timeout=30)
    agents = await _agents(rt)
    begun = [(id, task) for id, name, task in await _logs(agents, "parts") if name == "begun"]
    for id, task in begun:
        total = await rt.result(task)
        require(total == 100 + sum(range(len(APPRAISERS) + 1)), f"deal {id} came to {total}")
    for id, task in begun[-10:]:
        require(await _emitted(rt, _broker_of(id), task) == PARTS, f"the stream of {id} is wrong")
    parts = [(id, name) for id, name, _ in await _logs(agents, "parts")]
    assert_once([(id, name) for id, _ in begun for name in PARTS], parts)
    appraisals = [(id, number) for id, _ in begun for number in range(len(APPRAISERS) + 1)]
    assert_once(appraisals, await _logs(agents, "appraised"))
    require(not await rt.waits(), "a turn is still parked")
    require((await rt.spent()).get("parts", 0) >= len(parts), "what a part has spent is missing")
    for agent in agents:
        await _audit_history(agent)
    return [id for id, _ in begun]


async def _emitted(rt: Runtime, to: str, task: str) -> list[Any]:
    kept: dict[int, Any] = {}
    async for event in rt.stream(to, task):
        if event.kind == "data":
            kept[event.seq] = event.value
        elif event.kind == "retract":
            kept = {seq: value for seq, value in kept.items() if seq <= event.value}
    return list(kept.values())


async def _audit_history(agent: Agent) -> None:
    """Memory, rebuilt from the entries, is what it was at each of them, and is what it is."""
    if not (entries := await agent.history()):
        require(not await agent.memory(), f"{agent.name} has memory, and no history")
        return
    rebuilt = await agent.memory(at=entries[0].seq)
    for entry in entries[1:]:
        count = rebuilt.get("count", 0) + (entry.outcome != "failed")
        rebuilt |= entry.changed
        is_right = rebuilt == await agent.memory(at=entry.seq) and rebuilt.get("count", 0) == count
        require(is_right, f"the history of {agent.name} is wrong at entry {entry.seq}")
    require(rebuilt == await agent.memory(), f"the history of {agent.name} ends in other memory")
