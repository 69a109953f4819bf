"""Forgetting a key, and erasing from the history what was forgotten."""

from perdure.actors.agents import memory
from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.core.machine import read_record
from perdure.actors.core.operation import operation
from perdure.actors.history.records import Stored
from perdure.actors.history.views import LOG, MEMORY
from perdure.persist import keys
from perdure.persist.values import records
from perdure.persist.values.records import NULL


async def _stored(agent: Agent) -> dict[str, bytes]:
    """Those that have expired but are not yet removed too, and the one of this change."""
    prefix = agent.prefix + "history/"
    found: dict[str, bytes | None] = dict(await agent.rows.scan(prefix))
    found |= {key: text for key, text in agent.rows.writes.items() if key.startswith(prefix)}
    return {key: text for key, text in sorted(found.items()) if text is not None}


def _scrub(entry: Stored, rows: set[str]) -> None:
    """A value has come from an input or a step, so what a turn was given goes with it."""
    for row in rows:
        is_written = row not in entry.gone
        if entry.was.get(row):
            del entry.was[row]
            entry.erased.append(row)
        if is_written and not row.startswith("log-start/"):
            entry.now.pop(row, None)
            entry.is_scrubbed = True


def _blank(entry: Stored) -> None:
    entry.body = entry.result = entry.metadata = NULL
    entry.body_in = entry.result_in = entry.resumed = entry.traceback = None
    entry.steps, entry.error, entry.is_scrubbed = {}, entry.error and "(erased)", True


async def erase(agent: Agent, only: str | None = None) -> None:
    """Each row's values from before it was last deleted, or those of one row."""
    if (extent := agent.state.history) is None:
        return
    texts = await _stored(agent)
    found = {key: read_record(key, text, Stored) for key, text in texts.items()}
    doomed, inputs = set[str](), set[str | None]()
    for entry in reversed(found.values()):
        doomed.update(row for row in entry.gone if only in (None, row))
        touched = doomed.intersection((*entry.was, *entry.same))
        trimmed = {"log-start/" + row.split("/")[1] for row in touched if row.startswith(LOG)}
        _scrub(entry, touched | trimmed.intersection(entry.was))
        if entry.is_scrubbed:
            inputs.add(entry.input_id)
    for key, entry in found.items():
        if entry.input_id is not None and entry.input_id in inputs:
            _blank(entry)
        if entry.is_scrubbed or entry.erased:
            agent.rows.put(key, text := records.dump(entry))
            extent.size_bytes += len(text) - len(texts[key])
    agent.edit()
    extent.forgot &= only is not None


@operation("forget", "member", tool=True)
class Forget(ForAgent[None]):
    """Remove a key from an agent's memory, if it is there. `purge` erases its earlier values."""

    agent: str
    key: str
    idempotency_key: str | None = None
    purge: bool = False

    async def apply(self, agent: Agent) -> None:
        agent.require()
        memory.write(agent, self.key, None)
        if self.purge:
            await agent.record_change()
            await erase(agent, MEMORY + keys.escape(self.key))


@operation("erase_forgotten", "admin", internal=True)
class EraseForgotten(ForAgent[None]):
    agent: str

    async def apply(self, agent: Agent) -> None:
        await erase(agent)
