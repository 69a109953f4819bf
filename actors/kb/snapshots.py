"""A knowledge base as Prolog source: now, in named snapshots, and change by change.

None of this needs Prolog, so the clauses can be got out where it is not installed.
"""

import orjson

from perdure.actors.core.machine import read_record
from perdure.actors.core.operation import operation, step
from perdure.actors.kb import history
from perdure.actors.kb.base import ForKb, KnowledgeBase, Stored
from perdure.actors.kb.records import Snapshot
from perdure.persist import keys
from perdure.persist.errors import Invalid, NotFound


def _key(kb: KnowledgeBase, name: str) -> str:
    return f"{kb.prefix}snapshot/{keys.escape(name)}"


def _content_prefix(kb: KnowledgeBase, name: str) -> str:
    return f"{kb.prefix}saved/{keys.escape(name)}/"


async def _current(kb: KnowledgeBase) -> list[Stored]:
    return [orjson.loads(text) async for page in kb.pages() for _, text in page]


async def _saved(kb: KnowledgeBase, name: str) -> list[Stored]:
    if await kb.rows.get(_key(kb, name)) is None:
        raise NotFound(f"the knowledge base {kb.name!r} has no snapshot named {name!r}")
    parts = await kb.rows.scan(_content_prefix(kb, name))
    return [stored for _, text in parts for stored in orjson.loads(text)]


async def _delete(kb: KnowledgeBase, name: str) -> None:
    for key in (_key(kb, name), *dict(await kb.rows.scan(_content_prefix(kb, name)))):
        kb.rows.delete(key)


def _text(stored: Stored, with_file: bool) -> str:
    if isinstance(stored, str):
        return stored
    return stored[0] + f" % from {orjson.dumps(stored[1]).decode()}" * with_file


@step("kb_dump")
class ListClauses(ForKb[list[tuple[int, str]]]):
    """Part of a dump, with the number of each clause."""

    kb: str
    after: int | None
    limit: int

    async def apply(self, kb: KnowledgeBase) -> list[tuple[int, str]]:
        prefix = kb.prefix + "clause/"
        after = None if self.after is None else prefix + keys.counter(self.after)
        clauses = []
        for key, text in await kb.rows.scan(prefix, after=after, limit=self.limit):
            stored = orjson.loads(text)
            clauses.append((int(key[len(prefix) :]), stored if type(stored) is str else stored[0]))
        return clauses


@operation("kb_dump", "read-only", command="kb dump")
class Dump(ForKb[str]):
    """The knowledge base, or a snapshot of it, as source that plain swipl loads."""

    kb: str
    snapshot: str | None = None
    with_files: bool = False

    async def apply(self, kb: KnowledgeBase) -> str:
        stored = await (_current(kb) if self.snapshot is None else _saved(kb, self.snapshot))
        text = "".join(f"{_text(each, self.with_files)}\n" for each in stored)
        # Clauses stand in the order of their coming, since an operator holds only from there on.
        head = ":- encoding(utf8).\n" * (not text.isascii()) + ":- style_check(-discontiguous).\n"
        return text and head + text


@operation("kb_log", "read-only", command="kb log")
class ReadLog(ForKb[list[str]]):
    """The latest 10,000 changes since the last snapshot, oldest first."""

    kb: str

    async def apply(self, kb: KnowledgeBase) -> list[str]:
        return await history.read(kb, kb.state.log)


@operation("kb_save_snapshot", "member", command="kb snapshot save")
class SaveSnapshot(ForKb[Snapshot]):
    """Keep the knowledge base as it is under a name, in place of any snapshot of that name."""

    kb: str
    name: str
    idempotency_key: str | None = None

    async def apply(self, kb: KnowledgeBase) -> Snapshot:
        await _delete(kb, self.name)
        prefix, clauses, part = _content_prefix(kb, self.name), 0, 0
        async for page in kb.pages():
            texts = [text for _, text in page]
            kb.rows.put(prefix + keys.counter(part), b"[%b]" % b",".join(texts))
            clauses += sum(not text.startswith((b'":- ', b'[":- ')) for text in texts)
            part += 1
        kb.rows.save(_key(kb, self.name), snapshot := Snapshot(self.name, kb.node.now(), clauses))
        await history.clear(kb, kb.state.log)
        kb.save_state()
        return snapshot


@operation("kb_save_new_snapshot", "member", internal=True)
class SaveNewSnapshot(ForKb[Snapshot]):
    kb: str
    name: str
    idempotency_key: str | None = None

    async def apply(self, kb: KnowledgeBase) -> Snapshot:
        if not self.name or await kb.rows.get(_key(kb, self.name)):
            raise Invalid("a snapshot needs a name that no other has")
        return await SaveSnapshot(self.kb, self.name).apply(kb)


@operation("kb_restore_snapshot", "member", command="kb snapshot restore")
class RestoreSnapshot(ForKb[None]):
    """Replace all clauses and declarations with those of a snapshot."""

    kb: str
    name: str
    idempotency_key: str | None = None

    async def apply(self, kb: KnowledgeBase) -> None:
        saved = await _saved(kb, self.name)
        async for page in kb.pages():
            kb.rows.writes.update(dict.fromkeys(dict(page)))
        kb.write(enumerate(saved))
        kb.state.next_number = len(saved)
        await kb.record([("restore", orjson.dumps(self.name).decode() + ".")])


@operation("kb_delete_snapshot", "member", command="kb snapshot delete")
class DeleteSnapshot(ForKb[None]):
    """Remove a snapshot, if it is there."""

    kb: str
    name: str

    async def apply(self, kb: KnowledgeBase) -> None:
        await _delete(kb, self.name)


@operation("kb_snapshots", "read-only", command="kb snapshot list")
class ListSnapshots(ForKb[list[Snapshot]]):
    """List the snapshots, oldest first."""

    kb: str

    async def apply(self, kb: KnowledgeBase) -> list[Snapshot]:
        found = [read_record(key, text, Snapshot) for key, text in await kb.rows.scan(_key(kb, ""))]
        return sorted(found, key=lambda snapshot: snapshot.saved_at)
