"""Which classes the saver keeps, why it refuses others, and what it needs of LangGraph."""

import enum
import subprocess
import sys
from dataclasses import dataclass, field
from typing import Any

import pytest
from pydantic import BaseModel

import perdure
from perdure.adapters.langgraph import PerdureSaver
from tests.runtime.adapters.langgraph_graphs import on, put, values_at


@dataclass
class Counted:
    words: str
    length: int = field(init=False, default=0)


class Draft(BaseModel):
    class Stage(enum.Enum):
        DONE = "done"

    stage: Stage | None = None
    earlier: dict[Stage, list[Stage]] = {}
    counted: Counted | None = None
    anything: Any = None


DONE = Draft.Stage.DONE


@pytest.mark.parametrize(
    "draft", [Draft(stage=DONE), Draft(earlier={DONE: [DONE]}), Draft(counted=Counted("a"))]
)
def test_a_model_brings_back_the_classes_of_its_fields(blocking_rt, draft):
    put(PerdureSaver(blocking_rt), on(), drafts=[draft])
    assert values_at(PerdureSaver(blocking_rt), on()) == {"drafts": [draft]}


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (DONE, "Stage. It finds only classes at the top of a module"),
        (Draft(stage=DONE, anything=DONE), "Stage. It finds only classes"),
        (Counted("a"), "'length' has init=False"),
        ({(1, 2)}, "which a set cannot hold"),
    ],
)
def test_what_would_come_back_bare_is_refused_with_its_reason(blocking_rt, value, reason):
    with pytest.raises(perdure.UnsupportedValue, match=reason):
        put(PerdureSaver(blocking_rt), on(), value=value)


WITHOUT_PRIVATE_NAMES = """
import langgraph.checkpoint.memory, langgraph.graph  # which use those names themselves
from langgraph.checkpoint import base
from langgraph.checkpoint.serde import encrypted, types
for name in [name for name in vars(types) if name.startswith("_Transcript")]:
    delattr(types, name)
del base.TranscriptConflictError

import perdure.sync
from perdure.adapters.langgraph import PerdureSaver
with perdure.sync.open_runtime("memory:") as rt:
    saver, checkpoint = PerdureSaver(rt), base.empty_checkpoint() | {"channel_values": {"n": 1}}
    config = saver.put({"configurable": {"thread_id": "t"}}, checkpoint, {}, {})
    print(saver.get_tuple(config).checkpoint["channel_values"])
"""


def test_the_saver_works_without_langgraphs_private_names():
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_PRIVATE_NAMES], text=True)
    assert printed == "{'n': 1}\n"
