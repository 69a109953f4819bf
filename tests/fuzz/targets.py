"""What must hold of each reader, whatever bytes it is given, and the inputs to start from."""

import io
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from zlib import crc32

import orjson
import trio

from perdure.actors.repair.reconcile import reconcile
from perdure.actors.repair.row_types import check_row
from perdure.compat.dal import importer as dal
from perdure.compat.dal import skill_files
from perdure.compat.dal.salvage import salvage_dal
from perdure.persist.errors import StoreDamaged, StoreTooNew
from perdure.persist.file import journal, snapshot
from perdure.persist.file.journal import Journal, Tip
from perdure.persist.salvage.findings import Findings
from perdure.persist.salvage.reading import salvage
from perdure.persist.values import records

SAMPLES = Path(__file__).parent.parent / "samples"
SNAPSHOT = SAMPLES / "format-2" / "state.json"
JOURNAL = SAMPLES / "format-2" / "state.json.13.wal"
DATABASE = SAMPLES / "format-2" / "state.db"
# In an input for the salvage, this stands between a store's main file and its log.
LOG_FOLLOWS = b"<log>"


def sealed(data: bytes) -> bytes:
    """Give each line's body a right head, since no mutation would find a checksum by itself."""
    frames, previous = [], 0
    for batch, line in enumerate(data.splitlines(keepends=True), 13):
        body = line.partition(b'"delete":')[2]
        rest = b'"batch":%d,"previous":"%08x","delete":%b' % (batch, previous, body)
        checked = b'"length":%d,%b' % (len(rest), rest)
        previous = crc32(checked)
        frames.append(b'{"checksum":"%08x",\t%b' % (previous, checked))
    return b"".join(frames)


def read_journal(data: bytes) -> None:
    """It is refused as damaged, or gives rows that can be written again."""
    for text in (data, sealed(data)):
        with suppress(StoreDamaged):
            writes = dict(Journal.parse(JOURNAL, text).writes())
            assert all(type(key) is str for key in writes)


def read_snapshot(data: bytes) -> None:
    """It is refused, or gives rows that come back the same from the next snapshot."""
    try:
        first = snapshot.read_snapshot(SNAPSHOT, io.BytesIO(data))
    except (StoreDamaged, StoreTooNew):
        return
    if isinstance(first, snapshot.Version1):
        return
    # The next batch must be one that a reader can find.
    frame, tip = journal.encode({}, first.tip)
    assert Journal.parse(Path(f"s.{tip.batch}.wal"), frame).frames
    written = io.BytesIO()
    snapshot.write_snapshot(written.write, first.tip, sorted(first.rows.items()))
    second = snapshot.read_snapshot(SNAPSHOT, written)
    assert (second.rows, second.tip) == (first.rows, first.tip)
    for value in first.rows.values():
        orjson.loads(value)


def read_dal(data: bytes) -> None:
    """It is refused as damaged, or gives rows that can be stored and pass a check."""
    try:
        rows, warnings = dal.upgrade(data)
    except StoreDamaged as error:
        records.dump(str(error))
        return
    records.dump(warnings)
    snapshot.write_snapshot(len, Tip(0, 0), sorted(rows.items()))
    for key, value in rows.items():
        check_row(key, value)


def read_skills(data: bytes) -> None:
    """It gives a warning, or skills that can be stored."""
    with tempfile.NamedTemporaryFile(suffix=".skill.dal") as file:
        file.write(data)
        file.flush()
        skills, warnings = skill_files.load(Path(file.name))
    assert not (skills and warnings)
    records.dump([skills, warnings])


def salvage_store(data: bytes) -> None:
    """It gives rows that pass a check and need no more repair, and a report that can be shown."""
    main, _, log = data.partition(LOG_FOLLOWS)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "state")).write_bytes(main)
        Path(folder, "state-wal" if main.startswith(b"SQL") else "state.13.wal").write_bytes(log)
        try:
            found, _ = salvage(path, salvage_dal)
        except StoreTooNew:
            return
    # Clauses would start Prolog, which takes as long as dozens of other inputs.
    found.rows = {key: value for key, value in found.rows.items() if "/clause/" not in key}
    mended = trio.run(reconcile, found, 0)
    records.dump([found.lost, found.warnings, mended])
    for key, value in found.rows.items():
        check_row(key, value)
    written = io.BytesIO()
    snapshot.write_snapshot(written.write, Tip(0, 0), sorted(found.rows.items()))
    assert snapshot.read_snapshot(SNAPSHOT, written).rows == found.rows
    again = Findings(dict(found.rows))
    assert (trio.run(reconcile, again, 0), again.lost) == ([], [])


def _files(*patterns: str) -> Iterator[bytes]:
    return (file.read_bytes() for pattern in patterns for file in sorted(SAMPLES.glob(pattern)))


def _snapshots() -> Iterator[bytes]:
    yield SNAPSHOT.read_bytes()
    # With no checksum, every mutation gets as far as the rows.
    edited = orjson.loads(SNAPSHOT.read_bytes()) | {"checksum": None}
    yield orjson.dumps(edited)
    yield orjson.dumps(edited | {"rows": {"a": [1.5, {"b": "é"}]}})


def _dal_snapshots() -> Iterator[bytes]:
    return (orjson.dumps(orjson.loads(text)) for text in _files("dal/*.json"))


def _stores() -> Iterator[bytes]:
    yield SNAPSHOT.read_bytes() + LOG_FOLLOWS + JOURNAL.read_bytes()
    yield DATABASE.read_bytes()
    # The log's header and its first three frames.
    yield DATABASE.read_bytes() + LOG_FOLLOWS + next(_files("format-2/*-wal"))[: 32 + 3 * 4120]
    yield from _files("dal/serve.json")


TARGETS: dict[str, tuple[Callable[[bytes], None], list[bytes]]] = {
    "journal": (read_journal, [JOURNAL.read_bytes()]),
    "snapshot": (read_snapshot, [*_snapshots()]),
    "dal": (read_dal, [*_dal_snapshots()]),
    "skills": (read_skills, [*_files("dal/*.skill.dal")]),
    "salvage": (salvage_store, [*_stores()]),
}
