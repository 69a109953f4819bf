"""Verifying a store."""

from perdure.actors.core.operation import Operation, operation
from perdure.admin.progress import Report, reporting, require_in_use
from perdure.engine import Engine
from perdure.persist.copying import check_store


@operation("check", "admin", writes=False)
class Check(Operation[Report]):
    """Verify the store's files, and change nothing."""

    async def perform(self, engine: Engine) -> Report:
        # Imported here, since a start has no use for it.
        from perdure.actors.repair.row_types import check_row

        require_in_use(engine)
        with reporting(engine, "checking") as progress:
            rows = await check_store(engine.opened, progress=progress, check_row=check_row)
        return Report(engine.opened.location, rows, engine.opened.warnings)
