"""What the samples hold. Add to it, but change nothing: the samples name this module's classes."""

import dataclasses
import datetime as dt
import enum
import math
import typing
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import pydantic

import perdure
import perdure.chaos

# The samples are written on a clock that stands still, so that their times can be compared.
THEN = 1_700_000_000.0
CENTURY = 100 * 365 * 86400

VALUES = {
    "plain": [None, True, -7, 2.5, "é 😀", {"nested": []}],
    "large integers": [2**70, -(2**2100)],
    "infinities": [math.inf, -math.inf],
    "not a number": math.nan,
    "lone surrogate": "\ud800",
    "bytes": b"\0\xff",
    "containers": [(1, (2,)), {3}, frozenset({4})],
    "keys that are not text": {7: "int", (1, 2): "tuple", None: "none"},
    "looks like a tag": ["$perdure.tuple", 2],
    "decimal": Decimal("1.50"),
    "uuid": UUID(int=7),
    "date": dt.date(2026, 3, 2),
    "time": dt.time(9, 15, 0, 1),
    "datetimes": [
        dt.datetime(2026, 3, 2, 9, 15),
        dt.datetime(2026, 3, 2, tzinfo=dt.UTC),
        dt.datetime(2026, 3, 2, tzinfo=dt.timezone(dt.timedelta(hours=-5), "EST")),
        dt.datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
    ],
    "timedelta": dt.timedelta(-1, 2, 3),
    'a key with / % " \\ and \n': "escaped",
}


class Size(enum.Enum):
    LARGE = "large"


@dataclasses.dataclass
class Order:
    price: Decimal
    size: Size


@attrs.define
class Parcel:
    grams: int


class Customer(pydantic.BaseModel):
    name: str
    since: dt.date


TYPED = {
    "enum": Size.LARGE,
    "dataclass": Order(Decimal("1.50"), Size.LARGE),
    "attrs": Parcel(250),
    "pydantic": Customer(name="Ada", since=dt.date(2026, 3, 2)),
}

# The first release gave it no public name, though every `Status` from PostgreSQL holds some.
[NodeStatus] = typing.get_args(typing.get_type_hints(perdure.Status)["nodes"])

_counters = perdure.Counters(messages_sent=1, tasks_completed=2)
_finding = perdure.Finding("broken_link", "/fs/a.md", "b.md is missing")
_frontmatter = perdure.Frontmatter(type="note", title="Tea", tags=("drinks",))
_variable = perdure.Variable("X", ("dif(X, a)",))
_written = {"path": "/fs/a.md", "version": "v1", "size_bytes": 3, "actor": "ann", "at": THEN}
_node = NodeStatus(
    host="example",
    pid=7,
    release="0.1.0",
    process="p1",
    shards=[0, 1],
    guest=False,
    behaviors=["ai"],
    model_agent=None,
)
_records = [
    _counters,
    _finding,
    _frontmatter,
    _node,
    _variable,
    perdure.AgentInfo(
        name="clerk",
        kind="ai",
        label="Clerk",
        skills=("filing",),
        created_at=THEN,
        metadata={"floor": 2},
        last_active=THEN,
        messages_waiting=1,
        tasks_waiting=2,
        evicted=3,
        dropped=4,
        counters=_counters,
    ),
    perdure.Belief("in", ["guess"], "ann"),
    perdure.DeadLetter(
        id="m1",
        source="message",
        to="clerk",
        body="hello",
        reason="gone",
        sender="ann",
        attempts=5,
        died_at=THEN,
    ),
    perdure.Entry(
        **_written,
        title="Tea",
        frontmatter=_frontmatter,
        trust="unverified",
        links=("/fs/b.md",),
        findings=(_finding,),
    ),
    perdure.Hit("wiki", "/fs/a.md", "Tea", "green tea", THEN),
    perdure.Message(id="m1", body={"n": 1}, sender="ann", sent_at=THEN, metadata=None),
    perdure.Page(**_written, content="tea"),
    perdure.Predicate("likes", 2, 1, 0, ["likes(ann, tea)"]),
    perdure.Proof("happy(ann)", [perdure.Proof("likes(ann, tea)", [])]),
    perdure.Purged(path="/fs/a.md", versions_forgotten=1, bytes_forgotten=3),
    perdure.Skill(name="filing", description="Files", category="office", tools=("stamp",)),
    perdure.Status(
        agents=1,
        messages_waiting=2,
        tasks_waiting=3,
        dead_letters=4,
        evicted=5,
        dropped=6,
        location="postgresql://example/perdure",
        backend="postgresql",
        health="ok",
        reason=None,
        durable=True,
        pid=7,
        behaviors=["ai"],
        model_agent=None,
        warnings=[],
        set_aside=[],
        rejected=8,
        commits=9,
        failed_commits=0,
        nodes=[_node],
    ),
    perdure.Task(
        id="t1", ref="t1@jobs", queue="jobs", body="file", assigned_at=THEN, result=1, metadata=None
    ),
    perdure.Term("-", ("a", perdure.Term("f", (1,)), _variable)),
    perdure.Timer(name="daily", body="ring", due=THEN, every=86400.0),
    perdure.Version(**_written, id=1, op="kb.put", summary="put", kept=True, current=True),
]
RECORDS = {type(record).__name__: record for record in _records}


async def do_nothing(*arguments):
    pass


# These hold functions, so they can be pickled but not stored.
DECLARATIONS = {
    "Behavior": perdure.Behavior(do_nothing, version=2, migrate=do_nothing),
    "sync.Behavior": perdure.sync.Behavior(do_nothing, version=2, migrate=do_nothing),
    "chaos.App": perdure.chaos.App(workload=do_nothing, invariant=do_nothing, loop="asyncio"),
}


def _violation():
    """Its class has no public name either."""
    try:
        perdure.chaos.assert_once(["paid"], [])
    except AssertionError as error:
        return type(error)("paid was lost")


ERRORS = {
    name: cls(30 if name == "RetryAfter" else "timeout: it went wrong")
    for name in perdure.__all__
    if isinstance(cls := getattr(perdure, name), type) and issubclass(cls, Exception)
} | {"chaos.assert_once": _violation()}

PICKLED = RECORDS | DECLARATIONS | ERRORS
