"""`perdure agent serve --behavior` with a file that knows nothing of perdure."""

import sys
from pathlib import Path

import pytest

import perdure
from perdure.server.loading import load_program
from tests.support import ROOT

PROGRAM = """
from tests.runtime.adapters.durable.scripted import BUILDERS, in_turn

async def look(item: str) -> str:
    return item + "-found"

def build():
    return BUILDERS[{framework!r}](in_turn([("look", {{"item": "hat"}})]), [look])

helper = build()
"""


def test_a_frameworks_agent_is_served(framework, serve):
    Path("shop.py").write_text(PROGRAM.format(framework=framework))
    server = serve("ada", "--behavior", "shop.py", env={"PYTHONPATH": str(ROOT)})
    with perdure.sync.connect(server.url) as rt:
        assert rt.ask("ada", "Where is my hat?") == "hat-found"
        assert len(rt.agent("ada").log("conversation")) == 1


def loaded(more, name=""):
    Path("shop.py").write_text(PROGRAM.format(framework="pydantic_ai") + more)
    return load_program("shop.py" + name)


def test_one_of_several_is_chosen_by_its_name(monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    with pytest.raises(perdure.Invalid, match=r"several agents; name one, as in shop\.py:other"):
        loaded("other = build()")
    assert loaded("other = build()", ":other").served
    assert loaded("agent = build()").served
    assert list(loaded("behaviors = {'a': helper, 'b': build()}").by_kind) == ["a", "b"]
    by_hand = "del look\nasync def answer(t):\n    return await helper.run(t.body)"
    assert loaded(by_hand).served.handle.__name__ == "answer"
