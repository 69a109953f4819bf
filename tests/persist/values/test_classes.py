"""Instances come back as they were written, while the classes stay the same."""

import collections
import dataclasses
import enum
import functools
import ipaddress
import re
import threading
from dataclasses import InitVar, dataclass, field
from fractions import Fraction
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Generic, Literal, NamedTuple, Optional, TypedDict, TypeVar

import attrs
import orjson
import pydantic
import pytest
from pydantic import BaseModel, Field, HttpUrl, PrivateAttr, RootModel

from perdure import Strict, TooLarge, UnsupportedValue
from perdure.persist.values import codec
from tests.persist.values.generated import Generator, exact, hundredfold

T = TypeVar("T")


def back(value, as_type=None):
    """By way of a server, which checks the text and encodes it again."""
    text = codec.encode(value)
    assert codec.from_json(orjson.loads(text)) == text
    return codec.decode(text, as_type)


def from_plain(value, as_type):
    """As if format 2 had stored it, or another program had sent it."""
    return codec.decode(codec.plain(codec.encode(value)), as_type)


@pytest.mark.parametrize("seeds", [range(start, start + 25) for start in (0, 25, 50)], ids=str)
def test_generated_classes_come_back_exactly(seeds):
    for seed in seeds:
        as_type, value = Generator(seed).case()
        assert exact(back(value, as_type)) == exact(value), seed
        assert exact(back(value, Strict[as_type])) == exact(value), seed


class Level(enum.IntEnum):
    LOW = 1


class Stage(enum.StrEnum):
    OPEN = "open"
    TAG = "$perdure.tuple"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Corner(enum.Enum):
    ORIGIN = (0, 0)


@dataclass
class Price:
    cents: int

    def __post_init__(self):
        self.cents *= 100


@dataclass
class Discount(Price):
    reason: str


@dataclass
class Approved:
    by: str


@dataclass
class Rejected:
    by: str


@dataclass
class Box(Generic[T]):
    item: T


@dataclass
class PriceBox(Box[Price]):
    pass


class Page(BaseModel, Generic[T]):
    items: list[T]


class Stop(NamedTuple):
    price: Price
    then: Optional["Stop"] = None


class Quote(TypedDict):
    price: Price
    parts: list["Quote"]


class Prices(RootModel[list[Price]]):
    _currency: str = "EUR"


@pydantic.dataclasses.dataclass
class Fee:
    cents: Annotated[int, pydantic.AfterValidator(hundredfold)] = Field(alias="Cents")


class Swapped(BaseModel):
    a: int = Field(alias="b")
    b: int = Field(alias="a")


@attrs.frozen(cache_hash=True)
class Coin:
    _cents: int = attrs.field(converter=hundredfold)


@pytest.mark.parametrize(
    ("value", "as_type"),
    [
        (Level.LOW, Level),
        (Stage.OPEN, Stage | str),
        ("open", Stage | str),
        ([Stage.TAG], list[Stage]),
        (Stage.OPEN, Literal[Stage.OPEN]),
        (Access.READ | Access.WRITE, Access),
        ({Stage.OPEN: {Level.LOW: {Corner.ORIGIN}}}, dict[Stage, dict[Level, set[Corner]]]),
        (Discount(3, "loyal"), Price),
        (Discount(3, "loyal"), Price | None),
        ([Rejected("a"), Approved("b"), "c"], list[Approved | Rejected | str]),
        ([Rejected("a")], list[Approved] | list[Rejected]),
        ([Rejected("a")], list["Rejected"]),
        (Rejected("a"), Annotated[Approved | Rejected, "note"]),
        (Box(Price(3)), Box[Price]),
        (Box({"a": [Price(3), Level.LOW]}), Box),
        (PriceBox(Price(3)), PriceBox),
        (Page[Price](items=[Price(3)]), Page[Price]),
        (Page[str](items=["a"]), Page[int] | Page[str]),
        (Box([Page[Price](items=[]), RootModel[int](3)]), Box),
        (Stop(Price(3), Stop(Price(4))), Stop),
        (Quote(price=Price(3), parts=[Quote(price=Price(4), parts=[])]), Quote),
        (Prices([Price(3)]), Prices),
        (Fee(Cents=3), Fee),
        (Swapped(a=1, b=2), Swapped),
        (Swapped(a=1, b=2), BaseModel),
        (Swapped.model_construct(a="unchecked"), Swapped),
        (Approved(None), Approved),
        (HttpUrl("https://example.com/a?b"), HttpUrl),
        (pydantic.PostgresDsn("postgres://a@b:1,c:2/d"), pydantic.PostgresDsn),
        (collections.deque([Price(3)], 4), collections.deque[Price]),
        (collections.OrderedDict(a=Price(3)), collections.OrderedDict[str, Price]),
        (collections.Counter([Stage.OPEN]), collections.Counter[Stage]),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_value_comes_back_as_its_type(value, as_type):
    assert exact(back(value, as_type)) == exact(value)


@pytest.mark.parametrize(
    "value",
    [
        Path("a/b"),
        PureWindowsPath(r"c:\a"),
        ipaddress.ip_network("10.0.0.0/8"),
        ipaddress.ip_address("fe80::1%eth0"),
        Fraction(-1, 3),
        complex(-0.0, float("inf")),
        bytearray(b"\xff"),
        collections.deque([1], 3),
        collections.OrderedDict(b=1, a=2),
        collections.defaultdict(set, {1: {2}}),
        collections.Counter("aab"),
        {Path("a"): {Fraction(1, 2)}},
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_type_of_the_standard_library_needs_no_as_type(value):
    assert exact(back(value)) == exact(back(value, type(value))) == exact(value)


@pytest.mark.parametrize("as_type", [None, Any, dict, dict[str, Any]])
def test_a_reader_that_asks_for_no_class_gets_plain_data(as_type):
    value = Box([Price(3), Stage.OPEN, Prices([]), Stop(Price(1)), HttpUrl("https://example.com")])
    items = [{"cents": 300}, "open", [], ({"cents": 100}, None), "https://example.com/"]
    assert exact(back(value, as_type)) == exact({"item": items})
    assert codec.plain(codec.encode(value)) == codec.encode({"item": items})


def test_plain_data_goes_through_the_constructor_and_an_instance_in_it_does_not():
    assert back({"cents": 3}, Price).cents == back({"cents": 3}, Fee | Price).cents == 300
    assert back({"item": Price(3)}, Box[Price]).item.cents == 300
    assert back({"items": [Price(3)]}, Page[Price]).items[0].cents == 300
    for value, as_type, cause in [
        ({"item": {"cents": "3"}}, PriceBox, r"expected int.*value\.item\.cents"),
        ({"a": "x", "b": 1}, Swapped, "valid integer"),
        ({"by": "a"}, Approved | Rejected, "tells Approved and Rejected apart"),
        (Box("a"), Box[int], "expected int"),
        (Page[str](items=["a"]), Page[int], "valid integer"),
        ("shut", Stage, "not a valid Stage"),
        ("no address", HttpUrl, "valid URL"),
    ]:
        with pytest.raises(UnsupportedValue, match=cause):
            back(value, as_type)


@pytest.mark.parametrize("read", [back, from_plain])
def test_classes_of_a_function_may_refer_to_each_other(read):
    @dataclass
    class Truck:
        depot: Optional["Depot"]
        towing: "list[Truck]"
        stage: "Stage"

    @attrs.define
    class Depot:
        trucks: list["Truck"]

    value = Truck(Depot([Truck(None, [], Stage.OPEN)]), [Truck(None, [], Stage.OPEN)], Stage.OPEN)
    assert exact(read(value, Truck)) == exact(value)


def test_a_hint_that_cannot_be_resolved_stops_only_plain_data():
    @dataclass
    class Holder:
        held: "OnlyForTheTypeChecker"  # noqa: F821

    assert back(Holder(Price(3)), Holder) == Holder(Price(3))
    with pytest.raises(UnsupportedValue, match="OnlyForTheTypeChecker"):
        from_plain(Holder(Price(3)), Holder)


@pytest.mark.parametrize("read", [back, from_plain])
def test_the_messages_of_pydantic_ai_and_langchain(read):
    from langchain_core import messages as lc
    from pydantic_ai import messages as ai

    image = ai.BinaryContent(b"\xff", media_type="image/png")
    content = ["stock?", image, ai.ImageUrl("https://example.com/a.png")]
    history = [
        ai.ModelRequest([ai.UserPromptPart(content if read is back else "stock?")]),
        ai.ModelResponse([ai.ThinkingPart("hm"), ai.ToolCallPart("stock", {"item": 1}, "c")]),
        ai.ModelRequest([ai.ToolReturnPart("stock", Price(3) if read is back else 3, "c")]),
        ai.ModelResponse([ai.TextPart("Three.")]),
    ]
    if read is from_plain:  # Plain data is read as a `Sequence` in a tuple.
        history = [dataclasses.replace(each, parts=tuple(each.parts)) for each in history]
    assert read(history, list[ai.ModelMessage]) == history
    chat = [
        lc.SystemMessage("Be brief."),
        lc.HumanMessage([{"type": "text", "text": "stock?"}], mood="calm"),
        lc.AIMessage("", tool_calls=[{"name": "stock", "args": {}, "id": "c"}]),
        lc.ToolMessage("3", tool_call_id="c"),
        lc.AIMessageChunk("Th"),
    ]
    assert read(chat, list[lc.AnyMessage]) == chat
    assert back(chat, list[lc.BaseMessage]) == chat


def test_plain_data_becomes_the_class_that_has_a_place_for_all_of_it():
    @dataclass
    class Declined:
        by: str
        reason: str = ""

    assert from_plain(Declined("a", "late"), Approved | Declined) == Declined("a", "late")


def test_what_is_no_field_is_kept_or_else_made_again():
    @dataclass
    class Rule:
        pattern: str
        flags: InitVar[int] = 0
        children: list["Rule"] = field(default_factory=list)
        later: int = field(init=False, compare=False, repr=False)

        def __post_init__(self, flags):
            self.pattern, self.given, self.lock = "^" + self.pattern, flags, threading.Lock()
            for child in self.children:
                child.parent = self

        @functools.cached_property
        def compiled(self):
            return re.compile(self.pattern)

    rule = Rule("a", 2, [Rule("b")])
    assert rule.compiled.pattern == "^a"
    found = back(rule, Rule)
    assert (found, found.given, found.compiled) == (rule, 2, rule.compiled)
    assert found.children[0].parent is found and not found.lock.locked()
    assert not hasattr(found, "later")


def test_a_cached_hash_is_computed_again():
    coins = {Coin(3)}
    assert back(*coins, Coin) in coins
    assert str(hash(*coins)).encode() not in codec.encode(*coins)


def test_a_private_attribute_that_cannot_be_stored_is_refused():
    class Session(BaseModel):
        _lock: Any = PrivateAttr(default_factory=threading.Lock)

    with pytest.raises(UnsupportedValue, match="_lock"):
        codec.encode(Session())


def test_marks_count_against_neither_limit():
    deep = Level.LOW
    for _ in range(128):
        deep = Box(deep)
    assert back(deep, Box) == deep
    assert codec.canonical(codec.encode(deep))
    loop = Box(None)
    loop.item = loop
    full = Approved("x" * (2**22 - len('{"by":""}')))
    assert back(full, Approved) == full
    for value in (Box(deep), loop, dataclasses.replace(full, by=full.by + "x")):
        with pytest.raises(TooLarge):
            codec.encode(value)
