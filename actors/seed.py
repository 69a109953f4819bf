"""The rows of a new store that starts with agents and their work, for importers."""

from collections import defaultdict
from typing import get_args

from perdure.actors.agents import agent
from perdure.actors.agents.agent import Agent
from perdure.actors.agents.logs import entry_key, length_key
from perdure.actors.agents.memory import evolution_key, memory_key
from perdure.actors.agents.state import AgentState, hint_of
from perdure.actors.core.records import Counters, Message, Profile, Skill, Task, TaskPriority
from perdure.actors.queues import task_queue
from perdure.actors.queues.task_queue import QueueState
from perdure.actors.registry.served_agent import SERVED_KEY
from perdure.actors.registry.skills import skill_key
from perdure.actors.scheduling import hints
from perdure.persist.values.records import NULL, Encoded, dump


class Seed:
    """A name that was given work but no profile becomes an agent with no behavior."""

    def __init__(self, now: float) -> None:
        self._now = now
        self._rows: dict[str, bytes] = {}
        self._agents: defaultdict[str, AgentState] = defaultdict(AgentState)
        self._queues: defaultdict[str, QueueState] = defaultdict(QueueState)
        self._priorities: defaultdict[str, set[TaskPriority]] = defaultdict(set)
        self._profiles: dict[str, Profile[Encoded]] = {}
        self._mentioned: set[str] = set()

    def agent(self, profile: Profile[Encoded], counters: Counters, last_active: float) -> None:
        self._profiles[profile.name] = profile
        self._agents[profile.name].counters = counters
        self._agents[profile.name].last_active = last_active

    def memory(self, name: str, key: str, value: Encoded) -> None:
        self._rows[memory_key(Agent.prefix_of(name), key)] = value

    def evolution(self, name: str, data: Encoded) -> None:
        self._mentioned.add(name)
        self._rows[evolution_key(Agent.prefix_of(name))] = data

    def message(self, to: str, message: Message[Encoded]) -> None:
        state = self._agents[to]
        self._rows[agent.inbox_key(Agent.prefix_of(to), state.inbox_tail)] = dump(message)
        state.inbox_tail += 1

    def task(self, task: Task[Encoded]) -> None:
        state = self._queues[task.queue]
        self._rows.update(task_queue.rows_of_new_task(task, state.next_number)[1])
        state.next_number += 1
        state.waiting += 1
        self._priorities[task.queue].add(task.priority)

    def log(self, name: str, log: str, entries: list[Encoded]) -> None:
        self._mentioned.add(name)
        prefix = Agent.prefix_of(name)
        self._rows.update({entry_key(prefix, log, n): entry for n, entry in enumerate(entries)})
        self._rows[length_key(prefix, log)] = dump(len(entries))

    def skill(self, skill: Skill) -> None:
        self._rows[skill_key(skill.name)] = dump(skill)

    def served(self, name: str) -> None:
        self._mentioned.add(name)
        self._rows[SERVED_KEY] = dump(name)

    def rows(self) -> dict[str, bytes]:
        for name in self._mentioned | self._agents.keys() | self._queues.keys():
            mailbox = Profile(
                name=name, kind=agent.MAILBOX_KIND, label=name, created_at=self._now, metadata=NULL
            )
            self._rows[agent.profile_key(name)] = dump(self._profiles.setdefault(name, mailbox))
        for name, state in self._agents.items():
            self._rows[agent.state_key(name)] = dump(state)
            if hint := hint_of(self._profiles[name], state):
                self._rows[hints.key(hints.AGENTS, name)] = hints.text(hint)
        for name, queue in self._queues.items():
            self._rows[task_queue.state_key(name)] = dump(queue)
            first = max(self._priorities[name], key=get_args(TaskPriority).index)
            waiting = hints.QueueHint(self._profiles[name].kind, False, first)
            self._rows[hints.key(hints.QUEUES, name)] = hints.text(waiting)
        return self._rows
