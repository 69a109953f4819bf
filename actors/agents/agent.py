"""The agent actor's state. Its operations are in `memory`, `inbox`, `turns` and their like."""

from typing import Any, TypeVar

from perdure.actors.agents.inbox_index import InboxIndex
from perdure.actors.agents.state import TERMINATED, AgentState, Held, Input, hint_of
from perdure.actors.agents.timer_index import TimerIndex
from perdure.actors.core.machine import ROOM, Machine
from perdure.actors.core.mail import Call
from perdure.actors.core.operation import Address, Operation, letter_named
from perdure.actors.core.records import Message, Profile, Source, Task
from perdure.actors.core.steps import Step, drop_steps, step_key
from perdure.actors.history import recording
from perdure.actors.history.attempts import describe_attempt
from perdure.actors.history.recording import Extent
from perdure.actors.indexes.kept import vectors_key
from perdure.actors.scheduling import hints
from perdure.actors.scheduling.context import SchedulingContext
from perdure.actors.scheduling.hints import AgentHint
from perdure.actors.scheduling.leases import Lease
from perdure.actors.streams import RetractEvents
from perdure.actors.waits.due_index import DueIndex
from perdure.persist import keys
from perdure.persist.errors import LeaseLost, NotFound
from perdure.persist.values.records import NULL, Encoded

R = TypeVar("R")

# These two rows stand apart from an agent's others, so that all agents can be listed quickly.
PROFILES = "agents/"
STATES = "agent-states/"

DEFAULT_KIND = "ai"
# The kind of an agent that exists only because something was addressed to it.
MAILBOX_KIND = "mailbox"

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


class Agent(Machine):
    table = "agent"
    node: SchedulingContext
    inbox_index: InboxIndex | None = None
    # The turn that has just begun a wait, while its worker's claim to go on is still in the mail.
    rejoining: str | None = None
    # Whether a search for a deadlock is in the mail, which will see all that comes before it.
    is_suspected = False

    async def load(self) -> None:
        self.profile = await self.rows.load(profile_key(self.name), Profile[Encoded])
        state = await self.rows.load(state_key(self.name), AgentState) if self.profile else None
        self.state = state or AgentState()
        # The keys that its last turn read, which the next is likely to.
        self.hot_keys: tuple[str, ...] = ()
        self.timers: TimerIndex | None = None
        self.dues: DueIndex | None = None
        # The rows of its memory, logs and evolution data that this change has written.
        self._touched: dict[str, None] = {}
        self._unindexed: list[tuple[str, ...]] = []
        self._input: Input | None = None
        # A message that came to an empty inbox is soon wanted again.
        self._first: Message[Encoded] | None = None
        self._state_key, self._leases = state_key(self.name), self.node.leases.by_agent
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
                await self.record_attempt(held, {"outcome": "failed", "error": CRASHED})
            self.retract(held)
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
        self._first, self.dues, self._must_report, self._unindexed = None, None, True, []
        self.inbox_index = None
        self.node.indexes.drop(self.name)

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

    def take_sequel(self, is_next: bool) -> Call | None:
        """A free worker's claim for its first message, if it has nothing older to go on with."""
        self.may_have_sequel, state, profile = False, self.state, self.profile
        if not is_next or profile is None or profile.status == TERMINATED:
            return None
        if state.held or state.waits or state.inbox_head == state.inbox_tail:
            return None
        return self.node.scheduler.hand_to_idle_worker(self.name, profile.kind, profile.queues)

    def settle(self) -> None:
        if not (self._changed or self._must_report):
            return
        profile, node = self.profile, self.node
        self.end_change()
        if self._changed and profile is not None:
            self.rows.save(self._state_key, self.state)
        self._changed = self._must_report = False
        if (hint := hint_of(profile, self.state)) != self._hint:
            self._store_hint(hint)
        if profile is None or self.name in self._leases:
            return
        if profile.status == TERMINATED:
            node.scheduler.withdraw(self.name, profile.kind, exists=True)
        else:
            queues = () if self.state.waits and self.state.holding else (self.name, *profile.queues)
            node.scheduler.report(self.name, profile.kind, hint, queues, node.now())

    def end_change(self) -> None:
        scheduler = self.node.scheduler
        if scheduler.ending.pop(self.name, None) and scheduler.idle_watchers:
            scheduler.notify_idle()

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

    def write(self, key: str, text: bytes | None, *, may_have_vectors: bool = True) -> None:
        """For a row that its history and its search follow."""
        self.rows.writes[key] = text
        if self.name in self.node.indexes.changes:
            self.node.indexes.changes[self.name].add(key)
        if self.state.has_vectors and may_have_vectors:
            self.rows.writes[vectors_key(self.prefix, key)] = None
        if self.state.history is not None or self.state.held is not None:
            self._touched[key], self.has_unrecorded = None, True

    async def record_change(self) -> None:
        await self.record_entry({}, begins=False)

    async def record_entry(self, entry: dict[str, Any], *, begins: bool = True) -> None:
        touched, self._touched, self.has_unrecorded = self._touched, {}, False
        state, profile, is_on = self.state, self.profile, self.node.limits.history > 0
        if profile is None or (state.history is None and not (begins and is_on)):
            return
        extent = self.edit().history = state.history or Extent()
        if not is_on:
            recording.cut(self, extent)
            return
        entry["at"], entry["version"] = self.node.now(), profile.state_version
        if touched:
            await recording.add_changes(self, extent, touched, entry)
        await recording.append(self, extent, entry, profile.kind, self._unindexed)

    async def record_attempt(
        self, held: Held, entry: dict[str, Any], *, last: bool = False
    ) -> None:
        """The `last` entry of an input is the one that keeps a large body."""
        if self.state.history is None and not self.node.limits.history:
            self._touched, self.has_unrecorded = {}, False
            return
        describe_attempt(entry, held, await self.read_input(held), self.lease, self.node, last=last)
        await self.record_entry(entry)

    async def expire_series(self, series: str) -> bool | None:
        if series != recording.SERIES:
            return None
        return self.state.history is not None and await recording.prune(
            self, self.edit().history or Extent()
        )

    def stream_of(self, held: Held) -> tuple[str, str]:
        """The receiver and the id of its input."""
        return held.name.partition("@")[2] if held.source == "task" else self.name, held.name

    def retract(self, held: Held) -> None:
        """Of the events of an attempt that has ended with no commit."""
        if held.streaming:
            held.streaming, self._changed = False, True
            self.rows.send(RetractEvents(*self.stream_of(held)))

    def push_message(self, message: Message[Encoded]) -> None:
        state = self.edit()
        self.rows.save(inbox_key(self.prefix, state.inbox_tail), message)
        if (
            state.inbox_head == state.inbox_tail
            and len(message.body) + len(message.metadata) <= KEPT_BYTES_MAX
        ):
            self._first = message
        state.inbox_tail += 1
        self.may_have_sequel = True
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
        self._first = self.inbox_index = None

    def hold(self, source: Source, name: str, item: Input, row: str | None = None) -> Held:
        """Make `item` the input. `row` is where it is already stored, if it is."""
        if row is None:
            self.rows.save(row := self.prefix + "input", item)
        node = self.node
        held = Held(
            source=source, name=name, row=row, seed=item.seed or node.new_token(), began=node.now()
        )
        if item.seed is not None:
            held.stepped = True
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
        if (held := self.state.held) and (held.places or held.streaming):
            self.vacate(held)
            self.retract(held)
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
        if held.stepped:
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
        return self._leases.get(self.name)

    def require_lease(self, token: str) -> tuple[Lease, Held]:
        lease, held = self.node.leases.by_token.get(token), self.state.held
        if (
            lease is None
            or lease.agent != self.name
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
        self._must_report = self.may_have_sequel = True
        if lease := self.lease:
            self.node.scheduler.end(lease)
            self.node.scheduler.ending[self.name] = lease.kind
            if lease.started:
                self.rows.wake(TURN)

    def note_read(self, token: str | None, what: str, key: str | None = None) -> None:
        """A turn's commit is refused if what it has read changes afterwards."""
        if token is not None:
            lease, _ = self.require_lease(token)
            if what not in lease.read and key not in lease.prefetched:
                lease.changed.discard(what)
            lease.read.add(what)

    def note_write(self, *what: str) -> None:
        if (lease := self.lease) and lease.started:
            lease.changed.update(what)


class ForAgent(Operation[R]):
    agent: str

    def owner(self) -> Address:
        return Agent, self.agent
