"""Nodes on one PostgreSQL, which runs on this machine and shares its cores with them."""

import itertools
import multiprocessing
import os
import signal
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psycopg
import trio

import perdure
from benchmarks import turns
from benchmarks.measure import ROUNDS, Result, apart, benchmark, ratio
from perdure.chaos.postgres import ScratchPostgres, scratch_postgres

AGENTS = 256
WAIT_S = 0.05
AT_ONCE = 16
WINDOW_S = 3
IDLE_S = 10

_schemas = (f"bench_{number}" for number in itertools.count())


def new_store(server: ScratchPostgres) -> str:
    return f"{server.url}&schema={next(_schemas)}"


async def slow_relay(turn: perdure.Turn) -> None:
    """Passes its message to the next agent of a ring, which is mostly on another node."""
    await trio.sleep(WAIT_S)
    turn.remember("count", await turn.recall("count", 0) + 1)
    turn.send(f"a{(int(turn.agent_name[1:]) + 1) % AGENTS}", None)


async def serve(url: str) -> None:
    async with perdure.open_runtime(url, behaviors={"relay": slow_relay}, concurrency=AT_ONCE):
        await trio.sleep_forever()


@contextmanager
def nodes(url: str, count: int) -> Iterator[None]:
    spawn = multiprocessing.get_context("spawn")
    processes = [spawn.Process(target=trio.run, args=(serve, url)) for _ in range(count)]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.join()


async def wait_for_shares(rt: perdure.Runtime, count: int) -> None:
    while True:
        sizes = [len(node.shards) for node in (await rt.status()).nodes if not node.guest]
        if len(sizes) == count and min(sizes) == 64 // count and sum(sizes) == 64:
            return
        await trio.sleep(0.05)


async def count_turns(rt: perdure.Runtime) -> tuple[int, float]:
    async def count(agent: perdure.Agent) -> None:
        counts.append(await agent.recall("count", 0))

    counts: list[int] = []
    began = time.perf_counter()
    async with trio.open_nursery() as nursery:
        for n in range(AGENTS):
            nursery.start_soon(count, rt.agent(f"a{n}"))
    return sum(counts), (began + time.perf_counter()) / 2


async def slow_turns_a_second(server: ScratchPostgres, count: int) -> float:
    with nodes(url := new_store(server), count):
        async with perdure.open_runtime(url, take_shards=False) as rt:
            await wait_for_shares(rt, count)
            for n in range(AGENTS):
                await rt.spawn(f"a{n}", kind="relay")
            await turns.set_going(rt, AGENTS)
            await trio.sleep(WINDOW_S / 2)
            before, began = await count_turns(rt)
            await trio.sleep(WINDOW_S)
            after, ended = await count_turns(rt)
            return (after - before) / (ended - began)


async def takeover_s(server: ScratchPostgres, blow: signal.Signals) -> float:
    """From the blow to one of three nodes until every agent has answered a read."""
    with nodes(url := new_store(server), 3):
        async with perdure.open_runtime(url, take_shards=False) as rt:
            await wait_for_shares(rt, 3)
            for n in range(AGENTS):
                await rt.spawn(f"a{n}", kind="relay")
            await turns.set_going(rt, AGENTS)
            victim = next(node for node in (await rt.status()).nodes if node.shards)
            began = time.perf_counter()
            os.kill(victim.pid, blow)
            await count_turns(rt)
            return time.perf_counter() - began


def server_cpu_s(server_pid: int) -> float:
    """Of the server's first process, of those that it has, and of those that have ended."""
    children = Path(f"/proc/{server_pid}/task/{server_pid}/children").read_text().split()
    stats = [Path(f"/proc/{pid}/stat").read_text() for pid in (server_pid, *children)]
    ticks = sum(int(field) for stat in stats for field in stat.split(") ")[1].split()[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


async def database_cost(server: ScratchPostgres) -> tuple[float, float]:
    """The server's microseconds and bytes of log for each turn of one busy node."""

    def used() -> tuple[float, float]:
        with psycopg.connect(server.url) as connection:
            [(log_bytes,)] = connection.execute("SELECT pg_current_wal_lsn() - '0/0'")
        time.sleep(0.2)  # For the processes of closed connections to end.
        return server_cpu_s(server.pid) * 1e6, float(log_bytes)

    before = used()
    async with turns.ring(new_store(server), AGENTS, 20) as rt:
        await turns.set_going(rt, AGENTS)
        await rt.idle()
        count = sum([(await agent.recall("state"))["count"] for agent in await rt.agents()])
    cpu_us, log_bytes = ((late - early) / count for early, late in zip(before, used(), strict=True))
    return cpu_us, log_bytes


async def idle_load(server: ScratchPostgres, count: int) -> tuple[float, float]:
    """The server's transactions, and milliseconds of CPU, a second."""

    def used() -> tuple[float, float]:
        query = "SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()"
        [(transactions,)] = connection.execute(query)
        return transactions, server_cpu_s(server.pid) * 1000

    with nodes(url := new_store(server), count):
        async with perdure.open_runtime(url, take_shards=False) as rt:
            await wait_for_shares(rt, count)
        # A session that has gone quiet reports its last counts up to 10 seconds later.
        await trio.sleep(11)
        with psycopg.connect(server.url, autocommit=True) as connection:
            before = used()
            await trio.sleep(IDLE_S)
            after = used()
    return (after[0] - before[0]) / IDLE_S, (after[1] - before[1]) / IDLE_S


@benchmark
def idle_nodes() -> Iterator[Result]:
    with scratch_postgres() as server:
        loads = {count: trio.run(idle_load, server, count) for count in (2, 4, 8)}
    detail = "; ".join(
        f"{n} nodes {x:.0f} a second, {ms:.0f} ms of CPU" for n, (x, ms) in loads.items()
    )
    yield Result(
        "Transactions of 8 idle nodes / of 2", loads[8][0] / loads[2][0], "<=", 4.4, detail
    )


@benchmark
def cluster() -> Iterator[Result]:
    with scratch_postgres() as server:
        figure, detail = ratio(
            lambda: apart(trio.run, turns.turns_a_second, AGENTS, new_store(server), WINDOW_S),
            partial(apart, turns.dbos_steps, server.url.replace("/postgres?", "/dbos?")),
        )
        if Path("/proc").exists():
            cpu_us, log_bytes = trio.run(database_cost, server)
            detail += f"; a turn costs the server {cpu_us:.0f} µs and {log_bytes:,.0f} bytes of log"
        yield Result("Turns on PostgreSQL, 256 agents / DBOS", figure, ">=", 8, detail)

        figure, detail = ratio(*(partial(trio.run, slow_turns_a_second, server, n) for n in (8, 1)))
        yield Result("Turns of 50 ms on eight nodes / on one", figure, ">=", 6.4, detail)

        for what, blow in (("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)):
            times = [trio.run(takeover_s, server, blow) for _ in range(ROUNDS)]
            detail = f"seconds; at most {max(times):.2f}"
            yield Result(f"Takeover from a {what} node", statistics.median(times), "<=", 10, detail)
