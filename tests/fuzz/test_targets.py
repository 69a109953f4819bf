"""The fuzzers' targets on their first inputs, and on each kind of input that has broken one."""

import pytest

from perdure.compat.dal import importer as dal
from perdure.compat.dal.salvage import salvage_dal
from perdure.persist.errors import StoreDamaged
from perdure.persist.file.journal import Journal
from perdure.persist.salvage.findings import Findings
from tests.fuzz.targets import JOURNAL, SAMPLES, TARGETS, sealed


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_takes_its_seeds_whole_and_cut_short(name):
    target, seeds = TARGETS[name]
    assert seeds
    for seed in seeds:
        for end in (len(seed), len(seed) // 2, 0):
            target(seed[:end])


@pytest.mark.parametrize("body", [b'7,"put":{', b'[,"put":{', b'[],"put":{\t"\xff":1'])
def test_a_batch_with_a_right_checksum_and_a_wrong_layout_is_damage(body):
    journal = Journal.parse(JOURNAL, sealed(b'"delete":%b}}\n' % body))
    with pytest.raises(StoreDamaged, match="not laid out"):
        list(journal.writes())


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('"tasks_failed": 0', '"tasks_failed": ' + "9" * 20, "tasks_failed is out of range"),
        ('"Float": 418.5', '"Float": ' + "9" * 400, "too large"),
        ('"customer":', r'"\ud800":', "memory is not Unicode"),
        ('"agent_1772442900123456789":', r'"\ud800":', "agent_contexts is not Unicode"),
        ('"serve_agent_id":', r'"\ud800":', "the snapshot is not Unicode"),
    ],
    ids=["counter", "float", "key", "agent", "field"],
)
def test_a_number_or_name_that_dal_cannot_have_written_is_damage(old, new, reason):
    text = (SAMPLES / "dal" / "serve.json").read_text()
    with pytest.raises(StoreDamaged, match=reason):
        dal.upgrade(text.replace(old, new, 1).encode())


def salvaged_from_dal(old, new):
    text = (SAMPLES / "dal" / "serve.json").read_text()
    salvage_dal("state.json", text.replace(old, new, 1).encode(), found := Findings())
    assert b'"Harbour Bakery"' in found.rows.values()
    return found


def test_a_field_of_dals_that_comes_twice_is_listed_as_lost():
    found = salvaged_from_dal('"version": 1,', '"version": 1,\n  "a": 1,\n  "a": 2,\n  \0')
    assert "not known where this belongs" in found.lost[0].reason


@pytest.mark.parametrize("name", [r'"\ud800"', "9" * 5000], ids=["surrogate", "number"])
def test_an_agent_of_dals_with_no_readable_name_keeps_its_memory(name):
    old = '"agent_1772442900123456789": {\n      "agent_id": "agent_1772442900123456789"'
    found = salvaged_from_dal(old, '\0\0\0\n      "agent_id": ' + name)
    assert "lost+found" in found.warnings[0]
