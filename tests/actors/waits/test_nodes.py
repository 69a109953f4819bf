import pytest
import trio

import perdure
from tests.actors.cluster.support import cluster


@pytest.mark.parametrize("park_after", [0, 5])
async def test_waits_and_limits_cross_nodes(url, park_after):
    inside, peak = set(), []

    async def boss(turn):
        if turn.body == "ping":
            return "pong"
        ids = [turn.assign(f"w{n}", turn.body, kind="worker") for n in range(12)]
        return await turn.gather(ids, hold=turn.body == "hold", return_exceptions=True) and "done"

    async def worker(turn):
        async with turn.limit("gpu"):
            if not turn.replaying:
                inside.add(turn.agent_name), peak.append(len(inside))
                await trio.sleep(0.01)
                inside.remove(turn.agent_name)
        if turn.body == "never":
            await turn.wait_for("never")
        try:
            turn.append("heard", await turn.ask("boss", "ping"))
        except perdure.Deadlock:
            turn.append("heard", "deadlock")

    behaviors = {"boss": boss, "worker": worker}
    async with cluster(url, behaviors, behaviors, park_after=park_after) as (a, b):
        await b.set_limit("gpu", concurrency=2)
        with trio.fail_after(30):
            assert await a.ask("boss", "go", kind="boss") == await b.ask("boss", "hold") == "done"
            task = await a.assign("boss", "never")
            await b.idle()
            assert len(await b.waits()) == 13
            assert await b.cancel(task)
            await a.idle()
        assert await a.waits() == [] and max(peak) <= 2
        for n in range(12):
            assert await a.agent(f"w{n}").log("heard") == ["pong", "deadlock"]
