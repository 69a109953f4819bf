"""The code that handles an agent's inputs. It is attached by kind at each start, never stored."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from perdure.actors.core.checks import NUMBER_MAX, check_fields, check_name
from perdure.actors.scheduling.leases import Rule
from perdure.api.turns.turn import Turn
from perdure.persist.errors import Invalid

Handler = Callable[[Turn], Awaitable[Any]]


def _require_count(value: object, name: str) -> None:
    if type(value) is not int or not 1 <= value <= NUMBER_MAX:
        raise Invalid(f"{name} must be a whole number from 1, not {value!r:.60}")


@dataclass(frozen=True, kw_only=True)
class Retry:
    """How a kind's failed turns are tried again. What is left out follows the settings.

    The first wait is `delay` seconds, and each next one twice that, with jitter, up to `max_delay`.
    An error of a class in `give_up_on` makes a dead letter at once.
    """

    attempts: int | None = None
    delay: float | None = None
    max_delay: float | None = None
    give_up_on: tuple[type[BaseException], ...] = ()

    def __post_init__(self) -> None:
        if self.attempts is not None:
            _require_count(self.attempts, "attempts")
        check_fields(Rule("", delay=self.delay, max_delay=self.max_delay))
        given: Any = self.give_up_on
        classes = tuple(given) if isinstance(given, tuple | list | set) else (given,)
        if not all(isinstance(cls, type) and issubclass(cls, BaseException) for cls in classes):
            raise Invalid(f"give_up_on must be classes of exceptions, not {given!r:.60}")
        object.__setattr__(self, "give_up_on", classes)


@dataclass(frozen=True)
class Behavior:
    """A handler whose agents' state has a version. A bare function has version 1.

    Before an agent of an older version takes its next turn, `migrate(turn, old_version)` runs. Its
    writes and the new version are one commit, and the input is left for `handle`.

    `concurrency` is how many of its turns may run at once.
    """

    handle: Handler
    _: KW_ONLY
    version: int = 1
    migrate: Callable[[Turn, int], Awaitable[object]] | None = None
    retry: Retry | None = None
    concurrency: int | None = None

    def __post_init__(self) -> None:
        if not callable(self.handle):
            raise Invalid(f"a behavior is a function of a turn, not {self.handle!r:.60}")
        _require_count(self.version, "version")
        if self.concurrency is not None:
            _require_count(self.concurrency, "concurrency")
        if not isinstance(self.retry, Retry | None):
            raise Invalid(f"retry must be a perdure.Retry, not {self.retry!r:.60}")
        if self.version > 1 and not callable(self.migrate):
            raise Invalid("a behavior with a version above 1 needs a migrate function")


Behaviors = Mapping[str, Handler | Behavior]


def by_kind(given: Behaviors | None) -> dict[str, Behavior]:
    if not isinstance(given, Mapping | None):
        raise Invalid(f"behaviors must be a dict from kinds to functions, not {given!r:.60}")
    for kind in given or {}:
        check_name(kind, "a kind")
    return {k: b if isinstance(b, Behavior) else Behavior(b) for k, b in (given or {}).items()}


def rules_of(behaviors: Mapping[str, Behavior]) -> tuple[Rule, ...]:
    return tuple(
        Rule(kind, retry.attempts, retry.delay, retry.max_delay, behavior.concurrency)
        for kind, behavior in behaviors.items()
        if (retry := behavior.retry or Retry()) != Retry() or behavior.concurrency
    )
