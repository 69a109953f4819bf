"""Going back: an agent itself, or a fork of it."""

from dataclasses import replace

from perdure.actors.agents import memory
from perdure.actors.agents.agent import Agent, ForAgent, profile_key
from perdure.actors.agents.state import TERMINATED
from perdure.actors.core.operation import Continue, Refuse, letter, operation
from perdure.actors.core.records import Profile
from perdure.actors.history import entries
from perdure.actors.history.reading import TABLES
from perdure.actors.history.views import MEMORY
from perdure.actors.queues.membership import Enroll
from perdure.persist import keys
from perdure.persist.errors import Conflict
from perdure.persist.values import records
from perdure.persist.values.records import Encoded

_MARK = "forked"


async def restorable_state(agent: Agent, seq: int) -> tuple[entries.Rows, int]:
    """A log whose trimmed entries were erased cannot be shorter than its start."""
    rows, version = await entries.state_after(agent, seq)
    for row in [row for row in rows if row.startswith("log-length/")]:
        start_row = row.replace("log-length/", "log-start/", 1)
        start = (
            rows[start_row] if start_row in rows else await agent.rows.get(agent.prefix + start_row)
        )
        if start is not None and int(start) > int(rows[row] or 0):
            rows[row] = Encoded(start)
    return rows, version


@operation("rewind", "admin", tool=True, command="agent rewind")
class Rewind(ForAgent[None]):
    """Set an agent's memory, logs, evolution data and state version back to after an entry.

    That is itself an entry, and so can be rewound. What was sent stays sent.
    """

    agent: str
    seq: int
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> None:
        rows, version = await restorable_state(agent, self.seq)
        for row, text in rows.items():
            if await agent.rows.get(agent.prefix + row) == text:
                continue
            table, _, rest = row.partition("/")
            name = keys.unescape(rest.partition("/")[0])
            if table + "/" == MEMORY:
                memory.write(agent, name, text)
                continue
            agent.write(agent.prefix + row, text)
            marks = (memory.log_mark(name), memory.ALL_LOGS) if rest else (memory.EVOLUTION,)
            agent.note_write(*marks)
        profile, entry = agent.require(), {"rewound_to": self.seq}
        if version != profile.state_version:
            agent.set_profile(replace(profile, state_version=version))
            entry["was_version"] = profile.state_version
            # A turn under way has begun with the newer state.
            agent.note_write(memory.STATE_VERSION)
        await agent.record_entry(entry)
        agent.rows.tell("rewind", agent=agent.name)


@operation("fork", "member", tool=True, command="agent fork")
class Fork(ForAgent[None]):
    """Make a new agent with another's state, as it was after the entry `at` or as it is now.

    It gets no inputs, timers or subscriptions.
    """

    agent: str
    name: str
    at: int | None = None
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> Continue:
        profile, token = agent.require(), agent.node.new_token()
        if await agent.rows.peek(profile_key(self.name), Profile[Encoded]):
            raise _taken(self.name)
        version = (
            profile.state_version
            if self.at is None
            else (await restorable_state(agent, self.at))[1]
        )
        new = replace(
            profile,
            name=self.name,
            label=self.name,
            status=TERMINATED,
            state_version=version,
            queues=(),
            topics=(),
            created_at=agent.node.now(),
        )
        agent.rows.send(Copy(self.name, token, profile=new))
        return Continue(CopyFrom(agent.name, self.name, token, self.at))


def _taken(name: str) -> Conflict:
    return Conflict(f"there is already an agent named {name!r}")


@letter("copy_from")
class CopyFrom(ForAgent[None]):
    """The agent takes nothing else meanwhile, so the copy is of one moment."""

    agent: str
    name: str
    token: str
    at: int | None
    after: str | None = None
    is_sent: bool = False

    async def apply(self, agent: Agent) -> Continue | Refuse | None:
        if self.is_sent:
            mark = await agent.rows.peek(Agent.prefix_of(self.name) + _MARK, str)
            return None if mark == self.token else Refuse(_taken(self.name))
        skip = len(agent.prefix)
        found, last = await agent.rows.page(*(agent.prefix + t for t in TABLES), after=self.after)
        rows: entries.Rows = {key[skip:]: Encoded(text) for key, text in found}
        if self.at is not None:
            for row, text in (await restorable_state(agent, self.at))[0].items():
                if (self.after or "") < (key := agent.prefix + row) <= (last or key):
                    rows[row] = text
        kept = {row: text for row, text in rows.items() if text is not None}
        agent.rows.send(Copy(self.name, self.token, kept, is_last=last is None))
        return Continue(replace(self, after=last, is_sent=last is None))


@letter("copy")
class Copy(ForAgent[None]):
    """A fork is terminated until its last rows have come."""

    bulky = True

    agent: str
    token: str
    rows: dict[str, Encoded] | None = None
    profile: Profile[Encoded] | None = None
    is_last: bool = False

    async def apply(self, agent: Agent) -> None:
        mark = records.dump(self.token)
        if self.profile is not None and agent.profile is None:
            agent.set_profile(self.profile)
            agent.rows.put(agent.prefix + _MARK, mark)
        if await agent.rows.get(agent.prefix + _MARK) != mark:
            return
        for row, text in (self.rows or {}).items():
            agent.write(agent.prefix + row, text)
        if self.is_last:
            agent.set_profile(replace(agent.require(), status="idle"))
            agent.rows.send(Enroll(agent.name, agent.name, agent.require().kind))
