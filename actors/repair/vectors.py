"""Vectors, which go if their row is gone or has changed. A search makes them again."""

from dataclasses import replace

from perdure.actors.agents.agent import Agent, profile_key, state_key
from perdure.actors.agents.state import AgentState
from perdure.actors.indexes.kept import VECTORS, digest_of, source_key
from perdure.actors.pages.layout import Layout
from perdure.actors.repair.table import Table


def repair_vectors(table: Table) -> None:
    for name in table.names("agent/", VECTORS):
        prefix = Agent.prefix_of(name)
        for key, kept in table.under(prefix + VECTORS).items():
            if digest_of(table.found.rows.get(source_key(prefix, key), b"")) != kept.source:
                table.remove(key)
        if table.keys(prefix + VECTORS) and profile_key(name) in table:
            state = table.get(state_key(name)) or AgentState()
            table.save(state_key(name), replace(state, has_vectors=True))
    for name in table.names("pages/", VECTORS):
        prefix = Layout(name).prefix
        for key, kept in table.under(prefix + VECTORS).items():
            if (
                entry := table.get(source_key(prefix, key))
            ) is None or entry.version != kept.source:
                table.remove(key)
