"""Every operation that a link can carry: the actors', and those on the store as a whole."""

from perdure.actors import catalog
from perdure.actors.core.operation import INTERNAL, OPERATIONS
from perdure.admin import backup, check, compact, handover, progress, restore, status

MODULES = [*catalog.MODULES, backup, check, compact, handover, progress, restore, status]

__all__ = ["INTERNAL", "OPERATIONS"]
