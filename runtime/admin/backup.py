"""Copying a store while it is in use."""

from pathlib import Path
from typing import Literal

from perdure.actors.core.operation import Operation, operation
from perdure.actors.core.records import Text
from perdure.admin.progress import Report, reporting, require_in_use
from perdure.engine import Engine
from perdure.persist.copying import copy_store
from perdure.persist.local.location import as_path
from perdure.persist.postgres.address import is_postgres, parse_address


@operation("backup", "admin", writes=False)
class Backup(Operation[Report]):
    """Write a consistent copy of the store to a file on its machine, or to a database."""

    target: Text
    backend: Literal["file", "sqlite"] | None = None
    overwrite: bool = False

    async def perform(self, engine: Engine) -> Report:
        in_database = is_postgres(self.target)
        target = self.target if in_database else Path(as_path(self.target)).absolute()
        if self.overwrite:
            # What a degraded server holds is worth saving, but not in place of a real backup.
            require_in_use(engine)
        with reporting(engine, "copying") as progress:
            rows = await copy_store(
                engine.backend,
                target,
                backend=self.backend,
                overwrite=self.overwrite,
                progress=progress,
            )
        shown = parse_address(self.target) if in_database else target
        return Report(str(shown), rows, engine.opened.warnings)
