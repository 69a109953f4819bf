"""What clients do: each command to the runtime in `run`, and to the model in `apply`.

Both return the outcome, with a refusal as its class. Clients run at once, so their commands must
give the same state in any order. Each client therefore has keys, logs, timers and pages of its
own, on agents that all share. A command that cannot keep to that is `solo`.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from unittest.mock import ANY

import trio

import perdure
from tests.model.worker import dawdle, delay_of
from tests.model.world import DAY_S, PROJECT, QUEUE, TRAYS, WORKERS, Agent, Alarm

PRIORITIES = ("low", "medium", "high", "critical")
TROUBLE = (perdure.StoreUnavailable, perdure.OutcomeUnknown)
REFUSALS = (perdure.NotFound, perdure.Conflict, perdure.TimedOut)


async def insist(call):
    while True:
        with suppress(*TROUBLE):
            return await call()
        await trio.sleep(0.01)


@dataclass
class Command:
    token: str
    # Whether the token goes along as an idempotency key, where the call takes one.
    keyed: bool = field(default=True, kw_only=True)

    solo = False
    takes_key = True
    # Then `StoreUnavailable` means that nothing was done.
    one_call = True

    @property
    def once(self):
        return {"idempotency_key": self.token if self.keyed else None}

    async def shows(self, rt):
        """Whether another client can see its effect."""
        return False


@dataclass
class OnAgent(Command):
    agent: str

    async def run(self, rt):
        return await self.call(rt.agent(self.agent))

    def apply(self, world):
        if self.agent not in world.agents:
            return perdure.NotFound
        return self.change(world.agents[self.agent], world)


@dataclass
class Remember(OnAgent):
    key: str
    value: object

    async def call(self, agent):
        await agent.remember(self.key, (self.token, self.value), **self.once)

    def change(self, agent, world):
        agent.memory[self.key] = (self.token, self.value)

    async def shows(self, rt):
        return (await rt.agent(self.agent).recall(self.key, [None]))[0] == self.token


@dataclass
class Recall(OnAgent):
    key: str
    takes_key = False

    async def call(self, agent):
        return repr(await agent.recall(self.key))

    def change(self, agent, world):
        return repr(agent.memory.get(self.key))


@dataclass
class Forget(OnAgent):
    key: str

    async def call(self, agent):
        await agent.forget(self.key, **self.once)

    def change(self, agent, world):
        agent.memory.pop(self.key, None)


@dataclass
class Append(OnAgent):
    log: str

    async def call(self, agent):
        await agent.append(self.log, self.token, **self.once)

    def change(self, agent, world):
        agent.logs.setdefault(self.log, []).append(self.token)

    async def shows(self, rt):
        return await rt.agent(self.agent).log(self.log, last=1) == [self.token]


@dataclass
class Evolve(OnAgent):
    async def call(self, agent):
        await agent.evolve([self.token], **self.once)

    def change(self, agent, world):
        agent.evolution = [self.token]


@dataclass
class Update(OnAgent):
    takes_key = False

    async def call(self, agent):
        await agent.update(role=self.token)

    def change(self, agent, world):
        agent.role = self.token


@dataclass
class SetTimer(OnAgent):
    name: str
    job: dict
    days: int
    repeats: bool

    async def call(self, agent):
        delay, every = delay_of(self.days), DAY_S if self.repeats else None
        await agent.set_timer(self.name, self.job, delay=delay, every=every, **self.once)

    def change(self, agent, world):
        agent.timers[self.name] = Alarm(self.job, world.day + self.days, self.repeats)


@dataclass
class CancelTimer(OnAgent):
    name: str

    async def call(self, agent):
        await agent.cancel_timer(self.name, **self.once)

    def change(self, agent, world):
        agent.timers.pop(self.name, None)


@dataclass
class Send(OnAgent):
    sender: str
    job: dict

    async def run(self, rt):
        return await rt.send(self.agent, self.job, sender=self.sender, **self.once)

    def change(self, agent, world):
        world.deliver(self.agent, self.job)
        return ANY

    async def shows(self, rt):
        return any(m.body["token"] == self.token for m in await rt.agent(self.agent).messages())


@dataclass
class Ask(Send):
    """The job reads one of the client's own keys, so its answer shows a stale read."""

    one_call = False

    async def run(self, rt):
        return await rt.ask(self.agent, self.job, sender=self.sender, **self.once)

    def change(self, agent, world):
        if not world.deliver(self.agent, self.job):
            return perdure.TaskFailed
        return {"token": self.token, "saw": repr(agent.memory.get(self.job["key"]))}


@dataclass
class Publish(Command):
    topic: str
    sender: str
    job: dict

    async def run(self, rt):
        return await rt.publish(self.topic, self.job, sender=self.sender, **self.once)

    def apply(self, world):
        world.publish(self.topic, self.job)
        return ANY


@dataclass
class Assign(Command):
    agent: str
    job: dict
    priority: str

    async def run(self, rt):
        return await rt.assign(self.agent, self.job, priority=self.priority, **self.once)

    def apply(self, world):
        if self.agent not in (*world.agents, QUEUE):
            return perdure.NotFound
        if self.agent in TRAYS:
            world.agents[self.agent].tasks.append((self.token, self.priority))
            return ANY
        return self.outcome(world.deliver(self.agent, self.job))

    def outcome(self, completed):
        return ANY


@dataclass
class AssignAndWait(Assign):
    one_call = False

    async def run(self, rt):
        return (await rt.result(await super().run(rt)))["token"]

    def outcome(self, completed):
        return self.token if completed else perdure.TaskFailed


@dataclass
class TakeTurn(OnAgent):
    """By hand, at a desk or a tray."""

    takes_key = one_call = False

    async def call(self, agent):
        async with agent.turn(timeout=0) as turn:
            turn.remember("taken", turn.body["token"])
        return turn.body["token"]

    def change(self, agent, world):
        if agent.inbox:
            token = agent.inbox.pop(0)
        elif agent.tasks:
            task = max(agent.tasks, key=lambda task: PRIORITIES.index(task[1]))
            agent.tasks.remove(task)
            token = task[0]
        else:
            return perdure.TimedOut
        agent.memory["taken"] = token
        return token


@dataclass
class CancelOldestTask(OnAgent):
    takes_key = one_call = False

    async def run(self, rt):
        return [await rt.cancel(task.id) for task in await rt.agent(self.agent).tasks(limit=1)]

    def change(self, agent, world):
        cancelled, agent.tasks = agent.tasks[:1], agent.tasks[1:]
        return [True for _ in cancelled]


@dataclass
class Interrupt(OnAgent):
    """Voids any turn that is running, which then runs again."""

    rounds: int
    takes_key = one_call = False

    async def call(self, agent):
        with suppress(*TROUBLE):
            await agent.terminate()
        await dawdle(self.rounds)
        await insist(agent.resume)

    def change(self, agent, world):
        pass


@dataclass
class Subscribe(OnAgent):
    topic: str
    subscribed: bool
    solo, takes_key = True, False

    async def call(self, agent):
        await (agent.subscribe if self.subscribed else agent.unsubscribe)(self.topic)

    def change(self, agent, world):
        (agent.topics.add if self.subscribed else agent.topics.discard)(self.topic)


@dataclass
class Lifecycle(OnAgent):
    @property
    def solo(self):
        return self.agent in WORKERS


@dataclass
class Spawn(Lifecycle):
    takes_key = False

    async def run(self, rt):
        await rt.spawn(self.agent, kind="worker" if self.agent in WORKERS else "passive")

    def apply(self, world):
        world.agents.setdefault(self.agent, Agent())


@dataclass
class Delete(Lifecycle):
    async def call(self, agent):
        await agent.delete(**self.once)

    def change(self, agent, world):
        del world.agents[self.agent]
        waiting = agent.inbox + [token for token, _ in agent.tasks]
        world.dead.update((self.agent, token) for token in waiting)


@dataclass
class PurgeDeadLetters(Command):
    solo = True

    async def run(self, rt):
        return await rt.purge_dead_letters(**self.once)

    def apply(self, world):
        count = world.dead.total()
        world.dead.clear()
        return count


@dataclass
class RegisterSkill(Command):
    name: str
    takes_key = False

    async def run(self, rt):
        await rt.register_skill(perdure.Skill(name=self.name, description=self.token))

    def apply(self, world):
        world.skills[self.name] = self.token

    async def shows(self, rt):
        return any(skill.description == self.token for skill in await rt.skills())


@dataclass
class PutPage(Command):
    path: str
    # The content that the writer believes the page to have.
    over: str | None

    async def run(self, rt):
        guard = "absent" if self.over is None else _version(self.over)
        put = rt.pages(PROJECT).put(self.path, self.token, actor="c", if_version=guard, **self.once)
        return (await put).version

    def apply(self, world):
        if world.pages[self.path][-1] != self.over:
            return perdure.Conflict
        world.pages[self.path].append(self.token)
        return _version(self.token)

    async def shows(self, rt):
        return (await rt.pages(PROJECT).get(self.path)).content == self.token


def _version(content):
    return f"sha256:{sha256(content.encode()).hexdigest()}"


@dataclass
class DeletePage(Command):
    path: str

    async def run(self, rt):
        await rt.pages(PROJECT).delete(self.path, actor="c", **self.once)

    def apply(self, world):
        if world.pages[self.path][-1] is None:
            return perdure.NotFound
        world.pages[self.path].append(None)
        return None


@dataclass
class Fold(Command):
    takes_key = False

    async def run(self, rt):
        await rt.compact()

    def apply(self, world):
        pass


@dataclass
class Repeat(Command):
    """An earlier command with its key, which must do nothing and give the first outcome."""

    command: Command
    outcome: object
    takes_key = False

    async def run(self, rt):
        return await self.command.run(rt)

    def apply(self, world):
        return self.outcome
