"""Every error that perdure raises. The type says what the caller can do about it."""


class Error(Exception):
    """The base of perdure's errors."""


class Invalid(Error, ValueError):
    """An argument, a request or a setting is malformed. Nothing changed."""


class NotFound(Error, LookupError):
    """The agent, queue, task or other thing that was named does not exist."""


class Conflict(Error):
    """The request contradicts what is stored. Nothing changed."""


class LeaseLost(Conflict):
    """The turn was ended from outside, and none of its effects are applied."""


class TaskFailed(Error):
    """The task failed for good, or was evicted, dropped or cancelled."""


class Deadlock(Error):
    """The wait leads back to an agent that holds for it, and so could never end."""


class Diverged(Error):
    """The behavior's code has changed what a finished part of its turn did."""


class TurnCancelled(BaseException):
    """Raised at a wait. What the behavior does on its way out is committed."""


class GiveUp(Error):
    """A behavior raises it to make a dead letter of its input at once."""


class RetryAfter(Error):
    """A behavior raises it to get its input again after so many seconds, at no attempt's cost."""

    def __init__(self, seconds: float) -> None:
        if type(seconds) not in (int, float) or not 0 <= seconds <= 10**12:
            raise Invalid(f"seconds must be a number from 0, not {seconds!r:.60}")
        super().__init__(seconds)
        self.seconds = seconds


class TimedOut(Error, TimeoutError):
    """The timeout passed first. What was waited for may still come."""


class QueueFull(Error):
    """The inbox or task queue is at its cap and refuses more. Nothing was queued."""


class UnsupportedValue(Error, TypeError):
    """The value could not come back as it went in, or is not of the type asked for."""


class TooLarge(Error, ValueError):
    """The input is past a limit of size or nesting. Nothing changed."""


class ProjectFull(TooLarge):
    """The project's pages and kept versions are at its quota. Nothing changed."""


class NotAllowed(Error):
    """The token is missing or unknown, or its role does not cover the operation."""


class PrologError(Error):
    """A clause or a goal was refused, failed or ran too long. Nothing changed."""

    @property
    def kind(self) -> str:
        """The message's first word, such as `syntax_error`, `unsafe_goal` or `timeout`."""
        return str(self).partition(":")[0]


class StoreLocked(Error):
    """Another runtime holds the store."""


class StoreDamaged(Error):
    """The store's files fail their checks. They were left as they are."""


class StoreTooNew(Error):
    """A later release wrote the store. It was left as it is."""


class StoreUnavailable(Error):
    """The store cannot be used at present. The call changed nothing, and can be repeated."""


class OutcomeUnknown(Error):
    """The change may or may not be stored. Repeat the call with the same idempotency key."""


def error_named(name: str) -> type[Error]:
    """For one that another process has raised. An unknown name gives the base."""
    found = globals().get(name)
    return found if isinstance(found, type) and issubclass(found, Error) else Error


DAMAGE_CURE = "restore a backup, or salvage what can be read with `perdure check --repair`"


def damage_at(path: object, offset: int, reason: str) -> StoreDamaged:
    return StoreDamaged(f"{path} is damaged at offset {offset}: {reason}; {DAMAGE_CURE}")
