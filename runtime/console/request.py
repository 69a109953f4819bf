"""One request of a signed-in browser: what it asks for, what it may do, and its reply."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from perdure.actors.core.operation import DECLARED, ROLES, Operation
from perdure.console.monitor import Monitor
from perdure.console.sessions import Session
from perdure.console.templating import render
from perdure.console.urls import url
from perdure.http.access import CallersLink
from perdure.http.guard import CONSOLE
from perdure.links.link import Link
from perdure.persist.errors import Invalid, NotAllowed

T = TypeVar("T")

ROWS = 50
# One more than is shown tells whether a list goes on.
ASKED = ROWS + 1


@dataclass(frozen=True)
class Paged(Generic[T]):
    """Part of a list, with the addresses of its other parts."""

    rows: Sequence[T]
    first: str | None = None
    previous: str | None = None
    next: str | None = None
    last: str | None = None
    # Such as "51 to 100 of 500", where the list's length is known.
    place: str | None = None


@dataclass(frozen=True)
class ConsoleRequest:
    http: Request
    form: Mapping[str, str]
    session: Session
    monitor: Monitor
    _link: Link

    def __getitem__(self, name: str) -> str:
        if (value := self.get(name)) is None:
            raise Invalid(f"the address lacks its {name!r}")
        return value

    def get(self, name: str) -> str | None:
        return self.http.query_params.get(name)

    def number(self, name: str) -> int | None:
        if (text := self.get(name)) is None:
            return None
        if not (text.isdecimal() and len(text) < 12):
            raise Invalid(f"{name} must be a whole number, not {text!r:.40}")
        return int(text)

    def field(self, name: str) -> str:
        if name not in self.form:
            raise Invalid(f"the form lacks its {name!r}")
        return self.form[name]

    def may(self, operation: str) -> bool:
        needed = DECLARED[operation].spec.role
        return ROLES.index(self.session.caller.role) >= ROLES.index(needed)

    def require(self, operation: str) -> None:
        if not self.may(operation):
            needed, role = DECLARED[operation].spec.role, self.session.caller.role
            raise NotAllowed(f"this needs the {needed} role, and you are signed in as {role}")

    async def call(self, op: Operation[T]) -> T:
        self.require(op.spec.name)
        return await CallersLink(self._link, self.session.caller).call(op)

    @property
    def offset(self) -> int:
        return self.number("offset") or 0

    def _here(self, **changed: object) -> str:
        screen = self.http.scope["path"].removeprefix(CONSOLE)
        return url(screen, **{**self.http.query_params, **changed})

    def by_offset(self, rows: Sequence[T], size: int = ROWS) -> Paged[T]:
        """`rows` begin at the offset, and are more than `size` if the list goes on."""
        offset = self.offset
        return Paged(
            rows[:size],
            previous=self._here(offset=max(0, offset - size) or None) if offset else None,
            next=self._here(offset=offset + size) if len(rows) > size else None,
        )

    def part_of(self, rows: Sequence[T], size: int = ROWS) -> Paged[T]:
        paged, offset, total = self.by_offset(rows[self.offset :], size), self.offset, len(rows)
        return replace(
            paged,
            first=paged.previous and self._here(offset=None),
            last=paged.next and self._here(offset=(total - 1) // size * size),
            place=f"{offset + 1:,} to {offset + len(paged.rows):,} of {total:,}",
        )

    def by_cursor(
        self, rows: Sequence[T], cursor_of: Callable[[T], object], name: str = "after"
    ) -> Paged[T]:
        """For `ASKED` rows. The next part goes on from the last one that is shown."""
        return Paged(
            rows[:ROWS],
            first=None if self.get(name) is None else self._here(**{name: None}),
            next=self._here(**{name: cursor_of(rows[ROWS - 1])}) if len(rows) > ROWS else None,
        )

    def show(self, template: str, status: int = 200, /, **values: Any) -> Response:
        notice, self.session.notice = self.session.notice, None
        return render(
            template,
            status,
            caller=self.session.caller,
            csrf=self.session.csrf,
            may=self.may,
            health=self.monitor.health(),
            notice=notice,
            **values,
        )

    def confirm(
        self, operation: str, question: str, effect: str, verb: str, back: str, **query: object
    ) -> Response:
        """The answer is posted to the same address, with `query` added."""
        self.require(operation)
        values = {"question": question, "effect": effect, "verb": verb, "back": back}
        return self.show("confirm", action=self._here(**query), **values)

    def done(self, notice: str, then: str) -> Response:
        self.session.notice = notice
        return RedirectResponse(then, 303)


Handler = Callable[[ConsoleRequest], Awaitable[Response]]
# By method and path.
Handlers = dict[tuple[str, str], Handler]
