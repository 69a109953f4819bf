"""Brings over a database of LangGraph's `SqliteSaver`.

Values move as the bytes they are and are never rebuilt, so no code that the file names is run.
Each checkpoint arrives whole, with its writes and after its parent, and replaces nothing. So an
import can be stopped anywhere, and run again.
"""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ormsgpack

from perdure.actors.structures.checkpoints import ListCheckpoints, SaveCheckpoint
from perdure.actors.structures.checkpoints_layout import Checkpoint, Write
from perdure.adapters.langgraph.chunking import open_container, pack
from perdure.adapters.langgraph.pieces import Packed
from perdure.adapters.langgraph.threads import Thread, Writes, facts_of
from perdure.links.link import Link
from perdure.persist.errors import Invalid, NotFound

_COLUMNS = {
    "checkpoints": {"parent_checkpoint_id", "type", "checkpoint", "metadata"},
    "writes": {"task_id", "idx", "channel", "type", "value"},
}
_PLACE = ("thread_id", "checkpoint_ns", "checkpoint_id")
_AT_PLACE = "WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"

Place = tuple[str, str, str]


@dataclass
class Imported:
    threads: int = 0
    # Checkpoints that were brought over, that were there already, and of threads deleted since.
    checkpoints: int = 0
    present: int = 0
    deleted: int = 0


class Source:
    """The database as it was at one moment."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self._db = connection
        # The file's schema is not ours, so it may not call functions.
        self._db.executescript("PRAGMA trusted_schema = OFF; BEGIN")
        tables = {name for (name,) in self._db.execute("SELECT name FROM sqlite_master")}
        if "perdure_rows" in tables:
            raise Invalid(f"{path} is a store of perdure's own; copy it with `perdure migrate`")
        for table, wanted in _COLUMNS.items():
            if not self._columns(table) >= {*_PLACE, *wanted}:
                raise Invalid(f"{path} is not a SqliteSaver database: it lacks its table {table}")
        self._task_path = "task_path" if "task_path" in self._columns("writes") else "''"
        place = ", ".join(_PLACE)
        self.places: list[Place] = self._db.execute(
            f"SELECT {place} FROM checkpoints ORDER BY {place}"
        ).fetchall()

    def _columns(self, table: str) -> set[str]:
        found = self._db.execute(
            "SELECT c.name FROM sqlite_master t, pragma_table_info(t.name) c"
            " WHERE t.type = 'table' AND t.name = ?",
            (table,),
        )
        return {name for (name,) in found}

    def checkpoint(self, place: Place) -> Any:
        columns = "parent_checkpoint_id, type, checkpoint, metadata"
        return self._db.execute(f"SELECT {columns} FROM checkpoints {_AT_PLACE}", place).fetchone()

    def writes(self, place: Place) -> list[Any]:
        columns = f"task_id, {self._task_path}, idx, channel, type, value"
        return self._db.execute(f"SELECT {columns} FROM writes {_AT_PLACE}", place).fetchall()


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    if not path.is_file():
        raise NotFound(f"there is no file {path}")
    # A reader would create the log's files if they were absent, and leave them behind.
    real = path.resolve()
    has_log = any(Path(f"{real}-{log}").exists() for log in ("wal", "journal"))
    uri = f"{real.as_uri()}?{'mode=ro' if has_log else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            yield Source(path, connection)
    except sqlite3.Error as error:
        raise Invalid(f"{path} cannot be read as a SqliteSaver database: {error}") from error


async def import_threads(source: Source, link: Link, advance: Callable[[], object]) -> Imported:
    """`advance` is called after each of the source's checkpoints."""
    report, thread, present = Imported(), None, set[tuple[str, str]]()
    # The values of the checkpoint before, held so that the pool still knows their pieces.
    values: list[Packed] = []
    for place in source.places:
        if thread is None or thread.id != str(place[0]):
            thread = Thread(str(place[0]))
            present = {(x.namespace, x.id) for x in await link.call(ListCheckpoints(thread.agent))}
            report.threads += 1
        record = None
        with _reporting_damage(source, place):
            if place[1:] not in present:
                record, values = _checkpoint(thread, place, *source.checkpoint(place))
            # Also of one that is present: its run may have gone on since the last import.
            writes = [_write(thread, place, *row) for row in source.writes(place)]
        outcome = await _save(link, thread, record, values if record else [], writes)
        report.present += record is None
        report.deleted += record is not None and outcome == "deleted"
        report.checkpoints += record is not None and outcome == "saved"
        advance()
    return report


async def _save(
    link: Link, thread: Thread, record: Checkpoint | None, values: list[Packed], writes: Writes
) -> str:
    if record is None and not writes:
        return "saved"
    op = SaveCheckpoint(
        thread.agent, checkpoint=record, writes=[write for write, _ in writes], purpose="import"
    )
    return (await thread.save(link, op, [*values, *(packed for _, packed in writes)])).outcome


@contextmanager
def _reporting_damage(source: Source, place: Place) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise Invalid(
            f"{source.path}: the checkpoint {place[2]!r} of the thread {place[0]!r} is damaged "
            f"({error!r:.100}). Those before it were imported"
        ) from error


def _fields(data: bytes) -> dict[str, bytes]:
    """The keys of a MessagePack map, each with the bytes of its value."""
    if (opened := open_container(data)) is None:
        raise ValueError("it is not a MessagePack map")
    return dict(zip(map(ormsgpack.unpackb, opened[1][::2]), opened[1][1::2], strict=True))


def _checkpoint(
    thread: Thread, place: Place, parent: str | None, type: str, data: bytes, text: bytes | None
) -> tuple[Checkpoint, list[Packed]]:
    metadata = json.loads(text or b"{}")
    channels: dict[str, Packed] = {}
    # One that is encrypted, pickled or in JSON stays whole, for the saver's serializer to open.
    versioned = metadata.get("counters_since_delta_snapshot") or {}
    if type == "msgpack":
        fields = _fields(data)
        for name, value in _fields(fields.pop("channel_values")).items():
            channels[name] = thread.pool.pack(type, value)
        versioned = _fields(fields["channel_versions"])
        data = pack(
            {key: ormsgpack.unpackb(v, ext_hook=ormsgpack.Ext) for key, v in fields.items()}
        )
    values = [thread.pool.pack("msgpack", pack(metadata)), thread.pool.pack(type, data)]
    record = Checkpoint(
        namespace=place[1],
        id=place[2],
        parent=parent or None,
        channels={name: packed.value for name, packed in channels.items()},
        metadata=values[0].value,
        rest=values[1].value,
        **facts_of(place[1], metadata, versioned),
    )
    return record, [*values, *channels.values()]


def _write(
    thread: Thread,
    place: Place,
    task: str,
    path: str,
    index: int,
    channel: str,
    type: str,
    data: bytes | None,
) -> tuple[Write, Packed]:
    packed = thread.pool.pack(type, data or b"")
    write = Write(
        namespace=place[1],
        checkpoint=place[2],
        task=task,
        path=path,
        index=abs(index),
        special=index < 0,
        channel=channel,
        value=packed.value,
    )
    return write, packed
