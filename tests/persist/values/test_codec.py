import collections
import dataclasses
import datetime as dt
import enum
import math
import pathlib
from collections.abc import Sequence
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import orjson
import pydantic
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from perdure.persist.errors import Invalid, TooLarge, UnsupportedValue
from perdure.persist.values import codec, records

zones = st.sampled_from(
    [
        None,
        dt.UTC,
        dt.timezone(dt.timedelta(hours=-3, microseconds=7)),
        dt.timezone(dt.timedelta(hours=1), "CET"),
        ZoneInfo("Europe/Paris"),
    ]
)
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(-(2**3000), 2**3000),
    st.sampled_from([2**63, 2**64 - 1, 2**64, -(2**63), -(2**63) - 1]),
    st.floats(),
    st.text(st.characters(exclude_categories=())),
    st.sampled_from(["$perdure.tuple", "$perdure.list", "$perdure.", "\\ud800\ud800"]),
    st.binary(),
    st.decimals(allow_nan=False),
    st.uuids(),
    st.dates(),
    st.datetimes(timezones=zones),
    st.times(timezones=zones),
    st.timedeltas(),
)
hashables = st.deferred(lambda: scalars | st.tuples(scalars, st.frozensets(scalars, max_size=2)))
values = st.recursive(
    st.deferred(lambda: scalars),
    lambda inner: st.one_of(
        st.lists(inner),
        st.lists(inner).map(tuple),
        st.sets(hashables, max_size=3),
        st.dictionaries(st.text(), inner),
        st.dictionaries(hashables, inner, max_size=3),
    ),
    max_leaves=12,
)


def exact(value):
    """A form in which 1, 1.0 and True differ, and NaN equals itself."""
    if isinstance(value, set | frozenset):
        return type(value), sorted(repr(exact(item)) for item in value)
    if isinstance(value, list | tuple):
        return type(value), [exact(item) for item in value]
    if isinstance(value, dict):
        return dict, [(exact(key), exact(item)) for key, item in value.items()]
    return type(value), repr(value)


@seed(20)
@settings(max_examples=300, deadline=None, database=None)
@given(values)
def test_a_value_comes_back_exactly(value):
    text = codec.encode(value)
    assert exact(codec.decode(text)) == exact(value)
    assert codec.from_json(orjson.loads(text)) == text


def test_plain_json_stays_plain():
    value = {"a": [1, 2.5, None, True, "é"], "$ref": {"$set": []}}
    assert codec.encode(value) == orjson.dumps(value)


def test_an_integer_past_pythons_digit_limit_comes_back():
    assert codec.decode(codec.encode(-(7**20_000))) == -(7**20_000)


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass(frozen=True)
class Point:
    x: int
    colour: Colour


@attrs.define
class Route:
    stops: list[Point]
    _fare: Decimal


class Order(pydantic.BaseModel):
    order_id: UUID = pydantic.Field(alias="orderId")
    placed: dt.datetime


def test_records_come_back_as_plain_data_or_as_the_type_asked_for():
    route = Route([Point(1, Colour.RED)], Decimal("2.50"))
    text = codec.encode(route)
    assert codec.decode(text) == {"stops": [{"x": 1, "colour": "red"}], "_fare": Decimal("2.50")}
    assert codec.decode(text, Route) == route

    order = Order(orderId=UUID(int=7), placed="2026-01-02T03:04:05+01:00")
    assert codec.decode(codec.encode([order]), list[Order]) == [order]
    numbers = pydantic.RootModel[list[int]]([1])
    assert codec.decode(codec.encode(numbers), type(numbers)) == numbers


@pytest.mark.parametrize(
    ("value", "as_type", "cause"),
    [
        (2.7, int, "expected int, got float"),
        ("5", int, "expected int, got str"),
        (None, str, "expected str, got NoneType"),
        ("ab", list[str], "expected list"),
        ("ab", Sequence[str], "got str"),
        ("ab", tuple[str, ...], "got str"),
        ("ab", tuple[str, str], "got str"),
        ("ab", tuple, "got str"),
        ("ab", Sequence, "got str"),
        ("ab", set[str], "got str"),
        ("ab", frozenset[str], "got str"),
        ([1], tuple[int, int], "expected 2 items"),
        ([1, "2"], tuple[int, int], "expected int"),
        ({"1"}, set[int], "expected int"),
        ({"a": 1}, Sequence[str], "got dict"),
        ({"x": 1}, Point, r"required field missing @ value\.colour"),
        ([1], Point, "expected dict"),
    ],
)
def test_a_value_is_never_coerced_into_the_type_asked_for(value, as_type, cause):
    with pytest.raises(UnsupportedValue, match=cause):
        codec.decode(codec.encode(value), as_type)


@pytest.mark.parametrize("as_type", [Sequence[str], tuple[str, ...], tuple[str, str], tuple])
def test_a_list_is_read_as_any_sequence(as_type):
    assert codec.decode(codec.encode(["a", "b"]), as_type) == ("a", "b")


@pytest.mark.parametrize("kind", [set, frozenset])
def test_a_list_is_read_as_a_set(kind):
    for as_type in (kind, kind[int]):
        found = codec.decode(codec.encode([1, 2]), as_type)
        assert (type(found), found) == (kind, {1, 2})


class Name(str):
    pass


@pytest.mark.parametrize(
    "culprit",
    [
        object(),
        print,
        Point,
        pydantic.SecretStr("hunter2"),
        range(3),
        Name("x"),
        collections.defaultdict(lambda: 0),
        collections.ChainMap(),
        {pathlib.Path("a"): 1, "a": 2},
        {Point(1, Colour.RED)},
        {(Point(1, Colour.RED),): 1},
        {Colour.RED: 1, "red": 2},
    ],
    ids=lambda culprit: type(culprit).__name__,
)
def test_a_refusal_gives_the_path_to_the_culprit(culprit):
    with pytest.raises(UnsupportedValue, match=r"value\['a'\]\[1\] cannot be stored"):
        codec.encode({"a": [0, culprit]})


@pytest.mark.parametrize(
    "wrap", [lambda v: [v], lambda v: (v,), lambda v: {"k": v}, lambda v: {1: v}]
)
def test_nesting_is_limited_to_128_levels(wrap):
    value = math.inf
    for _ in range(128):
        value = wrap(value)
    text = codec.encode(value)
    assert codec.decode(text) == value
    assert codec.from_json(orjson.loads(text)) == text
    with pytest.raises(TooLarge, match="nesting"):
        codec.encode(wrap(value))


def test_size_is_limited_to_4_mib():
    assert len(codec.encode("x" * (2**22 - 2))) == 2**22
    with pytest.raises(TooLarge, match="4 MiB"):
        codec.encode("x" * (2**22 - 1))


def test_circular_and_exploding_values_are_refused():
    circular = []
    circular.append(circular)
    exploding = ["x" * 1000]
    for _ in range(100):
        exploding = [exploding, exploding]
    for value in (circular, exploding):
        with pytest.raises(TooLarge):
            codec.encode(value)


@pytest.mark.parametrize(
    "parsed",
    [
        ["$perdure.unknown"],
        ["$perdure.int", 3],
        ["$perdure.set", []],
        ["$perdure.dict", 1],
        ["$perdure.uuid", 1],
        ["$perdure.decimal", "x"],
        ["$perdure.typed", 1],
        ["$perdure.typed", 1, [], [[0, 0]]],
        ["$perdure.typed", 1, [{"sort": "enum", "name": 3}], [[0, 0]]],
        ["$perdure.typed", 1, [{"sort": "enum", "name": "E"}], [[1, 0]]],
        ["$perdure.typed", 1, [{"sort": "enum", "name": "E"}], [[0]]],
        ["$perdure.typed", 1, [{"sort": "standard", "name": "unknown"}], [[0, 0]]],
        ["$perdure.typed", 10**12, [{"sort": "standard", "name": "bytearray"}], [[0, 0]]],
        ["$perdure.typed", "1e999999999", [{"sort": "standard", "name": "Fraction"}], [[0, 0]]],
        ["$perdure.datetime", "2026-01-01", 0, "../../etc/passwd"],
    ],
)
def test_a_malformed_tag_from_outside_is_invalid(parsed):
    with pytest.raises(Invalid, match="malformed"):
        codec.from_json(parsed)


def test_values_inside_a_record_keep_their_own_marks():
    text = records.dump(["sent", {"body": codec.encode(Point(1, Colour.RED))}])
    assert codec.from_json(orjson.loads(text)) == text
    shown = ["sent", {"body": {"x": 1, "colour": "red"}}]
    assert codec.decode(text) == orjson.loads(codec.plain(text)) == shown


def reordered(value):
    if isinstance(value, dict):
        return {key: reordered(item) for key, item in reversed(value.items())}
    return type(value)(map(reordered, value)) if isinstance(value, list | tuple) else value


@seed(21)
@settings(max_examples=50, deadline=None, database=None)
@given(values)
def test_the_canonical_text_ignores_the_order_of_dicts_and_loses_nothing(value):
    text = codec.canonical(codec.encode(value))
    assert codec.canonical(codec.encode(reordered(value))) == text
    assert codec.canonical(codec.encode(codec.decode(text))) == text


def test_the_canonical_text_tells_classes_apart_by_their_own_names():
    def text(name, module):
        cls = dataclasses.make_dataclass(name, ["counts"])
        cls.__module__ = module
        counts = {Colour.RED: 1, "blue": 2}
        return codec.canonical(codec.encode(cls(counts if module == "a" else reordered(counts))))

    assert text("Ship", "a") == text("Ship", "b") != text("Refund", "b")
