"""A store and its actors, with the settings that they run under. `opening` starts one."""

from collections.abc import Callable
from dataclasses import dataclass

from perdure.actors.core.records import Skill
from perdure.actors.node import Node
from perdure.actors.system import System
from perdure.persist.backend import Backend
from perdure.persist.opening import Opened, Upgrade
from perdure.recall.choosing import meaning_for
from perdure.recall.functions import Loop
from perdure.settings import MEMORY, Settings


@dataclass(frozen=True)
class Readers:
    """What reads the files of other systems."""

    upgrade: Upgrade | None = None
    # From a path to the skills there, and warnings.
    skills: Callable[[str], tuple[list[Skill], list[str]]] = lambda path: ([], [])


@dataclass(frozen=True)
class Work:
    """How far a long operation has come."""

    what: str
    done: int
    total: int


class Engine(System):
    def __init__(
        self, opened: Opened, settings: Settings, readers: Readers | None = None, loop: Loop = None
    ) -> None:
        """`loop` is that of the program which opened it, for an async `embed`."""
        super().__init__(opened.backend, settings, _node_type(opened.backend))
        self.opened = opened
        self.settings = settings
        self.readers = readers or Readers()
        self.file_skills, self.skill_warnings = self.readers.skills(settings.skills_path)
        self.meaning = meaning_for(settings, loop)
        self.draining = False
        # Set by a holder that gives the store up to a server.
        self.step_aside: Callable[[], None] | None = None
        self.work: Work | None = None
        self.durable = opened.location != MEMORY and opened.degraded is None


def _node_type(backend: Backend) -> type[Node]:
    if backend.kind != "postgresql":
        return Node
    # Imported here, since it needs psycopg.
    from perdure.actors.cluster.node import ClusterNode

    return ClusterNode
