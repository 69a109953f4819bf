import importlib
import pickle

import pytest

import perdure
from tests.released import listings, names
from tests.released.contents import ERRORS, PICKLED, RECORDS
from tests.released.listings import breaks, read


def test_every_call_flag_route_and_tool_is_still_there(release):
    assert breaks(read(release / "surface.txt"), read(listings.SURFACE)) == []


def test_records_and_adapters_are_built_as_before(release):
    assert breaks(read(release / "constructors.txt"), listings.constructors()) == []


def test_letters_operations_and_steps_keep_their_names(release, url):
    assert breaks(read(release / "names.txt"), names.known_to_a_node(url)) == []


@pytest.mark.parametrize(
    ("today", "broken"),
    [
        (["f", "f(a) at 0", "f(b) named", "f(c) named"], False),
        (["f", "f(a) at 0 required", "f(b) at 1"], False),
        (["f(a) at 0 required", "f(b) named"], True),
        (["f", "f(a) at 0 required"], True),
        (["f", "f(a) at 1 required", "f(b) named"], True),
        (["f", "f(a) at 0 required", "f(b) named required"], True),
        (["f", "f(a) at 0 required", "f(b) named", "f(c) named required"], True),
    ],
)
def test_what_counts_as_a_break(today, broken):
    assert bool(breaks(["f", "f(a) at 0 required", "f(b) named"], today)) == broken


def test_classes_are_found_where_they_were_stored(release):
    for module, name in (line.split(":") for line in read(release / "classes.txt")):
        assert getattr(importlib.import_module(module), name).__name__ == name


def test_pickles_load(release):
    for name, data in pickle.loads((release / "pickles.pickle").read_bytes()).items():
        loaded, expected = pickle.loads(data), PICKLED[name]
        assert type(loaded) is type(expected)
        assert loaded.args == expected.args if name in ERRORS else loaded == expected


def test_records_are_stored_under_their_public_names():
    for name, record in RECORDS.items():
        assert (type(record).__module__, getattr(perdure, name)) == ("perdure", type(record))
        assert pickle.loads(pickle.dumps(record)) == record
