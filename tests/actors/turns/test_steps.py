"""A step runs once, and what it has buffered takes effect once."""

from dataclasses import dataclass

import anyio
import pytest

import perdure
import perdure.sync
from perdure.actors.repair.reconcile import reconcile
from perdure.persist.memory import MemoryBackend
from perdure.persist.salvage.findings import Findings
from perdure.testing import crash_everywhere
from tests.actors.cluster.support import cluster, name_on
from tests.actors.repair.stores import needs_no_repair
from tests.support import bodies, on_asyncio_and_trio, running


@dataclass(frozen=True)
class Order:
    number: int


class Shop:
    """Refunds two orders, and then fails for as long as it is broken."""

    def __init__(self):
        self.paid, self.broken = [], True

    async def __call__(self, turn):
        async def refund(order):
            self.paid.append((order.number, turn.step_key))
            turn.append("refunds", order.number)
            turn.remember("last", order.number)
            turn.set_timer(f"survey {order.number}", None, delay=1000)
            turn.send("audit", order.number)
            turn.assign("audit", order.number)
            return order

        for order in (Order(17), Order(18), Order(17)):
            assert await turn.once("refund", refund, order, as_type=Order) == order
        if self.broken:
            raise ConnectionError("the mail server is away")

    async def check(self, rt, name):
        agent, audit = rt.agent(name), rt.agent("audit")
        assert [number for number, _ in self.paid] == await agent.log("refunds") == [17, 18]
        assert len({key for _, key in self.paid}) == len(await agent.timers()) == 2
        assert bodies(await audit.messages()) == bodies(await audit.tasks()) == [17, 18]
        assert await agent.recall("last") == 18


@pytest.mark.parametrize("how", ["send", "assign"])
@on_asyncio_and_trio
async def test_steps_outlast_attempts_a_dead_letter_and_a_restart(store, how):
    options = {"behaviors": {"shop": (shop := Shop())}, "max_attempts": 2, "retry_delay": 0.001}
    async with perdure.open_runtime(store, **options) as rt:
        await rt.spawn("audit"), await rt.spawn("a", kind="shop")
        await getattr(rt, how)("a", None)
        await rt.idle()
        assert await rt.agent("a").log("refunds") == []
    shop.broken = False
    async with perdure.open_runtime(store, **options) as rt:
        assert await rt.retry_dead_letters() == 1
        await rt.idle()
        await shop.check(rt, "a")


async def test_steps_follow_a_task_to_a_member_on_another_node(url):
    behaviors = {"shop": (shop := Shop())}
    async with cluster(url, behaviors, behaviors, max_attempts=1) as (rt, other):
        await rt.spawn("audit")
        first, second = [await rt.spawn(name_on(node), kind="shop") for node in (rt, other)]
        await first.join("jobs")
        with pytest.raises(perdure.TaskFailed):
            await rt.result(await rt.assign("jobs", None))
        await second.join("jobs"), await first.delete()
        shop.broken = False
        assert await rt.retry_dead_letters() == 1
        await other.idle()
        await shop.check(rt, second.name)


@on_asyncio_and_trio
async def test_steps_and_deps_work_over_connect(serve):
    async def handle(turn):
        turn.deps.broken = turn.attempt == 1
        await turn.deps(turn)

    behaviors = {"shop": perdure.Behavior(handle, retry=perdure.Retry(delay=0.001))}
    async with perdure.connect(serve().url, behaviors=behaviors, deps=(shop := Shop())) as rt:
        await rt.spawn("audit"), await rt.spawn("a", kind="shop")
        await rt.ask("a", None)
        await rt.idle()
        await shop.check(rt, "a")


def test_a_plain_function_is_a_step_in_blocking_code():
    def handle(turn):
        def pay(number):
            turn.deps.append(turn.step_key)
            turn.append("paid", number)
            return number

        total = turn.once("pay", pay, 1) + turn.once("pay", pay, 2)
        if turn.attempt == 1:
            raise OSError
        return total

    behaviors, keys = {"ai": perdure.Behavior(handle, retry=perdure.Retry(delay=0.001))}, []
    with perdure.sync.open_runtime("memory:", behaviors=behaviors, deps=keys) as rt:
        agent = rt.spawn("a")
        assert (rt.ask("a", None), agent.log("paid"), len(keys)) == (3, [1, 2], 2)


def test_a_steps_effects_happen_once_after_any_crash():
    async def handle(turn):
        async def pay():
            turn.append("paid", turn.step_key)

        await turn.once("pay", pay)

    async def setup(rt):
        await rt.spawn("a")

    async def scenario(rt, _):
        await rt.ask("a", None, idempotency_key="k")

    async def check(rt, _):
        await scenario(rt, _)
        return len(await rt.agent("a").log("paid")) == 1

    crash_everywhere(scenario, check, setup=setup, behaviors={"ai": handle}, during_recovery=False)


async def echo(value):
    await anyio.sleep(0)
    return value


async def in_a_loop(turn):
    for item in "ab":
        await turn.once("item", lambda item=item: echo(item))


async def unstorable(turn):
    async def connect():
        return object()

    await turn.once("connect", connect)


async def not_async(turn):
    await turn.once("plain", lambda: 1)


@pytest.mark.parametrize(
    ("handle", "reason"),
    [(in_a_loop, "as arguments"), (unstorable, "'connect'"), (not_async, "no awaitable")],
)
async def test_a_fault_that_no_retry_mends_is_a_dead_letter_at_once(handle, reason):
    async with running(MemoryBackend(), {"ai": handle}) as (rt, _):
        await rt.spawn("a")
        with pytest.raises(perdure.TaskFailed, match=reason):
            await rt.ask("a", None)
        assert [dead.attempts for dead in await rt.dead_letters()] == [1]


async def test_concurrent_calls_share_a_run_and_every_attempt_has_the_same_key(autojump_clock):
    async def handle(turn):
        async def call():
            keys.append(turn.step_key)
            await anyio.sleep(1)
            if turn.attempt == 1:
                raise OSError

        async with anyio.create_task_group() as group:
            for _ in range(3):
                group.start_soon(turn.once, "call", call)

    keys = []
    async with running(MemoryBackend(), {"ai": handle}) as (rt, _):
        await rt.spawn("a")
        await rt.ask("a", None)
    assert keys == [keys[0]] * 2


@pytest.mark.parametrize("ending", ["commit", "purge", "delete", "repair"])
@pytest.mark.parametrize("how", ["send", "assign"])
async def test_steps_go_when_their_input_does(how, ending):
    shop, backend = Shop(), MemoryBackend()
    async with running(backend, {"shop": shop}, max_attempts=1) as (rt, _):
        await rt.spawn("audit"), await rt.spawn("a", kind="shop")
        await getattr(rt, how)("a", None)
        await rt.idle()
        await needs_no_repair(rows := dict(await backend.scan("")))
        assert await backend.count("steps/") == 2
        if ending == "repair":
            found = Findings({k: text for k, text in rows.items() if "/item/" not in k})
            await reconcile(found, 0)
            assert not any(key.startswith("steps/") for key in found.rows)
            return
        if ending == "commit":
            shop.broken = False
            await rt.retry_dead_letters()
        elif ending == "purge":
            await rt.purge_dead_letters()
        else:
            await rt.agent("a").delete(purge=True)
        await rt.idle()
        assert await backend.count("steps/") == 0
