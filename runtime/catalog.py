"""Every operation and letter. Importing a module is what declares those in it."""

from perdure import operating
from perdure.actors import hosting, inbox, lifecycle, memory, retry, skills, tasks, tokens
from perdure.actors.operation import OPERATIONS

MODULES = (hosting, inbox, lifecycle, memory, operating, retry, skills, tasks, tokens)

__all__ = ["OPERATIONS"]
