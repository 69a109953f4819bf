import random

import anyio
import pytest

import perdure
from perdure.testing.simulation import simulate
from tests.support import bodies, on_asyncio_and_trio


class Flaky(Exception):
    pass


def generate(chance, depth=0):
    kinds = ["recall", "remember", "append", "log", "send", "sleep", "ask", "gather", "signal"]
    kinds += ["now", "random", "memory", "page", "forget"] + ["step", "failing step"] * (depth < 2)
    return [
        (kind, chance.choice("xyz"), generate(chance, depth + 1) if "step" in kind else None)
        for kind in chance.choices(kinds, k=chance.randint(1, 12 >> depth))
    ]


async def interpret(turn, program, calls, path=""):
    seen = []
    for place, (kind, key, inner) in enumerate(program):
        here = f"{path}/{place}"

        async def step():
            found = await interpret(turn, inner, calls, here)
            calls.append(here)
            if kind == "failing step":
                raise Flaky(found)
            return found

        match kind:
            case "recall":
                seen.append(await turn.recall(key))
            case "remember":
                turn.remember(key, [here, len(seen)])
            case "forget":
                turn.forget(key)
            case "append":
                turn.append(key, here)
            case "log":
                seen.append(await turn.log(key))
            case "memory":
                seen.append(await turn.memory())
            case "send":
                turn.send("sink", [here, turn.send("ids", None) is not None])
            case "sleep":
                await turn.sleep(1)
            case "ask":
                seen.append(await turn.ask("echo", here, kind="echo"))
            case "gather":
                seen.append(
                    await turn.gather([turn.assign("echo", n, kind="echo") for n in key * 2])
                )
            case "signal":
                turn.signal("a", key, here)
                seen.append(await turn.wait_for(key))
            case "now":
                seen.append(turn.now())
            case "random":
                turn.append("random", drawn := turn.random.random())
                seen.append(drawn in await turn.log("random"))
            case "page":
                await turn.pages("wiki").put("a.md", here, actor="a")
                seen.append(len(await turn.pages("wiki").history("a.md")))
            case _:
                try:
                    seen.append(await turn.once(here, step))
                except Flaky as error:
                    seen.append(error.args[0])
    return seen


@pytest.mark.parametrize("seed", range(40))
def test_a_turn_ends_the_same_whether_or_not_it_is_ever_parked(seed):
    program = generate(random.Random(seed))

    async def run(park_after):
        calls, start = [], []

        async def behave(turn):
            start.append(turn.now())
            return await interpret(turn, program, calls)

        behaviors = {"k": behave, "echo": lambda turn: turn.body}
        async with perdure.open_runtime(
            "memory:", behaviors=behaviors, park_after=park_after
        ) as rt:
            sink, ids = await rt.spawn("sink"), await rt.spawn("ids")
            result, agent = await rt.ask("a", None, kind="k"), rt.agent("a")
            sent = [message.id for message in await ids.messages()]
            assert len(set(sent)) == len(sent) and len(set(start)) == 1
            logs = [await agent.log(name) for name in "xyz"]
            logs.append(len(await agent.log("random")))
            memory = await agent.memory()
            return relative(result, start[0]), calls, logs, memory, bodies(await sink.messages())

    assert simulate(lambda: run(0), seed=seed) == simulate(lambda: run(3600), seed=seed)


def relative(value, start):
    if isinstance(value, list):
        return [relative(item, start) for item in value]
    return round((value - start).total_seconds()) if isinstance(value, type(start)) else value


async def pay(amount):
    return amount


async def original(turn):
    await turn.once("quote", pay, 20)
    turn.send("log", "quoted")
    await turn.sleep(0)
    await turn.approval({"refund": 20})
    return "old"


async def other_request(turn):
    await turn.once("quote", pay, 20)
    turn.send("log", "quoted")
    await turn.sleep(0)
    await turn.approval({"refund": 200})


async def other_step(turn):
    await turn.once("quote", pay, 21)


async def missing_effect(turn):
    await turn.once("quote", pay, 20)
    await turn.sleep(0)


async def swallowed_new_effect(turn):
    try:
        turn.send("elsewhere", 1)
    except perdure.Diverged:
        return await original(turn)


async def missing_wait(turn):
    await turn.once("quote", pay, 20)
    turn.send("log", "reworded")
    await turn.sleep(0)


@pytest.mark.parametrize(
    ("changed", "sides"),
    [
        (other_request, ['{"refund":20}', '{"refund":200}']),
        (other_step, ["quote("]),
        (missing_effect, ["send 'log'", "the wait 'sleep'"]),
        (swallowed_new_effect, ["quote(", "send 'elsewhere'"]),
        (missing_wait, ["the wait 'approval'", "its end"]),
    ],
)
async def test_a_changed_past_diverges_and_the_old_code_goes_on(changed, sides, store):
    async def branching(turn):
        assert (turn.version, turn.replaying, await turn.recall("migrated")) == (1, True, True)
        return await original(turn), turn.replaying

    async def migrate(turn, old):
        turn.remember("migrated", True)

    async with perdure.open_runtime(store, behaviors={"k": original}, park_after=0) as rt:
        await rt.spawn("log")
        task = await rt.assign("a", None, kind="k")
        await rt.idle()
    async with perdure.open_runtime(store, behaviors={"k": changed}, max_attempts=1) as rt:
        await rt.decide((await rt.approvals())[0].id, True)
        with pytest.raises(perdure.TaskFailed, match="Diverged") as failure:
            await rt.result(task)
        assert all(side in str(failure.value) for side in sides)
    newer = perdure.Behavior(branching, version=2, migrate=migrate)
    async with perdure.open_runtime(store, behaviors={"k": newer}) as rt:
        await rt.retry_dead_letters()
        assert await rt.result(task) == ("old", False)
        assert bodies(await rt.agent("log").messages()) == ["quoted"]


@pytest.mark.parametrize("park_after", [0, 5])
@on_asyncio_and_trio
async def test_a_turn_parks_only_once_its_other_steps_are_saved(park_after, store):
    paid = []

    async def behave(turn):
        async def slow():
            await anyio.sleep(0.05)
            turn.append("log", "slow")
            paid.append(1)

        async with anyio.create_task_group() as group:
            group.start_soon(turn.once, "slow", slow)
            group.start_soon(turn.sleep, 0.01)
        try:
            await turn.sleep(0.01)
        except Exception:
            turn.append("log", "swallowed")
        finally:
            turn.append("log", "finally")

    async with perdure.open_runtime(store, behaviors={"k": behave}, park_after=park_after) as rt:
        await rt.ask("a", None, kind="k", timeout=20)
        assert (paid, await rt.agent("a").log("log")) == ([1], ["slow", "finally"])


@pytest.mark.parametrize("park_after", [0, 5])
@pytest.mark.parametrize("remote", [False, True])
def test_blocking_behaviors_wait_too(park_after, remote, serve, tmp_path):
    def boss(turn):
        with turn.limit("api"):
            turn.append("log", turn.once("big", lambda: 2**70))
        turn.sleep(0.01)
        total = sum(turn.gather([turn.assign(f"w{n}", n, kind="echo") for n in range(3)]))
        return total + turn.ask("w0", 10) + turn.wait_for("more")

    behaviors = {"boss": boss, "echo": lambda turn: turn.body}
    if remote:
        (tmp_path / "agent.toml").write_text(f"[agent]\npark_after = {park_after}")
        rt = perdure.sync.connect(serve().url, behaviors=behaviors)
    else:
        rt = perdure.sync.open_runtime("s.db", behaviors=behaviors, park_after=park_after)
    with rt:
        rt.set_limit("api", concurrency=1)
        sent = rt.send("a", None, kind="boss")
        rt.signal("a", "more", 100)
        assert rt.result(sent, to="a", timeout=20) == 113
        assert rt.agent("a").log("log") == [2**70]


async def test_a_block_is_left_at_a_long_wait_and_entered_again(autojump_clock):
    async with perdure.open_runtime("memory:") as rt:
        agent, steps = await rt.spawn("a"), []
        await rt.send("a", None)
        for _ in range(2):
            async with agent.turn() as turn:
                steps.append(turn.replaying)
                await turn.sleep(60)
                steps.append("end")
        assert steps == [False, True, "end"]
