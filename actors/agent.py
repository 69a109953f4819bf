"""The agent actor's state. Its operations are in `memory`, `inbox` and `lifecycle`."""

from dataclasses import dataclass, field
from typing import TypeVar

from perdure.actors.machine import Machine
from perdure.actors.operation import Address, Operation
from perdure.actors.records import Counters, Message, Profile
from perdure.persist import keys
from perdure.persist.errors import NotFound
from perdure.persist.records import Encoded

R = TypeVar("R")

# These two rows stand apart from an agent's others, so that all agents can be listed quickly.
PROFILES = "agents/"
STATES = "agent-states/"

DEFAULT_KIND = "ai"
# The kind of an agent that exists only because something was addressed to it.
MAILBOX_KIND = "mailbox"


def profile_key(name: str) -> str:
    return PROFILES + keys.escape(name)


def state_key(name: str) -> str:
    return STATES + keys.escape(name)


def inbox_key(prefix: str, number: int) -> str:
    return f"{prefix}inbox/{keys.counter(number)}"


def no_such_agent(name: str) -> NotFound:
    return NotFound(f"there is no agent named {name!r}")


@dataclass(kw_only=True)
class AgentState:
    """The part of an agent that changes with each input. Its inbox runs from head to tail."""

    inbox_head: int = 0
    inbox_tail: int = 0
    evicted: int = 0
    dropped: int = 0
    last_active: float = 0
    counters: Counters = field(default_factory=Counters)

    @property
    def inbox_size(self) -> int:
        return self.inbox_tail - self.inbox_head


class Agent(Machine):
    table = "agent"

    async def load(self) -> None:
        self.profile = await self.rows.load(profile_key(self.name), Profile[Encoded])
        state = await self.rows.load(state_key(self.name), AgentState) if self.profile else None
        self.state = state or AgentState()
        self._changed = False

    def require(self) -> Profile[Encoded]:
        if self.profile is None:
            raise no_such_agent(self.name)
        return self.profile

    def set_profile(self, profile: Profile[Encoded]) -> None:
        self.profile = profile
        self.rows.save(profile_key(self.name), profile)

    def edit(self) -> AgentState:
        """The state, which will be saved with this change."""
        self._changed = True
        return self.state

    @property
    def unsettled(self) -> bool:
        return self._changed

    def settle(self) -> None:
        if self._changed:
            self._changed = False
            self.rows.save(state_key(self.name), self.state)

    def push_message(self, message: Message[Encoded]) -> None:
        state = self.edit()
        self.rows.save(inbox_key(self.prefix, state.inbox_tail), message)
        state.inbox_tail += 1
        state.counters.messages_received += 1

    async def pop_message(self) -> Message[Encoded]:
        key = inbox_key(self.prefix, self.state.inbox_head)
        message = await self.rows.require(key, Message[Encoded])
        self.discard_message()
        return message

    def discard_message(self) -> None:
        self.rows.delete(inbox_key(self.prefix, self.state.inbox_head))
        self.edit().inbox_head += 1
        self.node.announce_room()


class ForAgent(Operation[R]):
    agent: str

    def owner(self) -> Address:
        return Agent, self.agent
