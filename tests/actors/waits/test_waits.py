import datetime as dt

import pytest
import trio

import perdure
from tests.support import bodies


async def double(turn):
    if turn.body is None:
        raise perdure.GiveUp("nothing to double")
    await turn.sleep(turn.body)
    return 2 * turn.body


async def test_the_support_desk(opened):
    paid = []

    async def refund(order):
        paid.append(order)

    async def support(turn):
        order = await turn.ask("orders", turn.body, kind="orders")
        turn.send("notifier", "being reviewed")
        decision = await turn.approval({"refund": order["total"]}, timeout=dt.timedelta(days=1))
        if decision.approved:
            await turn.once("refund", refund, order["id"])
        return decision

    async def orders(turn):
        return {"id": turn.body, "total": 20}

    async with opened({"support": support, "orders": orders}) as rt:
        notifier, watcher = await rt.spawn("notifier"), await rt.spawn("watcher")
        await watcher.subscribe("perdure.approvals")
        first = await rt.send("c/42", 17, kind="support")
        await trio.sleep(1)
        second = await rt.send("c/42", 18, kind="support")
        await rt.idle()
        one, other = await rt.approvals()
        assert (one.agent, one.request, one.expires_at) == (
            "c/42",
            {"refund": 20},
            one.asked_at + 86400,
        )
        assert [body["id"] for body in bodies(await watcher.messages())] == [one.id, other.id]
        assert [(w.kind, w.target) for w in await rt.waits()] == [
            ("approval", a.id) for a in (one, other)
        ]
        for _ in range(2):
            await rt.decide(one.id, True, by="ann", note="fine", value={1})
        with pytest.raises(perdure.Conflict, match="already approved by ann"):
            await rt.decide(one.id, False)
        as_decision = {"to": "c/42", "as_type": perdure.Decision}
        assert await rt.result(first, **as_decision) == perdure.Decision(True, "ann", "fine", {1})
        assert await rt.result(second, **as_decision) == perdure.Decision(False, expired=True)
        with pytest.raises(perdure.Conflict, match="expired"):
            await rt.decide(other.id, True)
        with pytest.raises(perdure.NotFound):
            await rt.decide("nonsense", True)
        assert (paid, len(await notifier.messages())) == ([17], 2)
        assert await rt.approvals() == await rt.waits() == []


async def test_agents_may_ask_each_other_unless_one_holds(opened):
    async def behave(turn):
        other, hold, depth = "b" if turn.agent_name == "a" else "a", *turn.body
        if not depth:
            return "bottom"
        try:
            return await turn.ask(other, (False, depth - 1), hold=hold)
        except perdure.Deadlock:
            return f"deadlock at {turn.agent_name}"

    async with opened({"k": behave}) as rt:
        await rt.spawn("b", kind="k")
        assert await rt.ask("a", (False, 5), kind="k") == "bottom"
        assert await rt.ask("a", (True, 1)) == "bottom"
        assert await rt.ask("a", (True, 2)) == "deadlock at b"
        await rt.idle()
        assert (await rt.status()).messages_waiting == 0


async def test_two_that_hold_for_each_other_are_told(opened):
    async def behave(turn):
        if turn.body:
            await trio.sleep(1)
            return await turn.ask(turn.body, None, hold=True)
        return "answered"

    async with opened({"k": behave}) as rt:
        sent = [(to, await rt.send(to, other, kind="k")) for to, other in ("ab", "ba")]
        with trio.fail_after(10):
            await trio.sleep(2), await rt.idle()
        assert await rt.waits() == []
        assert "Deadlock" in (await rt.dead_letters())[0].reason and sent


async def test_a_hold_keeps_other_inputs_out(opened):
    async def behave(turn):
        count = await turn.recall("count", 0)
        await turn.sleep(5, hold=True)
        turn.remember("count", count + 1)

    async with opened({"k": behave}) as rt:
        await rt.send("a", 1, kind="k"), await rt.assign("a", 2), await rt.send("a", 3)
        await rt.idle()
        assert len(await rt.waits()) == 1
        await trio.sleep(16)
        assert await rt.agent("a").recall("count") == 3


async def test_a_write_over_anothers_change_is_a_conflict(opened):
    async def behave(turn):
        count = await turn.recall("count", 0)
        await turn.sleep(1)
        try:
            turn.remember("count", count + 1)
        except perdure.Conflict as error:
            assert "read it again" in str(error)
            turn.append("conflicts", count)
            turn.remember("count", await turn.recall("count") + 1)
        await turn.sleep(10 * turn.body)

    async with opened({"k": behave}) as rt:
        for n in range(3):
            await rt.send("a", n, kind="k")
        await trio.sleep(60)
        agent = rt.agent("a")
        assert (await agent.recall("count"), await agent.log("conflicts")) == (3, [0, 0])
        assert await rt.dead_letters() == await rt.waits() == []


async def test_gather_first_and_result(opened):
    async def boss(turn):
        def assign(*numbers):
            return [turn.assign(f"w{n}", n, kind="double") for n in numbers]

        found = [await turn.gather(assign(3, 1, 2)), await turn.gather([])]
        mixed = await turn.gather(assign(1, None), return_exceptions=True)
        found.append([type(each).__name__ for each in mixed])
        for ids, timeout in ((assign(50, None), None), (assign(51, 1), 5)):
            with pytest.raises(perdure.TimedOut if timeout else perdure.TaskFailed):
                await turn.gather(ids, timeout=timeout)
            turn.append("cancelled", ids[0])
        winner, result = await turn.first(ids := assign(52, None, 4))
        turn.append("cancelled", ids[0])
        with pytest.raises(perdure.Invalid, match="not assigned by this turn"):
            await turn.result(turn.body)
        early, _, late = assign(1, 2, 30)
        await turn.sleep(10)
        return *found, (winner == ids[2], result), await turn.result(early), late

    async def hear(turn):
        if turn.in_reply_to is not None:
            return turn.append("heard", (turn.type, turn.body))
        return await boss(turn)

    async with opened({"boss": hear, "double": double}) as rt:
        foreign = await rt.assign("other", 1, kind="double")
        *found, late = await rt.ask("boss", foreign, kind="boss")
        assert found == [[6, 2, 4], [], ["int", "TaskFailed"], (True, 8), 2]
        assert await rt.result(late) == 60
        await rt.idle()
        agent = rt.agent("boss")
        assert await agent.log("heard") == [("task_result", 4), ("task_result", 60)]
        for task in await agent.log("cancelled"):
            assert (await rt.task(task)).status == "cancelled"
        assert not await rt._link.backend.scan("agent/boss/child/")
        assert not await rt._link.backend.scan("steps/")


async def test_signals_may_come_early_expire_and_overflow(opened):
    async def listen(turn):
        return [await turn.wait_for("go", timeout=10) for _ in range(turn.body)]

    async with opened({"k": listen}, queue_cap=3) as rt:
        await rt.spawn("a", kind="k")
        for n in range(4):
            await rt.signal("a", "go", n, expires=1 if n == 1 else None)
        await trio.sleep(2)
        sent = await rt.send("a", 3)
        await rt.idle()
        await rt.signal("a", "go", "late")
        assert await rt.result(sent, to="a") == [2, 3, "late"]
        assert await rt.retry_dead_letters() == 1
        assert await rt.ask("a", 1) == [0]
        with pytest.raises(perdure.TaskFailed, match="TimedOut"):
            await rt.ask("a", 1)
        assert not await rt._link.backend.scan("agent/a/signal")


async def test_a_retried_dead_letter_waits_afresh_and_repeats_no_part(opened):
    async def behave(turn):
        turn.append("parts", 1)
        await turn.sleep(1)
        turn.append("parts", 2)
        turn.append("parts", await turn.ask("helper", 4, timeout=60))

    async with opened({"k": behave, "double": double}) as rt:
        task = await rt.assign("a", None, kind="k")
        with pytest.raises(perdure.TaskFailed, match="no agent named 'helper'"):
            await rt.result(task)
        [dead] = [each for each in await rt.dead_letters() if each.id == task]
        await rt.spawn("helper", kind="double")
        await rt.retry_dead_letters(dead.id)
        await rt.result(task)
        assert (dead.attempts, await rt.agent("a").log("parts")) == (1, [1, 2, 8])


async def test_cancelling_ends_the_tree_before_any_of_it_starts(opened):
    started = []

    async def parent(turn):
        kind, count = turn.body
        try:
            await turn.gather(
                [
                    turn.assign(f"{turn.agent_name}.{n}", ("leaf", 10), kind=kind)
                    for n in range(count)
                ]
            )
        except perdure.TurnCancelled:
            turn.remember("cleaned", True)
            raise

    async def leaf(turn):
        started.append(turn.agent_name)
        await trio.sleep(100)

    async with opened({"parent": parent, "leaf": perdure.Behavior(leaf, concurrency=3)}) as rt:
        root = await rt.assign("r", ("parent", 5), kind="parent")
        await trio.sleep(1)
        assert await rt.cancel(root) and await rt.cancel(root)
        await rt.idle()
        assert len(started) == 3 and (await rt.task(root)).status == "cancelled"
        assert [await rt.agent(name).recall("cleaned") for name in ("r", "r.0", "r.4")] == [
            True
        ] * 3
        status = await rt.status()
        assert (status.tasks_waiting, status.messages_waiting, status.dead_letters) == (0, 0, 0)
        for prefix in ("steps/", "parked/", "agent/r/child/", "job/"):
            assert not await rt._link.backend.scan(prefix)


async def test_a_message_is_cancelled_wherever_it_is(opened):
    async def behave(turn):
        await turn.ask("slow", 1000, kind="double", hold=True)

    async with opened({"k": behave, "double": double}) as rt:
        parked, waiting = [await rt.send("a", n, kind="k") for n in range(2)]
        await rt.idle()
        for sent in (waiting, parked):
            assert await rt.cancel(sent, to="a")
            with pytest.raises(perdure.TaskFailed, match="cancelled"):
                await rt.result(sent, to="a")
        await rt.idle()
        assert await rt.waits() == [] and not await rt.cancel("msg_unknown", to="a")


@pytest.mark.parametrize("purge", [False, True])
async def test_deleting_an_agent_ends_its_turns_and_what_they_began(opened, purge):
    ran = []

    async def behave(turn):
        turn.assign("child", 1000, kind="double")
        try:
            await turn.approval("may I?")
        except perdure.TurnCancelled:
            ran.append("cleanup")

    async def asker(turn):
        await turn.ask("a", None)

    async with opened({"k": behave, "double": double, "asker": asker}) as rt:
        task = await rt.assign("a", None, kind="k")
        asked = await rt.send("asker", None, kind="asker")
        await rt.idle()
        await rt.agent("a").delete(purge=purge)
        with pytest.raises(perdure.TaskFailed, match="was deleted"):
            await rt.result(asked, to="asker")
        await rt.idle()
        assert (ran, await rt.approvals(), await rt.waits()) == ([], [], [])
        assert (task in [each.id for each in await rt.dead_letters()]) != purge
        await rt.purge_dead_letters()
        assert not await rt._link.backend.scan("steps/")


async def test_one_wait_at_a_time(opened):
    async def behave(turn):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(turn.sleep, 1)
            nursery.start_soon(turn.sleep, 2)

    async with opened({"k": behave}) as rt:
        with pytest.raises(perdure.TaskFailed, match="one wait at a time"):
            await rt.ask("a", None, kind="k")


async def test_a_timer_may_wait_and_fires_on_meanwhile(opened):
    async def behave(turn):
        await turn.sleep(25)
        turn.append("fired", turn.timer)

    async with opened({"k": behave}) as rt:
        agent = await rt.spawn("a", kind="k")
        await agent.set_timer("tick", None, every=10)
        await trio.sleep(56)
        assert (await agent.log("fired"), len(await agent.waits())) == (["tick"] * 3, 2)


async def test_a_shared_limit_holds_for_rate_and_concurrency(opened):
    spans = []

    async def behave(turn):
        async with turn.limit(turn.body, cost=2) as slot:
            spans.append((turn.agent_name, round(trio.current_time())))
            await trio.sleep(1)
            slot.settle(1)
            with pytest.raises(perdure.Invalid, match="inside a limit"):
                await turn.sleep(1)

    async def quick(turn):
        return "free"

    async with opened({"k": behave, "quick": quick}, concurrency=4, turn_timeout=3) as rt:
        await rt.set_limit("api", rate=4, per=10)
        await rt.set_limit("gpu", concurrency=2)
        assert await rt.limits() == [perdure.Limit("api", 4, 10), perdure.Limit("gpu", None, 1, 2)]
        for name, starts in (("api", [0, 0, 1, 10, 11, 12]), ("gpu", [0, 0, 1, 1, 2, 2])):
            began, spans[:] = round(trio.current_time()), []
            for n in range(6):
                await rt.send(f"a{n}", name, kind="k")
                await trio.sleep(0.001)
            assert await rt.ask("q", None, kind="quick", timeout=1.5) == "free"
            await rt.idle()
            assert spans == [(f"a{n}", began + start) for n, start in enumerate(starts)]
        with pytest.raises(perdure.TaskFailed, match="no limit named 'typo'"):
            await rt.ask("a0", "typo")


@pytest.mark.parametrize("reads_again", [True, False])
async def test_what_a_saved_step_has_read_counts_as_read(opened, reads_again):
    async def behave(turn):
        async def count(part):
            turn.remember("n", await turn.recall("n", 0) + 1)

        async def fail_once():
            if turn.attempt == 1 and not turn.replaying:
                raise OSError

        await turn.once("count", count, 0)
        await fail_once()
        await turn.wait_for("go")
        await (turn.once("count", count, 1) if reads_again else turn.sleep(0))
        await fail_once()
        if not reads_again:
            turn.remember("n", 2)

    async with opened({"k": behave}) as rt:
        await rt.assign("a", None, kind="k")
        await rt.idle()
        await rt.agent("a").remember("n", 100)
        await rt.signal("a", "go")
        await rt.idle()
        assert await rt.agent("a").recall("n") == 100 + reads_again
        assert ["Conflict" in dead.reason for dead in await rt.dead_letters()] == [True][
            reads_again:
        ]


async def test_idle_waits_for_a_commit_that_waits_for_the_database():
    async def asker(turn):
        turn.append("answers", await turn.ask("echo", turn.body, kind="echo"))
        await turn.wait_for("never")

    behaviors = {"asker": asker, "echo": lambda turn: turn.body}
    for count in range(1, 6):
        async with perdure.open_runtime("state.db", behaviors=behaviors) as rt:
            await rt.send("a", count, kind="asker")
            await rt.idle()
            assert len(await rt.agent("a").log("answers")) == count
