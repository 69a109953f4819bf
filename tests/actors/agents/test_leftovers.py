"""What has ended leaves nothing behind, and what is stuck is reported."""

import pytest
import trio
import trio.testing

import perdure
from perdure.actors.turns.claim import Claim
from perdure.actors.turns.commit import Commit
from perdure.persist.memory import MemoryBackend
from perdure.persist.values.codec import encode
from tests.support import bodies, cli_json, outcome_of, running


async def echo(turn):
    return turn.body


async def test_a_deleted_agents_tasks_and_keys_go_and_those_who_wait_are_told():
    async with running(backend := MemoryBackend(), {"echo": echo}) as (rt, _):
        agent, heard = await rt.spawn("ada", kind="echo"), {}
        await rt.result(await rt.assign("ada", "old", idempotency_key="k"))
        await agent.terminate()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(outcome_of, heard, "task", rt.result(await rt.assign("ada", 1)))
            await trio.testing.wait_all_tasks_blocked()
            await agent.delete(purge=True)
        assert isinstance(heard["task"], perdure.TaskFailed)
        assert [key for key, _ in await backend.scan("") if "/ada" in key] == []
        await rt.spawn("ada", kind="echo")
        assert await rt.result(await rt.assign("ada", "new", idempotency_key="k")) == "new"


async def test_results_are_bounded_by_bytes():
    async with running(MemoryBackend(), {"ai": echo}, retention_bytes=35_000) as (rt, _):
        await rt.spawn("a")
        refs = [await rt.assign("a", "x" * 5000) for _ in range(10)]
        await rt.idle()
        assert [len(await rt.result(ref)) for ref in refs[-3:]] == [5000] * 3
        with pytest.raises(perdure.NotFound):
            await rt.result(refs[-4])


async def test_a_shared_queue_lasts_while_it_has_members_or_tasks():
    async with running(MemoryBackend()) as (rt, _):
        agent = await rt.spawn("a")
        await agent.join("jobs")
        ref = await rt.assign("jobs", None)
        await agent.leave("jobs")
        assert "'jobs'" in (await rt.status()).warnings[0]
        await rt.cancel(ref)
        with pytest.raises(perdure.NotFound):
            await rt.assign("jobs", None)


@pytest.mark.parametrize(
    ("result", "kept"), [(None, []), (1, []), ({"text": 1}, []), (10, [1]), ({"text": 10}, [1])]
)
async def test_a_reply_opens_a_mailbox_only_if_the_asker_has_not_got_it(result, kept):
    async def handle(turn):
        turn.reply(1)
        return result

    async with running(MemoryBackend(), {"ai": handle}) as (rt, _):
        await rt.spawn("a")
        assert await rt.ask("a", None, sender="visitor") == (result or 1)
        await rt.idle()
        mailboxes = [agent for agent in await rt.agents() if agent.name == "visitor"]
        assert [bodies(await mailbox.messages()) for mailbox in mailboxes] == [kept] * len(kept)


async def test_a_commit_succeeds_though_its_next_claim_is_refused():
    async with running(MemoryBackend()) as (rt, engine):
        await rt.spawn("a"), await rt.send("a", None)
        lease = (await engine.call(Claim("a"))).lease
        commit = Commit("a", lease, remember={"k": encode(1)}, next=Claim("nobody"))
        assert await engine.call(commit) is None
        assert await rt.agent("a").recall("k") == 1


async def test_a_failing_task_shows_its_attempts_and_has_one_outcome(autojump_clock):
    async def child(turn):
        if broken:
            raise OSError

    broken = True
    async with running(MemoryBackend(), {"child": child}, retry_delay=10) as (rt, _):
        parent, agent = await rt.spawn("parent"), await rt.spawn("c", kind="child")
        await rt.send("parent", None)
        async with parent.turn() as turn:
            ref = turn.assign("c", None)
        await trio.sleep(50)
        assert [task.attempts for task in await agent.tasks()] == [3]
        assert any("'c' keep failing" in warning for warning in (await rt.status()).warnings)
        await rt.idle()
        broken = False
        await rt.retry_dead_letters()
        await rt.idle()
        assert (await rt.task(ref)).status == "completed"
        assert [message.type for message in await parent.messages()] == ["task_failed"]


async def test_a_missing_behavior_is_reported_only_while_the_store_is_held(store):
    async with perdure.open_runtime(store, behaviors={"echo": echo}) as rt:
        await rt.spawn("a", kind="ecco"), await rt.send("a", None)
        assert (await rt.status()).warnings == ["the kind 'ecco' has work waiting, and no behavior"]
    assert cli_json("status", "--store", store)["warnings"] == []
