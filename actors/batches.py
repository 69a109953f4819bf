"""Many keys of one agent's memory at a time, for programs that keep structures there.

Lists, expiring entries and chains are changed inside the actor, so writers that meet wait their
turn and never retry. An operation that names a `version` refuses state of a later one.
"""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from perdure.actors import memory
from perdure.actors.agent import Agent, ForAgent
from perdure.actors.lifecycle import Spawn
from perdure.actors.machine import read_record
from perdure.actors.operation import operation
from perdure.persist import keys
from perdure.persist.errors import Conflict, NotFound, StoreTooNew
from perdure.persist.records import NULL, Encoded, dump

T = TypeVar("T")

# More than one, so that a backlog of expired entries shrinks as new ones come.
SWEPT_PER_WRITE = 16


def _check_version(agent: Agent, version: int | None) -> None:
    if version is not None and agent.profile and agent.profile.state_version > version:
        raise StoreTooNew(
            f"the memory of {agent.name!r} is laid out as version {agent.profile.state_version}, "
            f"and this release only knows version {version}; upgrade perdure"
        )


async def _open(agent: Agent, kind: str | None, version: int | None) -> None:
    if kind is not None:
        await Spawn(agent.name, kind).apply(agent)
    agent.require()
    _check_version(agent, version)


async def _load(agent: Agent, key: str, as_type: type[T]) -> T | None:
    return await agent.rows.load(memory.memory_key(agent.prefix, key), as_type)


async def _value(agent: Agent, key: str) -> Encoded:
    return Encoded(await agent.rows.get(memory.memory_key(agent.prefix, key)) or NULL)


@operation("recall_many", "read-only")
class RecallMany(ForAgent[dict[str, Encoded]]):
    """Read those of some keys that are there, as of one moment. An unknown agent has none."""

    agent: str
    keys: Sequence[str]
    version: int | None = None

    async def apply(self, agent: Agent) -> dict[str, Encoded]:
        _check_version(agent, self.version)
        found = {
            key: await agent.rows.get(memory.memory_key(agent.prefix, key)) for key in self.keys
        }
        return {key: Encoded(text) for key, text in found.items() if text is not None}


async def scan(
    agent: Agent, prefix: str, after: str | None = None, limit: int | None = None
) -> dict[str, Encoded]:
    table = memory.memory_key(agent.prefix, "")
    start = None if after is None else memory.memory_key(agent.prefix, after)
    found = await agent.rows.scan(memory.memory_key(agent.prefix, prefix), after=start, limit=limit)
    return {keys.unescape(key[len(table) :]): Encoded(text) for key, text in found}


@operation("scan_memory", "read-only")
class ScanMemory(ForAgent[dict[str, Encoded]]):
    """Read the keys that begin with `prefix`, in order. An unknown agent has none."""

    agent: str
    prefix: str = ""
    after: str | None = None
    limit: int | None = None
    version: int | None = None

    async def apply(self, agent: Agent) -> dict[str, Encoded]:
        _check_version(agent, self.version)
        return await scan(agent, self.prefix, self.after, self.limit)


@operation("edit_memory", "member")
class EditMemory(ForAgent[None]):
    """Forget some keys and remember others, as one change. With a `kind`, spawn the agent too.

    It is a `Conflict`, and changes nothing, unless each key of `expect` has that value and each
    of `absent` is not there.
    """

    agent: str
    remember: dict[str, Encoded] = field(default_factory=dict)
    forget: Sequence[str] = ()
    forget_prefixes: Sequence[str] = ()
    expect: dict[str, Encoded] = field(default_factory=dict)
    absent: Sequence[str] = ()
    kind: str | None = None
    idempotency_key: str | None = None
    version: int | None = None

    async def apply(self, agent: Agent) -> None:
        for key, wanted in (*self.expect.items(), *dict.fromkeys(self.absent).items()):
            if await agent.rows.get(memory.memory_key(agent.prefix, key)) != wanted:
                raise Conflict(f"the key {key!r} of {agent.name!r} is not as it was expected")
        await _open(agent, self.kind, self.version)
        matched = [key for prefix in self.forget_prefixes for key in await scan(agent, prefix)]
        for key in (*self.forget, *matched):
            memory.write(agent, key, None)
        for key, value in self.remember.items():
            memory.write(agent, key, value)


# A list is `length`, and `items/<index>` for each of its items. The first ones may be forgotten.


def _item_key(index: int) -> str:
    return "items/" + keys.counter(index)


@operation("push_items", "member")
class PushItems(ForAgent[None]):
    """Add to the end of the list in an agent's memory. With a `kind`, spawn the agent too."""

    agent: str
    items: Sequence[Encoded]
    kind: str | None = None
    version: int | None = None
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> None:
        await _open(agent, self.kind, self.version)
        length = await _load(agent, "length", int) or 0
        for index, item in enumerate(self.items, length):
            memory.write(agent, _item_key(index), item)
        memory.write(agent, "length", dump(length + len(self.items)))


@operation("read_items", "read-only")
class ReadItems(ForAgent[dict[str, Encoded]]):
    """Read the list in an agent's memory, or its last items, in order and by key."""

    agent: str
    last: int | None = None
    version: int | None = None

    async def apply(self, agent: Agent) -> dict[str, Encoded]:
        _check_version(agent, self.version)
        skipped = 0 if self.last is None else (await _load(agent, "length", int) or 0) - self.last
        return await scan(agent, "items/", _item_key(skipped - 1) if skipped > 0 else None)


@operation("pop_item", "member")
class PopItem(ForAgent[dict[str, Encoded]]):
    """Take the last item off the list in an agent's memory. The result holds it, or is empty."""

    agent: str
    version: int | None = None
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> dict[str, Encoded]:
        _check_version(agent, self.version)
        last = (await _load(agent, "length", int) or 0) - 1
        if found := await RecallMany(agent.name, [_item_key(last)]).apply(agent):
            memory.write(agent, _item_key(last), None)
            memory.write(agent, "length", dump(last))
        return found


# An entry is `entries/<key>`, with `indexes/<key>` if it has an index and `expiry/<time>/<key>` if
# it expires. Nothing expires before `next-expiry`, which spares most writes a scan.


@dataclass(frozen=True)
class NewEntry:
    key: str
    value: Encoded
    # In seconds.
    ttl: float | None = None
    # What a search needs besides the value, such as vectors. Other reads leave it on the disk.
    index: Encoded = NULL


@dataclass(frozen=True)
class Entry:
    value: Encoded
    created_at: float
    updated_at: float
    ttl: float | None
    expires_at: float | None

    def lives_at(self, now: float) -> bool:
        return self.expires_at is None or now < self.expires_at


@dataclass(frozen=True)
class Found:
    key: str
    entry: Entry
    index: Encoded


def _expiry_key(key: str, at: float) -> str:
    return f"expiry/{keys.counter(int(at * 100))}/{key}"


async def _remove_entry(agent: Agent, key: str, *, keep_index: bool = False) -> Entry | None:
    if (old := await _load(agent, "entries/" + key, Entry)) is not None:
        memory.write(agent, "entries/" + key, None)
        if not keep_index:
            memory.write(agent, "indexes/" + key, None)
        if old.expires_at is not None:
            memory.write(agent, _expiry_key(key, old.expires_at), None)
    return old


async def _add_entry(agent: Agent, key: str, entry: Entry, now: float) -> None:
    if entry.ttl is not None:
        entry = replace(entry, expires_at=(at := now + entry.ttl))
        memory.write(agent, _expiry_key(key, at), dump(at))
        if (first := await _load(agent, "next-expiry", float)) is None or at < first:
            memory.write(agent, "next-expiry", dump(at))
    memory.write(agent, "entries/" + key, dump(entry))


async def _sweep(agent: Agent, now: float, count_max: int) -> int:
    if (first := await _load(agent, "next-expiry", float)) is None or now < first:
        return 0
    marks = await scan(agent, "expiry/", limit=count_max + 1)
    for count, (mark, at) in enumerate(marks.items()):
        if count == count_max or now < read_record(mark, at, float):
            memory.write(agent, "next-expiry", at)
            return count
        memory.write(agent, mark, None)
        await _remove_entry(agent, mark.split("/", 2)[2])
    memory.write(agent, "next-expiry", None)
    return len(marks)


@operation("edit_entries", "member")
class EditEntries(ForAgent[int]):
    """Change entries of an agent's memory that keep their times and can expire, as one change.

    It also removes expired ones, `sweep` and a few for each that it puts, and returns how many.
    """

    agent: str
    put: Sequence[NewEntry] = ()
    forget: Sequence[str] = ()
    refresh: Sequence[str] = ()
    sweep: int = SWEPT_PER_WRITE
    kind: str | None = None
    version: int | None = None
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> int:
        await _open(agent, self.kind, self.version)
        now = agent.node.now()
        swept = await _sweep(agent, now, self.sweep + SWEPT_PER_WRITE * len(self.put))
        for key in self.refresh:
            if (old := await _load(agent, "entries/" + key, Entry)) and old.lives_at(now):
                await _remove_entry(agent, key, keep_index=True)
                await _add_entry(agent, key, old, now)
        for key in self.forget:
            await _remove_entry(agent, key)
        for new in self.put:
            old = await _remove_entry(agent, new.key)
            created_at = old.created_at if old and old.lives_at(now) else now
            await _add_entry(agent, new.key, Entry(new.value, created_at, now, new.ttl, None), now)
            if new.index != NULL:
                memory.write(agent, "indexes/" + new.key, new.index)
        return swept


@operation("read_entries", "read-only")
class ReadEntries(ForAgent[list[Found]]):
    """Read the unexpired entries among `keys` or under `prefix`, the last updated first."""

    agent: str
    keys: Sequence[str] = ()
    prefix: str | None = None
    limit: int | None = None
    values: bool = True
    indexes: bool = False
    version: int | None = None

    async def apply(self, agent: Agent) -> list[Found]:
        wanted, indexes = ["entries/" + key for key in self.keys], {}
        texts = await RecallMany(agent.name, wanted, self.version).apply(agent)
        if self.prefix is not None:
            texts |= await scan(agent, "entries/" + self.prefix)
            indexes = await scan(agent, "indexes/" + self.prefix) if self.indexes else {}
        now, found = agent.node.now(), []
        for row, text in texts.items():
            if (entry := read_record(row, text, Entry)).lives_at(now):
                key = row.removeprefix("entries/")
                entry = entry if self.values else replace(entry, value=NULL)
                found.append(Found(key, entry, indexes.get("indexes/" + key, NULL)))
        return sorted(found, key=lambda each: -each.entry.updated_at)[: self.limit]


# A chain is nodes at `nodes/<id>`, each naming its parent, so chains can share their beginnings. A
# node lives while a child or a holder names it. `holds/<id>` counts those, if there are several.


@dataclass(frozen=True)
class Node:
    id: str
    parent: str | None
    value: Encoded


async def _count_holds(agent: Agent, changes: Counter[str], new: set[str]) -> None:
    # What a freed node lets go of comes last, so that no count touches zero on its way up.
    pending = deque(changes.items())
    while pending:
        name, change = pending.popleft()
        if (node := await _load(agent, "nodes/" + name, Node)) is None:
            if change > 0:
                raise Conflict(f"the node {name!r} of {agent.name!r} is gone")
            continue
        before = 0 if name in new else await _load(agent, "holds/" + name, int) or 1
        new.discard(name)
        if max(before, after := before + change) > 1:
            memory.write(agent, "holds/" + name, dump(after) if after > 1 else None)
        if not after:
            memory.write(agent, "nodes/" + name, None)
            if node.parent is not None:
                pending.append((node.parent, -1))


@operation("edit_chains", "member")
class EditChains(ForAgent[None]):
    """Like `edit_memory`, and add nodes, make the key `holder` hold `tips`, and free the rest.

    It is also a `Conflict` if a tip or a parent is not there. Parents come before their children.
    """

    agent: str
    holder: str
    tips: Sequence[str] = ()
    add: Sequence[Node] = ()
    remember: dict[str, Encoded] = field(default_factory=dict)
    forget: Sequence[str] = ()
    expect: dict[str, Encoded] = field(default_factory=dict)
    absent: Sequence[str] = ()
    kind: str | None = None
    version: int | None = None
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> None:
        edit = EditMemory(agent.name, self.remember, self.forget, (), self.expect, self.absent)
        await replace(edit, kind=self.kind, version=self.version).apply(agent)
        changes, new = Counter(self.tips), set()
        changes.subtract(await _load(agent, self.holder, list[str]) or ())
        memory.write(agent, self.holder, dump(self.tips) if self.tips else None)
        for node in self.add:
            if node.parent is not None and await _value(agent, "nodes/" + node.parent) == NULL:
                raise Conflict(f"the node {node.parent!r} of {agent.name!r} is gone")
            if await _value(agent, "nodes/" + node.id) == NULL:
                memory.write(agent, "nodes/" + node.id, dump(node))
                new.add(node.id)
                changes.update({node.id: 0} | ({} if node.parent is None else {node.parent: 1}))
        await _count_holds(agent, changes, new)


@operation("read_chain", "read-only")
class ReadChain(ForAgent[list[Node]]):
    """Read the chain in an agent's memory that ends at `tip`, or its last nodes, oldest first."""

    agent: str
    tip: str
    last: int | None = None
    version: int | None = None

    async def apply(self, agent: Agent) -> list[Node]:
        _check_version(agent, self.version)
        chain: dict[str, Node] = {}
        name: str | None = self.tip
        # Anyone can write to a memory, so a chain may have been made into a ring.
        while name is not None and name not in chain and len(chain) != self.last:
            if (node := await _load(agent, "nodes/" + name, Node)) is None:
                raise NotFound(f"{agent.name!r} has no node {name!r}")
            chain[name], name = node, node.parent
        return list(chain.values())[::-1]
