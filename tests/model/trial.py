"""One seed's life of a store: rounds of clients' commands, most of them ended by a fault.

A command that is answered is applied to the model, and its outcome compared. One that is not is in
doubt. Once the runtime is back and idle, it must equal the model with some of those applied whole
and the rest not at all, and each whose effect anyone was shown must be among the first. The
clients then repeat them.
"""

import logging
from collections import Counter, deque
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from copy import deepcopy
from itertools import combinations
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import trio
from trio.testing import MockClock

import perdure
from perdure.chaos.postgres import scratch_postgres
from perdure.task_group import open_task_group
from perdure.testing import SimulatedDisk
from perdure.testing.simulation import simulate
from tests.model.commands import REFUSALS, TROUBLE, Spawn, Subscribe, insist
from tests.model.dealer import TOPICS, Dealer
from tests.model.worker import Worker, dawdle
from tests.model.world import (
    AGENTS,
    DAY_S,
    PAGES,
    PROJECT,
    QUEUE,
    SINK,
    WORKERS,
    World,
    differences,
    read_facts,
)

# With no threads, a seed repeats itself. The others have the real ones, and the real time.
MODES = ("simulated", "threads", "sqlite", "nodes")
CRASHES = ("kill", "cut", "tear", "tear")
ROUNDS = 30
# Each crash costs an open turn an attempt, so only so many come in a row.
CRASHES_IN_A_ROW_MAX = 3
SETTINGS = {"max_attempts": 6, "retry_delay": 0.001}
PATIENCE_S = 60


def run_trial(seed, mode="simulated", *, crashes=CRASHES, url=None, rounds=ROUNDS):
    """Returns counts of what happened. A failure has the last events, and how to repeat it."""
    with TemporaryDirectory() as folder, ExitStack() as stack:
        if mode == "nodes" and url is None:
            url = stack.enter_context(scratch_postgres()).url
        trial = Trial(Path(folder), seed, mode, crashes, url, rounds)
        try:
            with _faults_of_the_runtime(trial.worker.complaints):
                if mode == "simulated":
                    simulate(trial.run, seed=seed)
                else:
                    trio.run(trial.run, clock=MockClock(rate=1))
        except Exception as error:
            error.add_note("\n".join(["The last events:", *trial.events]))
            error.add_note(f"To repeat: make soak ARGS='--mode {mode} --seed {seed} --trials 1'")
            raise
    return trial.counts


@contextmanager
def _faults_of_the_runtime(complaints):
    """The runtime survives an error of its own, and logs it. All else that it logs is planned."""

    def sift(record):
        if "unexpectedly" in record.getMessage() or "could not be claimed" in record.msg:
            complaints.append(logging.Formatter().format(record))
        return False

    logger = logging.getLogger("perdure")
    logger.addFilter(sift)
    try:
        yield
    finally:
        logger.removeFilter(sift)


class Trial:
    def __init__(self, folder, seed, mode, crashes, url, rounds):
        self.folder, self.mode, self.crashes, self.url = folder, mode, crashes, url
        self.rounds = rounds
        self.can_crash = mode in ("simulated", "threads")
        self.rng, self.dealer = Random(f"faults {seed}"), Dealer(Random(seed))
        self.disk = SimulatedDisk(folder, seed=seed)
        self.world, self.worker = World(), Worker()
        self.events, self.counts = deque(maxlen=40), Counter()
        # By client: the command that has had no answer, and the one to send again.
        self.in_doubt, self.again = {}, {}
        self.refused = set()
        self.crashes_in_a_row = self.downtime_days = 0

    def note(self, kind, detail=""):
        self.counts[kind] += 1
        self.events.append(f"  {kind} {detail!s:.200}")

    def open(self):
        options = {"behaviors": {"worker": self.worker}, **SETTINGS}
        options["park_after"] = self.rng.choice([0, 2])
        if self.mode == "sqlite":
            return perdure.open_runtime(self.folder / "state.db", control_socket=False, **options)
        if self.mode == "nodes":
            return self.among_nodes(options)
        return self.disk.open_runtime(**options)

    @asynccontextmanager
    async def among_nodes(self, options):
        """One other node has no behavior, and so lends its turns. One more comes and goes."""

        async def come_and_go():
            while not done.is_set():
                with trio.move_on_after(self.rng.uniform(0, 0.4)):
                    await done.wait()
                async with perdure.open_runtime(self.url, **self.rng.choice([options, SETTINGS])):
                    self.note("joined")
                    with trio.move_on_after(self.rng.uniform(0, 0.4)):
                        await done.wait()

        done = trio.Event()
        async with perdure.open_runtime(self.url, **SETTINGS), open_task_group() as group:
            group.start_soon(come_and_go)
            async with perdure.open_runtime(self.url, **options) as rt:
                yield rt
            done.set()

    async def run(self):
        async with self.open() as rt:
            await self.set_up(rt)
        while self.counts["round"] < self.rounds:
            try:
                async with self.open() as rt:
                    await self.live(rt)
            except perdure.StoreUnavailable:
                if not self.disk.crashed:
                    raise
            await self.between_lives()
        self.disk.heal()
        async with self.open() as rt:
            await self.compare(rt)

    async def set_up(self, rt):
        self.started = trio.current_time()
        for name in AGENTS:
            await Spawn("", name).run(rt)
        for name in WORKERS[:2]:
            await rt.agent(name).join(QUEUE)
        for name in (WORKERS[0], WORKERS[-1], SINK):
            await self.perform(rt, 0, Subscribe("", name, TOPICS[0], True))
        for path in PAGES:
            await rt.pages(PROJECT).put(path, "new", actor="c")
        self.born_at = (await rt.agent(SINK).info()).created_at

    async def live(self, rt):
        """From an opening until a crash or a clean exit."""
        rng = self.rng
        await self.compare(rt)
        if self.can_crash and rng.random() < 0.1:
            self.crash()  # All that the comparison has read must be on the disk.
        while self.counts["round"] < self.rounds:
            await trio.lowlevel.checkpoint()
            self.note("round", self.counts["round"])
            self.plan_a_fault()
            if self.again:
                scripts, self.again = self.again, {}
            elif (pause := rng.random()) < 0.15:
                scripts = {}
                await (self.pass_days(1) if pause < 0.1 else self.rest())
            else:
                scripts = self.dealer.scripts(self.world)
            if await self.play(rt, scripts) == "close":
                return
            await self.compare(rt)
            if rng.random() < 0.05:
                self.note("downtime")
                self.downtime_days = rng.randint(1, 4)
                return

    async def between_lives(self):
        self.disk.heal()
        if self.disk.crashed:
            self.note("crashed", f"after {self.disk.calls[-3:]}")
            self.crashes_in_a_row += 1
        if days := self.downtime_days:
            self.downtime_days = 0
            await self.pass_days(days)
        may_crash = self.can_crash and self.crashes_in_a_row < CRASHES_IN_A_ROW_MAX
        if may_crash and self.rng.random() < 0.3:
            self.crash(after=self.rng.randrange(25))

    async def pass_days(self, days):
        self.note("days", days)
        self.world.pass_days(days)
        await self.catch_up()

    async def catch_up(self):
        await self.wait(self.started + self.world.day * DAY_S - trio.current_time())

    async def rest(self):
        """For long enough that the journal is folded, and perhaps the actors passivated."""
        self.note("rest")
        for _ in range(self.rng.randint(1, 4)):
            await self.wait(3)

    async def wait(self, seconds):
        if self.mode == "simulated":
            await trio.sleep(max(0, seconds))
        elif seconds > 0:
            trio.lowlevel.current_clock().jump(seconds)
            await trio.sleep(0.001)

    def crash(self, after=None):
        how = self.rng.choice(self.crashes)
        self.note("plan", f"a {how} after {after or 0} calls")
        self.disk.crash(how, after=after)

    def plan_a_fault(self):
        rng = self.rng
        if not self.can_crash:
            return
        if rng.random() < 0.2:
            error, after = rng.choice(["EIO", "ENOSPC"]), rng.randrange(12)
            self.note("plan", f"{error} after {after} calls")
            self.disk.fail(error, after=after)
        if rng.random() < 0.35:
            self.crash(after=int(rng.expovariate(1 / 14)))

    async def play(self, rt, scripts):
        """Returns the name of what cut the round short, if something did."""
        upsets = {
            "simulated": ["close", "cancel", "crash", "crash", "full"],
            "threads": ["close", "crash", "crash", "full"],
        }.get(self.mode, ["close"] * 5)
        upset = self.rng.choice(upsets) if scripts and self.rng.random() < 0.35 else None
        rounds, glances = int(self.rng.expovariate(1 / 40)), Random(self.rng.random())
        with trio.fail_after(PATIENCE_S):
            async with open_task_group() as group:
                for client, script in scripts.items():
                    group.start_soon(self.follow, rt, client, script)
                group.start_soon(self.watch, rt, glances)
                if upset is not None:
                    await dawdle(rounds)
                    await self.cause(upset, group.cancel_scope)
        return upset

    async def cause(self, upset, clients):
        self.note(upset)
        if upset == "crash":
            self.crash()
        elif upset == "full":
            self.disk.fill()
            await trio.sleep(0.05)
            self.disk.heal()
        else:
            clients.cancel()

    async def follow(self, rt, client, script):
        for command in script:
            try:
                await self.perform(rt, client, command)
            except TROUBLE as error:
                self.note(type(error).__name__, command)
                if isinstance(error, perdure.StoreUnavailable) and command.one_call:
                    self.refused.add(self.in_doubt.pop(client).token)
                    self.again[client] = [command]
                return

    async def perform(self, rt, client, command):
        self.in_doubt[client] = command
        try:
            outcome = await command.run(rt)
        except (*REFUSALS, perdure.TaskFailed) as error:
            outcome = type(error)
        if outcome is perdure.LeaseLost and self.mode == "nodes":
            self.note("moved", command)
            await self.perform(rt, client, command)
            return
        del self.in_doubt[client]
        self.note("answered", command)
        expected = command.apply(self.world)
        assert outcome == expected, f"{command} gave {outcome!r}, and not {expected!r}"
        self.dealer.carried_out(self.world.day, client, command, outcome)

    async def watch(self, rt, rng):
        """Tries to see the effects of commands that have not been answered."""
        for _ in range(20):
            await dawdle(rng.randint(1, 4))
            if not self.in_doubt:
                return
            command = rng.choice(list(self.in_doubt.values()))
            with suppress(*TROUBLE, perdure.NotFound):
                if await command.shows(rt):
                    self.worker.shown.add(command.token)

    async def drain(self, rt):
        with trio.fail_after(PATIENCE_S):
            for name in WORKERS[:2]:
                await insist(rt.agent(name).resume)
            await insist(rt.idle)

    async def compare(self, rt):
        # A crash may have cut the day short. A cancelled call may still be on its way.
        await self.catch_up()
        await self.wait(0.001)
        await self.drain(rt)
        self.disk.heal()
        await self.drain(rt)
        self.crashes_in_a_row = 0
        assert not self.worker.complaints, self.worker.complaints[0]
        assert not (leaked := self.refused & self.worker.shown), f"{leaked} refused, yet shown"
        self.resolve_doubts(await read_facts(rt, self.born_at))
        self.refused.clear()
        self.worker.shown.clear()
        self.counts["compared"] += 1

    def resolve_doubts(self, found):
        doubts, misses = self.in_doubt, []
        shown = {client for client in doubts if doubts[client].token in self.worker.shown}
        for size in range(len(doubts) + 1):
            for applied in filter(shown.issubset, combinations(doubts, size)):
                world = deepcopy(self.world) if applied else self.world
                outcomes = {client: doubts[client].apply(world) for client in applied}
                if (expected := world.facts()) == found:
                    self.adopt(world, outcomes)
                    return
                misses.append(differences(expected, found))
        lines = ["the runtime differs from the model", *min(misses, key=len)[:12]]
        lines += [f"in doubt{', shown' * (c in shown)}: {doubts[c]!s:.200}" for c in doubts]
        raise AssertionError("\n  ".join(lines))

    def adopt(self, world, outcomes):
        self.world = world
        for client, command in self.in_doubt.items():
            self.note("found done" if client in outcomes else "found undone", command)
            if client in outcomes:
                command = self.dealer.carried_out(world.day, client, command, outcomes[client])
            if command is not None:
                self.again[client] = [command]
        self.in_doubt = {}
