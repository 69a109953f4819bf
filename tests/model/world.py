"""What the runtime must hold once it is idle, in dicts and lists, and how to read that from it."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from math import ceil

import perdure

DAY_S = 24 * 3600
CLIENTS = range(4)
# The first two share the queue. The third may be deleted.
WORKERS = ("w0", "w1", "w2")
QUEUE = "jobs"
# No behavior takes the inputs of these. Anyone's turn sends to the sink. A desk gets messages, and
# a tray tasks, from its own client alone, so their order is known.
SINK = "sink"
DESKS = tuple(f"desk{client}" for client in CLIENTS)
TRAYS = tuple(f"tray{client}" for client in CLIENTS)
AGENTS = (*WORKERS, SINK, *DESKS, *TRAYS)
LOGS = tuple(f"c{client}" for client in CLIENTS)
PROJECT = "wiki"
PAGES = tuple(f"c{client}.md" for client in CLIENTS)
# As a job's number of failures: more than it has attempts.
ALWAYS = 1000


@dataclass
class Alarm:
    job: dict
    day: int
    repeats: bool = False


@dataclass
class Agent:
    memory: dict = field(default_factory=dict)
    logs: dict = field(default_factory=dict)
    evolution: object = None
    role: str = ""
    topics: set = field(default_factory=set)
    timers: dict = field(default_factory=dict)
    inbox: list = field(default_factory=list)
    # (token, priority), oldest first.
    tasks: list = field(default_factory=list)
    done: Counter = field(default_factory=Counter)


@dataclass
class World:
    """Work is done as soon as it is given, since the result is the same in any order."""

    agents: dict = field(default_factory=lambda: {name: Agent() for name in AGENTS})
    shared_done: Counter = field(default_factory=Counter)
    # By (receiver, token).
    dead: Counter = field(default_factory=Counter)
    skills: dict = field(default_factory=dict)
    # Each page's contents, oldest first, with None for a deletion.
    pages: dict = field(default_factory=lambda: {path: ["new"] for path in PAGES})
    day: int = 0

    def deliver(self, to, job):
        """Returns whether a turn on it committed."""
        if to in WORKERS or to == QUEUE:
            return self._work(to, job)
        if to in self.agents:
            self.agents[to].inbox.append(job["token"])
        else:
            self.dead[to, job["token"]] += 1
        return False

    def publish(self, topic, job):
        for name, agent in self.agents.items():
            if topic in agent.topics:
                self.deliver(name, job)

    def _work(self, name, job):
        is_there, token = name == QUEUE or name in self.agents, job["token"]
        if is_there and job["wait"]:
            # A finished part stands, whatever becomes of the next.
            self.agents[name].done[f"before {token}"] += 1
            token += f" got {self._wait(*job['wait'])}"
        if job["failures"] == ALWAYS or not is_there:
            self.dead[name, job["token"]] += 1
            return False
        done = self.shared_done if name == QUEUE else self.agents[name].done
        done[token] += 1
        for verb, target, child in job["then"]:
            if verb == "send":
                self.deliver(target, child)
            elif verb == "publish":
                self.publish(target, child)
            elif verb == "assign":
                completed = self.deliver(target, child)
                done[f"result of {child['token']}" if completed else "task_failed"] += 1
            else:
                self.agents[name].timers[child["token"]] = Alarm(child, self.day + target)
        return True

    def _wait(self, kind, target, child):
        if kind in ("ask", "gather", "first"):
            return child["token"] if self.deliver(target, child) else "a failure"
        return {"sleep": None, "approval": True, "signal": child["token"]}[kind]

    def pass_days(self, days):
        """Each timer that falls due fires once, so more than one day passes only in downtime."""
        self.day += days
        for name, agent in self.agents.items():
            for timer, alarm in list(agent.timers.items()):
                if alarm.day <= self.day:
                    alarm.day = self.day + 1
                    if not alarm.repeats:
                        del agent.timers[timer]
                    self.deliver(name, alarm.job)

    def facts(self):
        facts = {
            "agents": sorted(self.agents),
            "shared done": self.shared_done,
            "dead letters": self.dead,
            "skills": self.skills,
        }
        for path, contents in self.pages.items():
            facts[path] = (contents[-1], len(contents))
        for name, agent in self.agents.items():
            total = {"total": agent.done.total()} if agent.done else {}
            facts |= _named(
                name,
                memory=_exactly(agent.memory | total),
                logs={log: repr(entries) for log, entries in agent.logs.items()},
                evolution=repr(agent.evolution),
                profile=(agent.role, agent.topics, len(agent.inbox), len(agent.tasks)),
                timers={n: (a.job["token"], a.day, a.repeats) for n, a in agent.timers.items()},
                inbox=sorted(agent.inbox) if name == SINK else agent.inbox,
                tasks=agent.tasks,
                done=agent.done,
            )
        return facts


async def read_facts(rt, born_at):
    """Like `World.facts`, for a runtime that was started at the Unix time `born_at`."""
    agents, wiki = await rt.agents(), rt.pages(PROJECT)
    facts = {
        "agents": sorted(agent.name for agent in agents),
        "shared done": Counter(),
        "dead letters": Counter((d.to, d.body["token"]) for d in await rt.dead_letters()),
        "skills": {s.name: s.description for s in await rt.skills() if s.name in LOGS},
    }
    for path in PAGES:
        content = None
        with suppress(perdure.NotFound):
            content = (await wiki.get(path)).content
        facts[path] = (content, len(await wiki.history(path)))
    for agent in agents:
        info, works = await agent.info(), agent.name in WORKERS
        done = await agent.log("done") if works else []
        if works:
            facts["shared done"].update(await agent.log("shared"))
        messages = await agent.messages()
        _check_order(agent.name, [(entry["lane"], entry["stamp"]) for entry in done])
        _check_order(agent.name, [((m.sender, m.topic), m.body["stamp"]) for m in messages])
        inbox = [message.body["token"] for message in messages]
        logs = {log: await agent.log(log) for log in (LOGS if works else ())}
        facts |= _named(
            agent.name,
            memory=_exactly(await agent.memory()),
            logs={log: repr(entries) for log, entries in logs.items() if entries},
            evolution=repr(await agent.evolution()),
            profile=(info.role, set(info.topics), info.messages_waiting, info.tasks_waiting),
            timers={
                t.name: (t.body["token"], ceil((t.due - born_at) / DAY_S), t.every is not None)
                for t in await agent.timers()
            },
            inbox=sorted(inbox) if agent.name == SINK else inbox,
            tasks=[(task.body["token"], task.priority) for task in await agent.tasks()],
            done=Counter(entry["token"] for entry in done),
        )
    return facts


def differences(expected, found):
    lines = []
    for name in sorted(expected.keys() | found.keys()):
        want, got = expected.get(name), found.get(name)
        if isinstance(want, dict) and isinstance(got, dict):
            lines += [f"{name}: {line}" for line in differences(_by_text(want), _by_text(got))]
        elif want != got:
            lines.append(f"{name} is {got!r:.300}, and should be {want!r:.300}")
    return lines


def _by_text(mapping):
    return {str(key): value for key, value in mapping.items()}


def _named(agent, **facts):
    return {f"{agent} {name}": fact for name, fact in facts.items()}


def _exactly(memory):
    """Equality would take 1 for True, and NaN for something else."""
    return {key: repr(value) for key, value in memory.items()}


def _check_order(agent, arrivals):
    """What one sender sends by one route arrives in the order of its stamps."""
    latest = {}
    for lane, stamp in arrivals:
        if lane is not None:
            assert stamp >= latest.get(lane, 0), f"{agent} got messages from {lane} out of order"
            latest[lane] = stamp
