"""One request of a signed-in browser: what it asks for, what it may do, and its reply."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from perdure.actors.core.operation import DECLARED, Operation
from perdure.console.monitor import Monitor
from perdure.console.sessions import Session
from perdure.console.templating import render
from perdure.console.urls import url
from perdure.http.access import APPROVERS_ONLY, CallersLink
from perdure.http.exchange import parse_json
from perdure.http.guard import CONSOLE
from perdure.http.streams import StreamReader
from perdure.links.link import Link
from perdure.persist.errors import Invalid, NotAllowed
from perdure.persist.values import codec
from perdure.persist.values.records import Encoded

T = TypeVar("T")

ROWS = 50
# One more than is shown tells whether a list goes on.
ASKED = ROWS + 1

# Rows cannot be read backwards, so an address carries the cursors of the parts before it.
_TRAIL_BYTES_MAX = 1200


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
    streams: StreamReader
    _link: Link

    def __getitem__(self, name: str) -> str:
        if (value := self.get(name)) is None:
            raise Invalid(f"the address lacks its {name!r}")
        return value

    def get(self, name: str) -> str | None:
        return self.http.query_params.get(name)

    def typed(self, name: str) -> str:
        """A filter's text, which is empty if there is none."""
        return (self.get(name) or "").strip()

    @property
    def is_refresh(self) -> bool:
        """Whether a script asks, for the parts of an open screen that keep changing."""
        return "perdure-refresh" in self.http.headers

    def required_number(self, name: str) -> int:
        if (number := self.number(name)) is None:
            raise Invalid(f"the address lacks its {name!r}")
        return number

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

    def value(self) -> Encoded:
        """What was typed as the form's `content`: text, or JSON if its box is ticked."""
        text = self.field("content").replace("\r\n", "\n")
        return codec.from_json(parse_json(text)) if "json" in self.form else codec.encode(text)

    @property
    def once(self) -> str | None:
        """The form's idempotency key, so that posting it twice does its work once."""
        return self.form.get("once")

    def may(self, operation: str) -> bool:
        return self.session.caller.may(DECLARED[operation].spec.role, operation)

    def require(self, operation: str) -> None:
        if not self.may(operation):
            needed, role = DECLARED[operation].spec.role, self.session.caller.role
            if role == "approver":
                raise NotAllowed(APPROVERS_ONLY)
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
        return self.up_to(rows[:ROWS], cursor_of(rows[ROWS - 1]) if rows[ROWS:] else None, name)

    def up_to(self, rows: Sequence[T], cursor: object, name: str = "after") -> Paged[T]:
        """The next part goes on from `cursor`, unless that is None."""
        here, trail = self.get(name), self._trail()

        def part(cursor: object, before: list[str | None]) -> str:
            while len(text := json.dumps(before, separators=(",", ":"))) > _TRAIL_BYTES_MAX:
                before = before[1:]
            return self._here(**{name: cursor}, trail=text if before else None)

        return Paged(
            rows,
            first=None if here is None else part(None, []),
            previous=part(trail[-1], trail[:-1]) if trail else None,
            next=None if cursor is None else part(cursor, [*trail, here]),
        )

    def _trail(self) -> list[str | None]:
        trail = parse_json(self.get("trail") or "[]")
        if not (isinstance(trail, list) and all(isinstance(each, str | None) for each in trail)):
            raise Invalid("the address has a malformed trail")
        return trail

    def newest_first(self, rows: Sequence[T], first: int, end: int, size: int) -> Paged[T]:
        """For rows that are numbered from `first` up to `end`, and shown from `before` down."""
        top = end if (before := self.number("before")) is None else max(first, min(before, end))
        newer, older = top < end, top - size > first
        return Paged(
            rows,
            first=self._here(before=None) if newer else None,
            previous=self._here(before=top + size if top + size < end else None) if newer else None,
            next=self._here(before=top - size) if older else None,
            last=self._here(before=first + size) if older else None,
        )

    def show(self, template: str, status: int = 200, /, **values: Any) -> Response:
        notice = None
        if not self.is_refresh:
            notice, self.session.notice = self.session.notice, None
        return render(
            template,
            status,
            caller=self.session.caller,
            csrf=self.session.csrf,
            may=self.may,
            here=self._here,
            is_refresh=self.is_refresh,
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
