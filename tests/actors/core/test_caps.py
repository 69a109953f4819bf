import pytest
import trio

import perdure
from tests.support import bodies


class Box:
    """An inbox or a task queue, which follow the same rules."""

    def __init__(self, kind):
        self.kind = kind

    async def put(self, rt, body):
        return await (rt.send if self.kind == "message" else rt.assign)("a", body)

    async def waiting(self, rt):
        agent = rt.agent("a")
        return bodies(await (agent.messages() if self.kind == "message" else agent.tasks()))


@pytest.fixture(params=["message", "task"])
def box(request):
    return Box(request.param)


async def test_the_oldest_of_10_001_is_evicted_to_the_dead_letters_for_good(box, store, caplog):
    async with perdure.open_runtime(store) as rt:
        await rt.spawn("a")
        first = await box.put(rt, "oldest")
        async with trio.open_nursery() as nursery:
            for n in range(10_000):
                nursery.start_soon(box.put, rt, n)
    assert "is full at 10,000 items" in caplog.text
    async with perdure.open_runtime(store) as rt:
        assert sorted(await box.waiting(rt)) == list(range(10_000))
        [dead] = await rt.dead_letters()
        assert (dead.id, dead.body, dead.to, dead.source) == (first, "oldest", "a", box.kind)
        assert dead.reason.startswith("evicted")
        status = await rt.status()
        assert (status.evicted, status.dead_letters) == (1, 1)


async def test_reject_refuses_the_newest(box, caplog):
    async with perdure.open_runtime("memory:", queue_cap=2, overflow="reject") as rt:
        await rt.spawn("a")
        await box.put(rt, 1)
        await box.put(rt, 2)
        with pytest.raises(perdure.QueueFull, match="'a' is full at 2"):
            await box.put(rt, 3)
        assert await box.waiting(rt) == [1, 2]
        assert await rt.dead_letters() == []
        assert (await rt.status()).rejected == 1
    assert "refused" in caplog.text


async def test_drop_discards_the_oldest(box, caplog):
    async with perdure.open_runtime("memory:", queue_cap=2, overflow="drop") as rt:
        await rt.spawn("a")
        for n in range(5):
            await box.put(rt, n)
        assert await box.waiting(rt) == [3, 4]
        assert await rt.dead_letters() == []
        assert (await rt.status()).dropped == (await rt.agent("a").info()).dropped == 3
    assert "dropped" in caplog.text


async def test_with_the_dead_letters_full_a_full_queue_refuses_until_they_are_purged(box):
    async with perdure.open_runtime("memory:", queue_cap=1, dead_letter_cap=2) as rt:
        await rt.spawn("a")
        ids = [await box.put(rt, n) for n in range(3)]
        with pytest.raises(perdure.QueueFull, match="dead letters"):
            await box.put(rt, 3)
        assert await rt.purge_dead_letters(ids[0]) == 1
        await box.put(rt, 4)
        assert bodies(await rt.dead_letters()) == [1, 2]
        assert await rt.purge_dead_letters() == 2
        with pytest.raises(perdure.NotFound):
            await rt.purge_dead_letters(ids[0])


async def test_a_dead_letter_is_retried_under_its_own_id(box, store):
    async with perdure.open_runtime(store, queue_cap=1) as rt:
        await rt.spawn("a")
        first = await box.put(rt, "first")
        await box.put(rt, "second")
    async with perdure.open_runtime(store, queue_cap=1, overflow="reject") as rt:
        assert await rt.retry_dead_letters(first) == 1
        await box.waiting(rt)
        [dead] = await rt.dead_letters()
        assert (dead.id, dead.reason.split(":")[0]) == (first, "rejected")
    async with perdure.open_runtime(store) as rt:
        assert await rt.retry_dead_letters() == 1
        assert await box.waiting(rt) == ["second", "first"]
        assert await rt.dead_letters() == []


async def test_the_oldest_task_is_evicted_whatever_its_priority():
    async with perdure.open_runtime("memory:", queue_cap=2) as rt:
        await rt.spawn("a")
        oldest = await rt.assign("a", 1, priority="critical")
        await rt.assign("a", 2, priority="low")
        await rt.assign("a", 3)
        task = await rt.task(oldest)
        assert (task.status, task.error.split(":")[0]) == ("failed", "evicted")
