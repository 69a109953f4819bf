import json
import math
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import perdure
from tests.support import SAMPLES, bodies, sample

DESK, CHECKER = "agent_1772442900123456789", "agent_1772442960987654321"


def snapshot(name="serve"):
    return json.loads((SAMPLES / "dal" / f"{name}.json").read_text())


def as_dal_wrote_it(store, content):
    if store.suffix == ".json":
        store.write_text(json.dumps(content, indent=2))
        return
    with closing(sqlite3.connect(store)) as db, db:
        db.execute("PRAGMA journal_mode=WAL")
        db.execute(
            "CREATE TABLE agent_runtime_snapshot (id INTEGER PRIMARY KEY CHECK (id = 1),"
            " data TEXT NOT NULL, updated_at TEXT NOT NULL)"
        )
        db.execute(
            "INSERT INTO agent_runtime_snapshot VALUES (1, ?, '2026-03-02 09:20:00')",
            [json.dumps(content)],
        )


async def test_a_served_agents_store_migrates_whole(store):
    as_dal_wrote_it(store, snapshot())
    for _ in range(2):
        async with perdure.open_runtime(store) as rt:
            desk, checker = rt.agent(DESK), rt.agent(CHECKER)
            assert [agent.name for agent in await rt.agents()] == [DESK, CHECKER, "maria"]
            assert await desk.recall("reminder_days") == [7, 21]
            assert len(await desk.memory()) == 6
            assert [(task.id, task.priority) for task in await desk.tasks()] == [
                ("task_1772443020000", "high"),
                ("task_1772443080000", "low"),
            ]
            assert (await rt.task("reconcile-feb")).body == "Reconcile the February statement"
            [message] = await checker.messages()
            assert (message.id, message.sender, message.type, message.body) == (
                "msg_1772443200000",
                DESK,
                "direct_communication",
                {"invoice": "INV-1042", "amount": 418.5},
            )
            assert message.metadata["timestamp"] == "2026-03-02T09:20:00.000128340+00:00"
            assert bodies(await rt.agent("maria").messages()) == ["INV-1042 is 9 days overdue."]
            assert (await rt.agent("maria").info()).kind == "mailbox"
            assert await checker.evolution() == {"generation": 2, "match_rate": 0.94}
            info = await checker.info()
            assert (info.label, info.kind, info.status) == ("ledger-checker", "ai", "active")
            config = info.metadata["config"]
            assert config["metadata"] == {"team": "accounts"}
            assert config["resource_budget"] == {
                "max_wall_clock_ms": 60000,
                "max_total_tokens": 20000,
            }
            assert config["lifecycle"]["on_create"] == 'log::info("ledger", "ready");'
            assert (await desk.info()).skills == ("office", "invoice_triage")
            [skill] = [skill for skill in await rt.skills() if skill.name == "invoice_triage"]
            assert (skill.category, skill.tools) == ("office", ("read_file", "search"))
    assert Path(f"{store}.v1").exists()


async def test_values_become_natural_python_values():
    path = sample("dal/all-values.json")
    async with perdure.open_runtime(path) as rt:
        [agent] = await rt.agents()
        memory = await agent.memory()
        assert (await agent.info()).kind == "custom:fixture"
    expected = {
        "array": [0.5, False],
        "bool_false": False,
        "bool_true": True,
        "closure": "<closure closure_0>",
        "float": 2.5,
        "float_large": 1e300,
        "float_negative_zero": -0.0,
        "float_small": 1e-7,
        "float_whole": 3.0,
        "int": 42,
        "int_max": 2**63 - 1,
        "int_min": -(2**63),
        "list": [1, "two", None],
        "list_empty": [],
        "map": {"b": [{}], "a": 1},
        "map_tag_like_key": {"Int": 7},
        "null": None,
        "option_none": None,
        "option_some": "here",
        "option_some_none": None,
        "option_some_null": None,
        "result_both": {"ok": 1, "err": "partial"},
        "result_err": {"ok": None, "err": "timed out"},
        "result_ok": {"ok": 1, "err": None},
        "set_empty": set(),
        "string": 'quote " backslash \\ newline \n tab \t nul \0 é 🙂',
        "string_empty": "",
        "string_null_word": "Null",
        "struct": {"x": 3, "y": -4, "_type": "Point"},
    }
    assert memory.pop("set") == {"red", "green", "blue"}
    assert repr(memory) == repr(expected)
    assert Path(f"{path}.v1").read_bytes() == (SAMPLES / "dal" / path.name).read_bytes()


async def test_an_empty_snapshot_migrates():
    async with perdure.open_runtime(sample("dal/empty.json")) as rt:
        assert await rt.agents() == []


async def test_a_snapshot_poisoned_by_nan_loads_with_a_warning(caplog):
    async with perdure.open_runtime(sample("dal/nan-poisoned.json")) as rt:
        [agent] = await rt.agents()
        assert math.isnan(await agent.recall("last_reading"))
        assert await agent.recall("site") == "greenhouse 2"
        assert bodies(await agent.tasks()) == ["Recalibrate the probe"]
        assert bodies(await agent.messages()) == ["The probe is unplugged."]
        assert any("last_reading" in warning for warning in (await rt.status()).warnings)
    assert "last_reading" in caplog.text


async def test_repeated_ids_odd_spellings_and_unknown_fields_are_all_kept(store):
    content = snapshot()
    task, message = content["task_queue"][0][1], content["message_bus"][0][1]
    content["task_queue"] += [
        [
            DESK,
            task | {"description": "twin", "priority": "asap", "assigned_at": "noon", "extra": 1},
        ],
        [DESK, task | {"description": "done", "status": "completed"}],
        ["stranger", task | {"task_id": "t"}],
    ]
    content["agent_contexts"][DESK]["message_queue"] = [message | {"content": {"Int": 1}}]
    content["agent_contexts"][DESK]["memory"]["big"] = {"String": "x" * 5_000_000}
    content["evolution_store"]["ghost"] = {"n": {"Int": 1}}
    as_dal_wrote_it(store, content)
    async with perdure.open_runtime(store) as rt:
        desk = rt.agent(DESK)
        assert [(m.id, m.body) for m in await desk.messages()] == [
            ("msg_1772443140000", 1),
            ("msg_1772443140000", "Which invoices are overdue?"),
        ]
        first, _, twin = await desk.tasks()
        assert (twin.id, twin.priority) == (first.id, "medium")
        assert {
            "priority": "asap",
            "assigned_at": "noon",
            "extra": 1,
        }.items() <= twin.metadata.items()
        with pytest.raises(perdure.Conflict, match="several tasks"):
            await rt.task(twin.id)
        assert (await rt.task(twin.ref)).body == "twin"
        assert [task["description"] for task in await desk.log("dal_finished_tasks")] == ["done"]
        assert len(await desk.recall("big")) == 5_000_000
        assert len(await rt.agent("stranger").tasks()) == 1
        assert await rt.agent("ghost").evolution() == {"n": 1}


async def test_a_snapshot_saved_on_windows_migrates():
    path = sample("dal/serve.json")
    path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    async with perdure.open_runtime(path) as rt:
        assert await rt.agent(DESK).recall("customer") == "Harbour Bakery"


async def test_a_wrong_type_is_named_and_the_file_is_left_alone():
    content, path = snapshot(), Path("state.json")
    content["agent_contexts"][DESK]["memory"]["open_invoices"] = {"Int": "three"}
    as_dal_wrote_it(path, content)
    with pytest.raises(perdure.StoreDamaged, match=r"memory\.open_invoices should be int"):
        async with perdure.open_runtime(path):
            pass
    assert json.loads(path.read_text()) == content
