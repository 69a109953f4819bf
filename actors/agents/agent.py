"""The agent actor's state. Its operations are in `memory`, `inbox`, `turns` and their like."""

from dataclasses import dataclass, field
from typing import TypeVar

from perdure.actors.agents.timer_index import TimerIndex
from perdure.actors.core.machine import ROOM, Machine
from perdure.actors.core.operation import Address, Operation, letter_named
from perdure.actors.core.records import Counters, Message, Profile, Source, Task
from perdure.actors.core.steps import Step, drop_steps, step_key
from perdure.actors.scheduling import hints
from perdure.actors.scheduling.context import SchedulingContext
from perdure.actors.scheduling.hints import AgentHint
from perdure.actors.scheduling.leases import Lease
from perdure.actors.waits.due_index import DueIndex
from perdure.persist import keys
from perdure.persist.errors import LeaseLost, NotFound
from perdure.persist.values.records import NULL, Encoded

R = TypeVar("R")

Input = Message[Encoded] | Task[Encoded]

# These two rows stand apart from an agent's others, so that all agents can be listed quickly.
PROFILES = "agents/"
STATES = "agent-states/"

DEFAULT_KIND = "ai"
# The kind of an agent that exists only because something was addressed to it.
MAILBOX_KIND = "mailbox"
TERMINATED = "terminated"

# The topic of the workers who wait for this agent's next turn.
TURN = ("turn",)
# With an input's id, the topic of the worker that keeps its parked turn in memory.
REJOIN = "rejoin"

CRASHED = "the process died during the turn"

# An input up to this size may stay in memory while it waits.
KEPT_BYTES_MAX = 4096


def profile_key(name: str) -> str:
    return PROFILES + keys.escape(name)


def state_key(name: str) -> str:
    return STATES + keys.escape(name)


def inbox_key(prefix: str, number: int) -> str:
    return f"{prefix}inbox/{keys.counter(number)}"


def awaited_key(prefix: str, message_id: str) -> str:
    return f"{prefix}awaited/{keys.escape(message_id)}"


def no_such_agent(name: str) -> NotFound:
    return NotFound(f"there is no agent named {name!r}")


@dataclass(kw_only=True)
class Course:
    """How far a turn that waits has come."""

    # How many parts are finished.
    part: int = 0
    has_children: bool = False
    # The keys that it may not write without reading them again.
    stale: tuple[str, ...] = ()
    # First nothing of it may commit. Then, if it was at a wait, it runs on to clean up.
    is_doomed: bool = False
    is_cancelled: bool = False


@dataclass(kw_only=True)
class Waits:
    """Of an agent that has parked turns. Each is known by its input's id."""

    parked: int = 0
    next_turn: str | None = None
    next_due: float | None = None
    # The turn for which it takes nothing else.
    holding: str | None = None


@dataclass(kw_only=True)
class Held:
    """The input that an agent is working on. It stays until a turn commits or it is given up."""

    source: Source
    # A message's id, a task's ref or a timer's name.
    name: str
    row: str
    # The ids of what the turn sends derive from this, and so are the same on every attempt.
    seed: str
    # The process that leased it, while one has.
    holder: str | None = None
    failures: int = 0
    crashes: int = 0
    conflicts: int = 0
    error: str | None = None
    retry_at: float = 0
    # Whether it may have saved steps.
    stepped: bool = False
    # The names of those that format 2 has saved, among the agent's own rows.
    once: tuple[str, ...] = ()
    # Whether its latest attempt ran with no other turn beside it.
    isolated: bool = False
    # Of a timer that was replaced or cancelled during its own turn, and of a migration's stand-in.
    superseded: bool = False
    # When its present part was first taken up.
    began: float = 0
    course: Course | None = None
    # The shared limits in which its attempt has a place or waits for one, by token.
    places: dict[str, str] | None = None

    @property
    def part(self) -> int:
        return 0 if self.course is None else self.course.part


@dataclass(kw_only=True)
class AgentState:
    """The part of an agent that changes with each input. Its inbox runs from head to tail."""

    inbox_head: int = 0
    inbox_tail: int = 0
    evicted: int = 0
    dropped: int = 0
    # Attempts that have failed since the last commit, whatever their inputs.
    failing: int = 0
    last_active: float = 0
    next_timer: float | None = None
    held: Held | None = None
    waits: Waits | None = None
    counters: Counters = field(default_factory=Counters)

    @property
    def inbox_size(self) -> int:
        return self.inbox_tail - self.inbox_head

    def holds_waiting(self, source: Source, processes: set[str]) -> bool:
        """Whether it holds an input of that source on which nobody is working."""
        held = self.held
        is_new = held is not None and held.source == source and held.course is None
        return is_new and held is not None and held.holder not in processes

    @property
    def holding(self) -> str | None:
        return None if self.waits is None else self.waits.holding


def hint_of(profile: Profile[Encoded] | None, state: AgentState) -> AgentHint | None:
    if profile is None or profile.status == TERMINATED:
        return None
    if state.held is not None and state.held.retry_at:
        return AgentHint(profile.kind, state.held.retry_at, True)
    waits, due = state.waits, state.next_timer
    if state.held is not None or (state.inbox_head < state.inbox_tail and not state.holding):
        return hints.ready(profile.kind)
    if waits is not None and (waits.holding or due is None or (waits.next_due or due) < due):
        due = waits.next_due
    return None if due is None else AgentHint(profile.kind, due, False)


class Agent(Machine):
    table = "agent"
    node: SchedulingContext

    async def load(self) -> None:
        self.profile = await self.rows.load(profile_key(self.name), Profile[Encoded])
        state = await self.rows.load(state_key(self.name), AgentState) if self.profile else None
        self.state = state or AgentState()
        # The keys that its last turn read, which the next is likely to.
        self.hot_keys: tuple[str, ...] = ()
        self.timers: TimerIndex | None = None
        self.dues: DueIndex | None = None
        self._input: Input | None = None
        # A message that came to an empty inbox is soon wanted again.
        self._first: Message[Encoded] | None = None
        self._state_key = state_key(self.name)
        self._hint, self._hint_key = (
            hint_of(self.profile, self.state),
            hints.key(hints.AGENTS, self.name),
        )
        self._changed = self._must_report = False
        if (held := self.state.held) and held.holder and not self.node.leases.is_working(self.name):
            # A living process loses a lease only to a failure of the store, not of the input.
            if held.holder not in self.node.processes:
                held.failures, held.crashes = held.failures + 1, held.crashes + 1
                held.error = CRASHED
            held.holder = None
            self.vacate(held)
            if held.superseded and held.source == "message":
                self.let_go(held)
        if held and held.once:
            await self._move_steps(held)

    async def _move_steps(self, held: Held) -> None:
        for number, name in enumerate(held.once):
            result = await self.rows.require(key := self.once_key(name), Encoded)
            self.rows.save(step_key(held.seed, name), Step(number, result))
            self.rows.delete(key)
        held.once, held.stepped, self._changed = (), True, True

    def require(self) -> Profile[Encoded]:
        if self.profile is None:
            raise no_such_agent(self.name)
        return self.profile

    def set_profile(self, profile: Profile[Encoded]) -> None:
        self.profile, self._must_report = profile, True
        self.rows.save(profile_key(self.name), profile)
        self.rows.tell("agent", agent=self.name, status=profile.status)

    def start_over(self) -> None:
        """Forget all, once its rows are deleted."""
        self.profile, self.state, self.timers, self._input = None, AgentState(), None, None
        self._first, self.dues, self._must_report = None, None, True

    @property
    def queues(self) -> tuple[str, ...]:
        return (self.name, *self.require().queues)

    def edit(self) -> AgentState:
        """The state, which will be saved with this change."""
        self._changed = True
        return self.state

    @property
    def unsettled(self) -> bool:
        return self._changed

    def settle(self) -> None:
        if not (self._changed or self._must_report):
            return
        profile, node = self.profile, self.node
        if self._changed and profile is not None:
            self.rows.save(self._state_key, self.state)
        self._changed = self._must_report = False
        if (hint := hint_of(profile, self.state)) != self._hint:
            self._store_hint(hint)
        if profile is None or self.name in node.leases.by_agent:
            return
        if profile.status == TERMINATED:
            node.scheduler.withdraw(self.name, profile.kind, exists=True)
        else:
            queues = () if self.state.holding else (self.name, *profile.queues)
            node.scheduler.report(self.name, profile.kind, hint, queues, node.now())

    def _store_hint(self, hint: AgentHint | None) -> None:
        former, self._hint, writes = self._hint, hint, self.rows.writes
        if former is not None:
            # Format 2 has every hint under this key.
            writes[self._hint_key] = None
            if former.due:
                writes[hints.key_of_agent(self.name, former)] = None
        if hint is not None:
            writes[hints.key_of_agent(self.name, hint) if hint.due else self._hint_key] = (
                hints.text(hint)
            )

    def push_message(self, message: Message[Encoded]) -> None:
        state = self.edit()
        self.rows.save(inbox_key(self.prefix, state.inbox_tail), message)
        if not state.inbox_size and len(message.body) + len(message.metadata) <= KEPT_BYTES_MAX:
            self._first = message
        state.inbox_tail += 1
        state.counters.messages_received += 1
        if message.awaited:
            self.rows.put(awaited_key(self.prefix, message.id), NULL)
        self.rows.tell("message", agent=self.name, id=message.id, sender=message.sender)

    async def first_message(self) -> Message[Encoded]:
        if self._first is not None:
            return self._first
        key = inbox_key(self.prefix, self.state.inbox_head)
        return await self.rows.require(key, Message[Encoded])

    def pass_first_message(self) -> str:
        """Take the first message out of the inbox, and return the key of its row."""
        state = self.edit()
        state.inbox_head += 1
        self._first = None
        self.rows.wake(ROOM)
        return inbox_key(self.prefix, state.inbox_head - 1)

    def shorten_inbox(self, count: int) -> None:
        self.edit().inbox_tail -= count
        self._first = None

    def hold(self, source: Source, name: str, item: Input, row: str | None = None) -> Held:
        """Make `item` the input. `row` is where it is already stored, if it is."""
        if row is None:
            self.rows.save(row := self.prefix + "input", item)
        seed = item.seed or self.node.new_token()
        held = Held(
            source=source,
            name=name,
            row=row,
            seed=seed,
            stepped=item.seed is not None,
            began=self.node.now(),
        )
        self._input, self.edit().held = item, held
        return held

    def take_up(self, held: Held) -> None:
        """Make a parked turn's input the input again."""
        self._input, self.edit().held = None, held

    def vacate(self, held: Held) -> None:
        if held.places:
            self.rows.letters += [
                letter_named("vacate", n, token) for token, n in held.places.items()
            ]
            self._changed = True
        held.places = None

    def set_aside(self) -> None:
        """Keep the input's row, and take others. Any lease ends."""
        if self.state.held is not None and self.state.held.places is not None:
            self.vacate(self.state.held)
        self._input = self.edit().held = None
        self.end_lease()

    def amend(self, key: str, message: Message[Encoded]) -> None:
        """Rewrite the row of a message that it has."""
        self.rows.save(key, message)
        self._input = self._first = None

    async def read_input(self, held: Held) -> Input:
        if self._input is None and held.source == "task":
            self._input = await self.rows.require(held.row, Task[Encoded])
        elif self._input is None:
            self._input = await self.rows.require(held.row, Message[Encoded])
        return self._input

    def once_key(self, name: str) -> str:
        return f"{self.prefix}once/{keys.escape(name)}"

    def let_go(self, held: Held) -> None:
        """Be done with the input for good. Any lease on it ends."""
        self.drop_steps(held)
        self.pass_on(held)

    def pass_on(self, held: Held) -> None:
        """Be done with an input that goes elsewhere, with its steps."""
        self.rows.delete(held.row)
        self.set_aside()

    def drop_steps(self, held: Held) -> None:
        if not held.stepped:
            return
        if (lease := self.lease) and lease.steps is not None and not held.part:
            self.rows.writes.update(dict.fromkeys(lease.steps))
        else:
            drop_steps(self.rows, held.seed)

    @property
    def lease(self) -> Lease | None:
        return self.node.leases.by_agent.get(self.name)

    def require_lease(self, token: str) -> tuple[Lease, Held]:
        lease, held = self.lease, self.state.held
        if (
            lease is None
            or lease.token != token
            or held is None
            or not lease.started
            or (held.course is not None and held.course.is_doomed)
        ):
            raise LeaseLost(
                f"this turn of {self.name!r} no longer has its lease: it ran out, the runtime "
                "restarted, the task was cancelled, or the agent was terminated or deleted"
            )
        self.node.leases.renew(lease)
        return lease, held

    def end_lease(self) -> None:
        self._must_report = True
        if lease := self.lease:
            self.node.scheduler.end(lease)
            if lease.started:
                self.rows.wake(TURN)

    def note_read(self, token: str | None, what: str) -> None:
        """A turn's commit is refused if what it has read changes afterwards."""
        if token is not None:
            lease, _ = self.require_lease(token)
            if what not in lease.read and what not in lease.prefetched:
                lease.changed.discard(what)
            lease.read.add(what)

    def note_write(self, *what: str) -> None:
        if (lease := self.lease) and lease.started:
            lease.changed.update(what)


class ForAgent(Operation[R]):
    agent: str

    def owner(self) -> Address:
        return Agent, self.agent
