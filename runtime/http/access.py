"""What a token decides: what may be called, who a write is by, and which projects are reached."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from perdure.actors.core.operation import ROLES, Operation, Role
from perdure.actors.events import Events
from perdure.actors.registry.tokens import TokenRole
from perdure.links.link import Link
from perdure.persist.errors import NotAllowed, NotFound

R = TypeVar("R")

APPROVERS_ONLY = "this token may only list and decide approvals"

_FOR_APPROVERS = frozenset(("list_approvals", "page_approvals", "get_decision", "decide"))


@dataclass(frozen=True)
class Caller:
    role: TokenRole
    # The token's name. A local caller with no token has none, and says who it is.
    name: str | None = None
    # None is every project.
    projects: Sequence[str] | None = None
    # From the request's `traceparent` and `tracestate`.
    trace: str | None = None

    def may(self, needed: Role, operation: str | None = None) -> bool:
        if self.role == "approver":
            return operation in _FOR_APPROVERS
        return ROLES.index(self.role) >= ROLES.index(needed)

    def reaches(self, project: str | None) -> bool:
        return self.projects is None or project is None or project in self.projects


class CallersLink:
    """Holds an operation's `actor`, `by`, `project` and `projects` to what its caller may give."""

    def __init__(self, link: Link, caller: Caller) -> None:
        self._link = link
        self._caller = caller

    async def call(self, op: Operation[R]) -> R:
        result: Any = await self._link.call(self._held(op))
        if isinstance(result, Events) and self._caller.projects is not None:
            seen = [e for e in result.events if self._caller.reaches(e.about.get("project"))]
            result = replace(result, events=seen)
        return result  # type: ignore[no-any-return]

    def _held(self, op: Any) -> Any:
        caller, given = self._caller, vars(op)
        if caller.role == "approver" and op.spec.name not in _FOR_APPROVERS:
            raise NotAllowed(APPROVERS_ONLY)
        if not caller.reaches(given.get("project")):
            # The same whether or not it exists.
            raise NotFound(f"there is no project named {op.project!r}")
        if "actor" in given and caller.name is not None:
            op = replace(op, actor=caller.name)
        if "by" in given and caller.name is not None:
            op = replace(op, by=caller.name)
        if "projects" in given and caller.projects is not None:
            wanted = caller.projects if op.projects is None else op.projects
            op = replace(op, projects=[*filter(caller.reaches, wanted)])
        # A turn belongs to the trace of its input, not to that of a worker's polling.
        if caller.trace and given.get("trace", "") is None and not given.get("lease"):
            op = replace(op, trace=caller.trace)
        return op
