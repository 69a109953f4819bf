"""A store as dal would have left it, with the first writes of two built-in writers in it."""

import json
import sqlite3
from contextlib import closing
from dataclasses import asdict
from typing import Any

from perdure.actors.core.records import Counters
from perdure.chaos.acks import appending_acks
from perdure.chaos.app import Subject
from perdure.chaos.writers import text_of

_REMEMBERS, _RECEIVES = "memory-0", "messages-0"
_NUMBERS = range(20)
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE agent_runtime_snapshot (
        id INTEGER PRIMARY KEY CHECK (id = 1), data TEXT NOT NULL, updated_at TEXT NOT NULL
    );
"""


def leave_store(subject: Subject) -> None:
    """Its writes count as acknowledged, so every check looks for them."""
    text = json.dumps(_snapshot(), indent=2)
    if subject.backend == "sqlite":
        with closing(sqlite3.connect(subject.store, isolation_level=None)) as connection:
            connection.executescript(_SCHEMA)
            connection.execute("INSERT INTO agent_runtime_snapshot VALUES (1, ?, '')", [text])
    else:
        subject.store.write_text(text)
    with appending_acks(subject.acks) as append:
        for name in (_REMEMBERS, _RECEIVES):
            for number in _NUMBERS:
                append((name, number))


def _snapshot() -> dict[str, Any]:
    memory = {str(number): {"String": text_of(number)} for number in _NUMBERS}
    return {
        "version": 1,
        "agent_contexts": {
            _REMEMBERS: _agent(_REMEMBERS, memory),
            _RECEIVES: _agent(_RECEIVES, {}),
        },
        "task_queue": [],
        "message_bus": [[_RECEIVES, _message(number)] for number in _NUMBERS],
        "evolution_store": {},
    }


def _agent(name: str, memory: dict[str, Any]) -> dict[str, Any]:
    return {
        "config": {"name": name, "agent_type": "ai", "role": "", "skills": []},
        "status": "idle",
        "memory": memory,
        "tasks": [],
        "message_queue": [],
        "performance_metrics": asdict(Counters()),
    }


def _message(number: int) -> dict[str, Any]:
    return {
        "message_id": f"msg_{number}",
        "sender_id": "dal",
        "message_type": "user",
        "content": {"String": text_of(number)},
    }
