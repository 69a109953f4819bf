"""The code that handles an agent's inputs. It is attached by kind at each start, never stored."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from perdure.actors.core.checks import check_name
from perdure.api.turns.turn import Turn
from perdure.persist.errors import Invalid

Handler = Callable[[Turn], Awaitable[Any]]


@dataclass(frozen=True)
class Behavior:
    """A handler whose agents' state has a version. A bare function has version 1.

    Before an agent of an older version takes its next turn, `migrate(turn, old_version)` runs. Its
    writes and the new version are one commit, and the input is left for `handle`.
    """

    handle: Handler
    _: KW_ONLY
    version: int = 1
    migrate: Callable[[Turn, int], Awaitable[object]] | None = None

    def __post_init__(self) -> None:
        if not callable(self.handle):
            raise Invalid(f"a behavior is a function of a turn, not {self.handle!r:.60}")
        if type(self.version) is not int or self.version < 1:
            raise Invalid(f"version must be a whole number from 1, not {self.version!r:.60}")
        if self.version > 1 and not callable(self.migrate):
            raise Invalid("a behavior with a version above 1 needs a migrate function")


Behaviors = Mapping[str, Handler | Behavior]


def by_kind(given: Behaviors | None) -> dict[str, Behavior]:
    if not isinstance(given, Mapping | None):
        raise Invalid(f"behaviors must be a dict from kinds to functions, not {given!r:.60}")
    for kind in given or {}:
        check_name(kind, "a kind")
    return {k: b if isinstance(b, Behavior) else Behavior(b) for k, b in (given or {}).items()}
