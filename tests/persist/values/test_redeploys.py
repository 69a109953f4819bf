"""A value is read by a later version of its program."""

import sys
import textwrap
import types

import pytest

from perdure import Strict, UnsupportedValue
from perdure.persist.values import codec

HEAD = """
import enum
from dataclasses import dataclass, field
from decimal import Decimal
from typing import *
from pydantic import *
"""

PRICE = """
@dataclass
class Price:
    cents: int
    def __post_init__(self):
        self.cents *= 100
"""

MODEL = """
class Price(BaseModel):
    cents: int
    @field_validator("cents")
    def in_cents(cls, value):
        return value * 100
"""

DECISIONS = """
@dataclass
class Decision:
    by: str
class Approved(Decision): pass
class Rejected(Decision): pass
"""


@pytest.fixture
def deploy():
    """Runs source as a module, in place of the one before. Gives what evaluates in it."""
    running = []

    def start(source, name="shop"):
        for earlier in running:
            sys.modules.pop(earlier.__name__)
            for cls in vars(earlier).values():
                if isinstance(cls, type) and cls.__module__ == earlier.__name__:
                    # It lives on in caches, where a new process would not have it.
                    cls.__name__ = cls.__qualname__ = "Gone"
                    cls.__dataclass_fields__ = {}
        running[:] = [module := types.ModuleType(name)]
        sys.modules[name] = module
        exec(HEAD + textwrap.dedent(source), vars(module))
        return lambda expression: eval(expression, vars(module))

    yield start
    sys.modules.pop(running[0].__name__)


@pytest.mark.parametrize("source", [PRICE, MODEL], ids=["dataclass", "model"])
@pytest.mark.parametrize("module", ["shop", "billing"])
@pytest.mark.parametrize("name", ["Price", "Amount"])
@pytest.mark.parametrize("more", ["", "\n    note: str = ''"], ids=["same", "new field"])
def test_a_class_that_moved_or_was_renamed_runs_no_hook_again(deploy, source, module, name, more):
    source += "@dataclass\nclass Cart:\n    prices: list[Price]\n"
    text = codec.encode(deploy(source)("Cart([Price(cents=3)])"))
    new = deploy(source.replace("Price", name).replace("cents: int", "cents: int" + more), module)
    assert codec.decode(text, Strict[new("Cart")]) == new(f"Cart([{name}(cents=3)])")


@pytest.mark.parametrize("as_type", ["Decision", "Approved | Rejected"])
@pytest.mark.parametrize(("module", "name"), [("billing", "Rejected"), ("shop", "Declined")])
def test_a_look_alike_is_found_again(deploy, as_type, module, name):
    text = codec.encode(deploy(DECISIONS)("Rejected('a')"))
    new = deploy(DECISIONS.replace("Rejected", name), module)
    assert codec.decode(text, new(as_type.replace("Rejected", name))) == new(f"{name}('a')")


def test_a_look_alike_is_never_guessed(deploy):
    text = codec.encode(deploy(DECISIONS)("Rejected('a')"))
    new = deploy(DECISIONS.replace("class Rejected(Decision): pass", ""))
    with pytest.raises(UnsupportedValue, match=r"shop\.Rejected, and no such class is loaded"):
        codec.decode(text, new("Decision"))
    both = DECISIONS.replace("Approved", "Yes").replace("Rejected", "No")
    with pytest.raises(UnsupportedValue, match=r"could now be shop\.No or shop\.Yes"):
        codec.decode(text, deploy(both)("Yes | No"))
    new = deploy(both + "Rejected = No")
    assert codec.decode(text, new("Yes | No")) == new("No('a')")


def test_reading_imports_nothing(deploy, tmp_path, monkeypatch):
    toll = PRICE.replace("Price", "Toll")
    holder = "@dataclass\nclass Holder:\n    held: Any\n"
    text = codec.encode(deploy(toll + holder, "plugin")("Holder(Toll(3))"))
    (tmp_path / "plugin.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    new = deploy(holder)
    assert codec.decode(text, new("Holder")).held == {"cents": 300}
    with pytest.raises(UnsupportedValue, match=r"plugin\.Toll.*value\['held'\]"):
        codec.decode(text, Strict[new("Holder")])
    new = deploy(toll + holder)
    assert codec.decode(text, new("Holder")) == new("Holder(Toll(3))")


@pytest.mark.parametrize("head", ["@dataclass\nclass Line:", "class Line(BaseModel):"])
@pytest.mark.parametrize("form", [bytes, codec.plain])
def test_a_strict_read_names_a_field_that_is_gone(deploy, head, form):
    source = head + "\n    qty: int = 0\n@dataclass\nclass Order:\n    lines: list[Line]\n"
    text = form(codec.encode(deploy(source)("[Order([Line(qty=2)])]")))
    new = deploy(source.replace("qty", "count"))
    assert codec.decode(text, new("list[Order]")) == new("[Order([Line()])]")
    for as_type in (Strict[new("list[Order]")], list[Strict[new("Order")] | None]):
        with pytest.raises(UnsupportedValue, match=r"no field 'qty' @ value\[0\]\['lines'\]\[0\]"):
            codec.decode(text, as_type)


def test_a_field_whose_type_changed_is_checked(deploy):
    source = "class Size(enum.StrEnum):\n    S = 's'\n@dataclass\nclass Shirt:\n    size: %s\n"
    text = codec.encode(deploy(source % "str")("Shirt('s')"))
    new = deploy(source % "Size")
    assert codec.decode(text, new("Shirt")).size is new("Size.S")
    with pytest.raises(UnsupportedValue, match=r"expected int.*value\.size"):
        codec.decode(text, deploy(source % "int")("Shirt"))
    with pytest.raises(UnsupportedValue, match=r"required field missing @ value\.colour"):
        codec.decode(text, deploy(source % "str\n    colour: str")("Shirt"))


def test_a_new_derived_field_is_computed_and_the_others_stay(deploy):
    text = codec.encode(deploy(PRICE)("Price(3)"))
    source = PRICE.replace("int", "int\n    unit: str = field(init=False)")
    new = deploy(source + "        self.unit = 'EUR'")
    assert codec.decode(text, new("Price")) == new("Price(3)")


@pytest.mark.parametrize(
    "migration",
    [
        "    title: str = Field('', validation_alias=AliasChoices('title', 'name'))",
        """
    title: str = ""
    @model_validator(mode="before")
    def upgrade(cls, data):
        return {"title": data.get("name"), **data}
""",
    ],
    ids=["alias", "validator"],
)
def test_a_model_may_take_a_field_under_its_old_name(deploy, migration):
    text = codec.encode(deploy(MODEL + "    name: str")("Price(cents=3, name='tea')"))
    new = deploy(MODEL + migration)
    assert codec.decode(text, new("Price")) == new("Price(cents=3, title='tea')")


@pytest.mark.parametrize("name", ["Count", "Positive"])
@pytest.mark.parametrize("head", ["@dataclass\nclass Count:", "class Count(BaseModel):"])
def test_checks_that_the_writer_did_not_have_are_made(deploy, head, name):
    old = deploy(head + "\n    n: int")
    good, bad = codec.encode(old("Count(n=1)")), codec.encode(old("Count(n=-1)"))
    new = deploy(f"class {name}(BaseModel):\n    n: PositiveInt", "billing")
    assert codec.decode(good, new(name)).n == 1
    with pytest.raises(UnsupportedValue, match="greater than 0"):
        codec.decode(bad, new(name))


def test_a_named_tuple_is_read_by_its_names(deploy):
    text = codec.encode(deploy("class At(NamedTuple):\n    x: int\n    y: int")("At(1, 2)"))
    new = deploy("class At(NamedTuple):\n    y: int\n    x: int\n    z: int = 0")
    assert codec.decode(text, new("At")) == new("At(x=1, y=2)")
