"""LangGraph's long-term store."""

import asyncio
import dataclasses
import datetime as dt
import enum
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import attrs
import pydantic
import pytest
import trio
from langgraph.store.base import GetOp, InvalidNamespaceError, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore

import perdure
import perdure.sync
from perdure.actors.registry.kinds import DeclareKind
from perdure.adapters.bridge import link_of
from perdure.adapters.langgraph.store import PerdureStore
from tests.runtime.adapters.conftest import cancel_during_its_commit, on_asyncio
from tests.support import cli, output_until_killed, sample

NS = ("users", "ada")


def embed(texts):
    return [[float(text.count(word)) for word in ("tea", "cat", "rain")] for text in texts]


async def embed_under_trio(texts):
    """LangChain would run a plain function in asyncio's thread pool."""
    return embed(texts)


INDEX = {"dims": 3, "embed": embed, "fields": ["text"]}


@dataclasses.dataclass(frozen=True)
class Place:
    city: str


class Mood(enum.Enum):
    GLAD = "glad"


class Person(pydantic.BaseModel):
    name: str = pydantic.Field(alias="fullName")
    home: Place


@attrs.define
class Pet:
    _name: str


@pytest.fixture
def items(blocking_rt):
    return PerdureStore(blocking_rt, index=INDEX)


def keys(found):
    return [item.key for item in found]


@on_asyncio
async def test_every_flavour_of_runtime_serves_blocking_and_async_calls(any_rt):
    items = PerdureStore(any_rt, index=INDEX)
    assert items.get(NS, "a") is None and items.search(()) == [] and items.sweep_ttl() == 0
    items.put(NS, "a", {"text": "tea", "raw": b"\xff\0", "nul": "a\0b"}, ttl=60)
    await items.aput(NS, "b", {"text": "cat"})
    assert (await items.aget(NS, "a")).value == {"text": "tea", "raw": b"\xff\0", "nul": "a\0b"}
    assert keys(await items.asearch(NS, query="tea")) == ["a", "b"]
    assert await items.alist_namespaces() == [NS]
    await items.adelete(NS, "a")
    assert keys(items.search(NS)) == ["b"]


def test_labels_match_whole_and_literally(items):
    labels = ["a_b", "a-b", "a_bc", "a%", "a/b", "*", "A_B"]
    for label in labels:
        items.put(("u", label), "..k.", {"label": label})
    for label in labels:
        [found] = items.search(("u", label))
        assert (found.namespace, found.key, found.value) == (("u", label), "..k.", {"label": label})
    assert items.list_namespaces(prefix=("u", "a_b")) == [("u", "a_b")]


def test_filters_and_listings_agree_with_langgraphs_own_store(items):
    reference = InMemoryStore()
    for n, namespace in enumerate([("a",), ("a", "b"), ("a", "b", "c"), ("x", "b"), ("x", "c")]):
        for each in (items, reference):
            each.put(namespace, f"k{n}", {"n": n, "s": str(n * 4), "in": {"l": [n % 2, {"z": n}]}})
    for wanted in [
        *({"n": {name: 2}} for name in ("$eq", "$ne", "$gt", "$gte", "$lt", "$lte")),
        {"n": {"$gt": 0, "$lt": 3}, "s": "4"},
        {"s": {"$gt": "9"}},
        {"in": {"l": [1, {"z": {"$gt": 1}}]}},
        {"absent": None},
        {"n": {"deeper": 1}},
    ]:
        ours, theirs = (sorted(keys(each.search((), filter=wanted))) for each in (items, reference))
        assert ours == theirs, wanted
    for listing in [
        {},
        {"max_depth": 1},
        {"prefix": ("*", "b")},
        {"prefix": ("a",), "suffix": ("b", "*")},
        {"limit": 2, "offset": 1},
    ]:
        assert items.list_namespaces(**listing) == reference.list_namespaces(**listing), listing


def test_a_bound_skips_items_that_cannot_be_compared_with_it(items):
    for key, value in {"early": {"on": dt.date(2020, 1, 1)}, "none": {}, "int": {"on": 3}}.items():
        items.put(NS, key, value)
    assert keys(items.search(NS, filter={"on": {"$lt": dt.date(2021, 1, 1)}})) == ["early"]


async def test_a_search_gives_the_last_updated_first_and_keeps_creation_times(mock_clock):
    async with perdure.open_runtime("memory:") as rt:
        items = PerdureStore(rt)
        for key in "abca":
            await items.aput(NS, key, {})
            mock_clock.jump(1)
        assert keys(await items.asearch(NS, limit=2)) == ["a", "c"]
        assert keys(await items.asearch(NS, offset=2)) == ["b"]
        item = await items.aget(NS, "a")
        assert item.updated_at - item.created_at == dt.timedelta(seconds=3)


def test_a_query_ranks_by_the_best_text_and_pages_through_the_unindexed(items):
    items.put(NS, "mixed", {"text": "tea cat"})
    items.put(NS, "best", {"notes": ["rain", "tea"]}, index=["notes[*]"])
    items.put(NS, "far", {"text": "rain", "on": dt.date(2020, 1, 1)}, index=["$"])
    items.put(NS, "plain", {"text": "tea"})
    items.put(NS, "plain", {"text": "tea"}, index=False)
    found = items.search(NS, query="tea")
    assert keys(found) == ["best", "mixed", "far", "plain"]
    assert [item.score for item in found] == [1, pytest.approx(0.5**0.5), 0, None]
    assert keys(items.search(NS, query="tea", offset=3)) == ["plain"]
    assert items.search(NS, query="tea", offset=4) == []
    assert keys(items.search(NS, query="tea", filter={"text": "rain"})) == ["far"]


def test_vectors_of_another_size_are_refused(blocking_rt, items):
    items.put(NS, "a", {"text": "tea"})
    short = {"embed": lambda texts: [[1.0, 0.0] for _ in texts]}
    with pytest.raises(perdure.Invalid, match="indexed with 3 dimensions"):
        PerdureStore(blocking_rt, index=short).search(NS, query="tea")
    with pytest.raises(perdure.Invalid, match="dims is 3"):
        PerdureStore(blocking_rt, index=short | {"dims": 3}).put(NS, "b", {})


async def test_an_item_expires_unless_it_is_read_and_later_writes_free_its_space(mock_clock):
    async with perdure.open_runtime("memory:") as rt:
        items = PerdureStore(rt, index=INDEX | {"embed": embed_under_trio}, ttl={"default_ttl": 1})
        for key in ("read", "found", "peeked", "kept"):
            await items.aput((key,), "k", {"text": "tea"})
        await items.aput(("kept",), "k", {"text": "tea"}, ttl=None)
        mock_clock.jump(50)
        await items.aget(("read",), "k")
        await items.asearch(("found",))
        await items.aget(("peeked",), "k", refresh_ttl=False)
        mock_clock.jump(50)
        assert await items.alist_namespaces() == [("found",), ("kept",), ("read",)]
        assert (await items.asearch(("read",), query="tea"))[0].score == 1
        mock_clock.jump(61)
        assert await items.aget(("read",), "k") is None
        await items.adelete(("kept",), "k")
        assert await rt.agent("langgraph-store").memory() == {}


@pytest.mark.parametrize("by_interval", [False, True])
async def test_a_sweep_gives_the_disk_space_back(mock_clock, by_interval):
    async with perdure.open_runtime("state.json") as rt:
        await PerdureStore(rt).abatch(PutOp(NS, str(n), {"n": n}, ttl=1) for n in range(1100))
    assert Path("state.json").stat().st_size > 100_000
    mock_clock.jump(61)
    async with perdure.open_runtime("state.json") as rt:
        if by_interval:
            assert await PerdureStore(rt, ttl={"sweep_interval_minutes": 5}).asearch(NS) == []
        else:
            assert await PerdureStore(rt).asweep_ttl() == 1100
    assert Path("state.json").stat().st_size < 2000


def test_the_reads_of_a_batch_come_before_its_writes_and_the_last_write_wins(items):
    items.put(NS, "a", {"n": 0})
    ops = [PutOp(NS, "a", None), PutOp(NS, "a", {"n": 2}), GetOp(NS, "a"), SearchOp(NS)]
    *nothing, got, [found] = items.batch(ops)
    assert nothing == [None, None] and got.value == found.value == {"n": 0}
    assert items.get(NS, "a").value == {"n": 2}


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        (PutOp(NS, "b", {"f": print}), perdure.UnsupportedValue),
        (PutOp(NS, "b", {"big": "x" * 5_000_000}), perdure.TooLarge),
        (PutOp(NS, "b" * 2000, {}), perdure.TooLarge),
        (PutOp(NS, "b", [1]), perdure.Invalid),
        (PutOp(NS, "b", {}, ttl=-1), perdure.Invalid),
        (PutOp(("a.b",), "b", {}), InvalidNamespaceError),
        (SearchOp(NS, {"n": {"$in": [1]}}), perdure.Invalid),
        (SearchOp(NS, limit=-1), perdure.Invalid),
        ("get", perdure.Invalid),
    ],
)
@on_asyncio
async def test_a_bad_op_spoils_its_whole_batch_and_no_other(items, bad, error):
    spoiled, _ = await asyncio.gather(
        items.abatch([PutOp(NS, "a", {}), bad]), items.aput(NS, "other", {}), return_exceptions=True
    )
    assert isinstance(spoiled, error)
    assert keys(items.search(())) == ["other"]


@on_asyncio
async def test_a_value_is_stored_as_it_was_at_the_call(blocking_rt):
    value = {"text": "tea", "list": [1]}

    async def meddle(texts):
        value["list"].append(2)
        return embed(texts)

    items = PerdureStore(blocking_rt, index=INDEX | {"embed": meddle})
    await items.aput(NS, "a", value)
    assert (value["list"], items.get(NS, "a").value["list"]) == ([1, 2], [1])


@on_asyncio
async def test_a_cancelled_write_has_settled_when_the_cancellation_returns(held):
    items = PerdureStore(held.rt)
    assert await cancel_during_its_commit(held, items.aput(NS, "a", {}))
    assert keys(items.search(NS)) == ["a"]


async def test_a_blocking_call_on_the_runtimes_own_loop_raises():
    async with perdure.open_runtime("memory:") as rt:
        with pytest.raises(perdure.Invalid, match="await it"):
            PerdureStore(rt).get(NS, "a")


async def test_a_loop_of_writes_can_be_cancelled_under_trio(blocking_rt):
    items = PerdureStore(blocking_rt)
    with trio.CancelScope() as scope:
        for key in "abc":
            await items.aput(NS, key, {})
            scope.cancel()
    assert keys(await items.asearch(NS)) == ["a"]


def test_fifty_writers_in_two_clients_never_mix_their_batches(two_clients):
    stores = [PerdureStore(rt) for rt in two_clients]

    def write(n):
        ops = [PutOp((side,), "k", {"n": n}, ttl=5) for side in ("left", "right")]
        return {item.value["n"] for item in stores[n % 2].batch([SearchOp(()), *ops])[0]}

    with ThreadPoolExecutor(50) as pool:
        assert all(len(seen) <= 1 for seen in pool.map(write, range(50)))
    memory = two_clients[0].agent("langgraph-store").memory()
    assert sum(key.startswith("expiry/") for key in memory) == 2


def test_objects_come_back_with_their_classes(items):
    value = {
        "person": Person(fullName="Ada", home=Place("London")),
        "by": {Place("Paris"): (Mood.GLAD, Pet("Tom"))},
        "moods": {Mood.GLAD},
        "lookalike": {"$class": "os.system"},
    }
    items.put(NS, "a", value)
    assert items.get(NS, "a").value == value
    assert keys(items.search(NS, filter={"moods": {Mood.GLAD}})) == ["a"]


Count = pydantic.RootModel[int]


class Labels(pydantic.RootModel[list[Mood]]):
    pass


def test_a_root_model_comes_back_and_leaves_its_namespace_searchable(items):
    value = {"labels": Labels([Mood.GLAD]), "count": Count(3)}
    items.put(NS, "a", value)
    assert [found.value for found in items.search(NS)] == [value]


@pytest.mark.parametrize("lossy", [pydantic.HttpUrl("https://example.com"), deque([Place("Bath")])])
def test_what_would_come_back_as_plain_data_is_refused(items, lossy):
    with pytest.raises(perdure.UnsupportedValue, match=type(lossy).__name__):
        items.put(NS, "a", {"held": lossy})


def test_a_class_that_is_gone_or_changed_is_an_error_that_names_it(blocking_rt, items, monkeypatch):
    items.put(NS, "home", {"at": Place("London")})
    name = f"{__name__}.Place"
    monkeypatch.delattr(sys.modules[__name__], "Place")
    for read in (lambda: items.get(NS, "home"), lambda: items.search(NS)):
        with pytest.raises(perdure.UnsupportedValue, match=rf"'home' in .*'ada'.* holds a {name}"):
            read()

    def read_as(cls):
        return PerdureStore(blocking_rt, classes={name: cls}).get(NS, "home").value["at"]

    town = dataclasses.make_dataclass("Town", ["city", ("size", int, 0)])
    assert read_as(town) == town("London")
    with pytest.raises(perdure.UnsupportedValue, match=rf"'home'.* as {name}: .* lacks zip"):
        read_as(dataclasses.make_dataclass("Area", ["city", "zip"]))
    with pytest.raises(perdure.UnsupportedValue, match="not a dataclass"):
        read_as(Path)
    with pytest.raises(perdure.UnsupportedValue, match="could not be found again"):
        items.put(NS, "local", {"at": town("Paris")})


def test_as_type_names_the_key_and_the_type_that_a_value_no_longer_fits(blocking_rt):
    agent = blocking_rt.spawn("ada")
    agent.remember("home", Place("London"))
    with pytest.raises(perdure.UnsupportedValue, match=r"'home' cannot be read as Area: .*zip"):
        agent.recall("home", as_type=dataclasses.make_dataclass("Area", [("zip", str)]))


def test_the_layout_of_a_later_release_is_neither_read_nor_written(blocking_rt, items):
    link_of(blocking_rt).call_blocking(DeclareKind("langgraph-store", 2))
    blocking_rt.spawn("langgraph-store", kind="langgraph-store")
    for call in (lambda: items.get(NS, "a"), lambda: items.put(NS, "a", {})):
        with pytest.raises(perdure.StoreTooNew, match="version 2"):
            call()


GRAPH = """
import itertools, perdure.sync
from langgraph.config import get_store
from langgraph.graph import StateGraph
from perdure.adapters.langgraph.store import PerdureStore
from langgraph.store.base import PutOp

def note(state):
    get_store().batch([PutOp(("users", name), "count", state) for name in ("ada", "bo")])

graph = StateGraph(dict).add_node(note).set_entry_point("note")
with perdure.sync.open_runtime("state.db") as rt:
    app = graph.compile(store=PerdureStore(rt))
    for n in itertools.count():
        app.invoke({"n": n})
        print(n, flush=True)
"""


def test_a_killed_graph_leaves_whole_batches_that_the_cli_shows():
    told = int(output_until_killed("-c", GRAPH, lines=5).split()[-1])
    with perdure.sync.open_runtime("state.db") as rt:
        one, other = (item.value["n"] for item in PerdureStore(rt).search(("users",)))
    assert one == other >= told
    shown = cli("agent", "memory", "langgraph-store", "--store", "state.db").stdout
    assert "entries/users.ada..count" in shown


def test_the_first_layout_still_opens():
    with perdure.sync.open_runtime(sample("adapters-1.json")) as rt:
        items = PerdureStore(rt, index=INDEX, classes={"shop.Place": Place})
        assert items.sweep_ttl() == 1
        [found] = items.search(("users",), query="tea")
        assert (found.namespace, found.key, found.score) == (NS, "drink", 1)
        assert found.value == {"text": "tea", "at": Place("London")}


def test_filters_are_joined_with_and_and_or(items):
    for key, shelf, left in (("tea", "top", 4), ("rice", "low", 9), ("salt", "top", 1)):
        items.put(("pantry",), key, {"shelf": shelf, "left": left, "$schema": key})
    low, few = {"shelf": "low"}, {"left": {"$lt": 2}}
    for wanted, found in [
        ({"$or": [low, few]}, ["rice", "salt"]),
        ({"$and": [{"shelf": "top"}, {"$or": [low, few]}]}, ["salt"]),
        ({"$or": [low, few], "shelf": "low"}, ["rice"]),
        ({"left": {"$or": [{"$lt": 2}, {"$eq": 4}]}}, ["salt", "tea"]),
        ({"$schema": "tea"}, ["tea"]),
    ]:
        assert sorted(keys(items.search((), filter=wanted))) == found, wanted
    for wanted in ({"$or": []}, {"$and": low}, {"$or": [1]}, {"$not": low}, {"$gt": 1}):
        with pytest.raises(perdure.Invalid):
            items.search((), filter=wanted)
