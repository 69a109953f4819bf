"""The part of an agent that changes with each input, as it is stored."""

from dataclasses import dataclass, field

from perdure.actors.core.records import Counters, Message, Profile, Source, Task
from perdure.actors.history.recording import Extent
from perdure.actors.scheduling import hints
from perdure.actors.scheduling.hints import AgentHint
from perdure.persist.values.records import Encoded, sparse

Input = Message[Encoded] | Task[Encoded]

TERMINATED = "terminated"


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


@sparse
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
    # Once it has a stream: whether that has events which no commit covers yet.
    streaming: bool | None = None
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
    # From its first turn on.
    history: Extent | None = None
    # Whether a search has ever stored any, which writes must then delete.
    has_vectors: bool = False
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
    held, waits, due = state.held, state.waits, state.next_timer
    if held is not None:
        return (
            AgentHint(profile.kind, held.retry_at, True)
            if held.retry_at
            else hints.ready(profile.kind)
        )
    if state.inbox_head < state.inbox_tail and not (waits and waits.holding):
        return hints.ready(profile.kind)
    if waits is not None and (waits.holding or due is None or (waits.next_due or due) < due):
        due = waits.next_due
    return None if due is None else AgentHint(profile.kind, due, False)
