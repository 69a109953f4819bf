"""Erasing what was deleted from a store's files."""

from pathlib import Path

from perdure.actors.agents.agent import STATES
from perdure.actors.agents.state import AgentState
from perdure.actors.core.machine import read_named
from perdure.actors.core.operation import Operation, operation
from perdure.actors.history.erasing import EraseForgotten
from perdure.admin.progress import Report, reporting, require_in_use
from perdure.engine import Engine


@operation("compact", "admin")
class Compact(Operation[Report]):
    """Rewrite the store's files, so that nothing purged or deleted is left in them.

    The earlier values of forgotten keys go from the history too, unless it is to be kept.
    """

    keep_history: bool = False

    async def perform(self, engine: Engine) -> Report:
        require_in_use(engine)
        with reporting(engine, "compacting") as progress:
            progress(0, 1)
            async for name, state in read_named(engine.backend, STATES, AgentState):
                if state.history and state.history.forgot and not self.keep_history:
                    await engine.call(EraseForgotten(name))
            if engine.node is not None:
                engine.node.indexes.clear()
            await engine.backend.compact()
        path = engine.opened.path
        kept = sorted(p for p in path.parent.iterdir() if _is_kept_copy(p, path)) if path else []
        warnings = [f"{copy} was left alone, and may hold what was purged" for copy in kept]
        if engine.opened.url:
            warnings.append("PostgreSQL's own log, replicas and backups may hold what was purged")
        return Report(engine.opened.location, await engine.backend.count(""), warnings)


def _is_kept_copy(file: Path, store: Path) -> bool:
    marks = (".v1", ".torn", ".foreign", ".damaged", ".repaired", ".before-restore-")
    rest = file.name.removeprefix(store.name)
    return rest != file.name and any(mark in rest for mark in marks)
