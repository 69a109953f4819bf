"""A server must hold its store itself, so a holder that can do without it steps aside."""

from perdure.actors.core.operation import Operation, operation
from perdure.engine import Engine


@operation("ask_for_store", "admin", writes=False, internal=True)
class AskForStore(Operation[bool]):
    """Ask the holder to close the store, and tell whether it will."""

    async def perform(self, engine: Engine) -> bool:
        if engine.step_aside is None:
            return False
        engine.step_aside()
        return True
