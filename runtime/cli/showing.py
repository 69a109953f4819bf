"""How agents and their work are shown to people."""

import datetime as dt
from collections.abc import Callable, Iterable, Sequence

import click

from perdure.actors.core.records import AgentInfo, DeadLetter, Message, Profile, Skill, Task, Timer
from perdure.actors.limits import Limit
from perdure.actors.search.matches import Match, place_of
from perdure.actors.search.texts import snippet_of, text_of
from perdure.actors.waits.records import Approval, ParkedTurn
from perdure.cli.common import print_table
from perdure.persist.values.codec import decode, plain
from perdure.persist.values.records import Encoded


def value(text: Encoded) -> str:
    """Text as it is, and anything else as JSON."""
    found = decode(shown := plain(text))
    return found if isinstance(found, str) else shown.decode()


def moment(at: float) -> str:
    try:
        return f"{dt.datetime.fromtimestamp(at, dt.UTC):%Y-%m-%d %H:%M:%S}Z"
    except (OverflowError, ValueError):
        return f"{at:.0f}"


def listing(what: str, head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if listed := list(rows):
        print_table([head, *listed])
    else:
        click.echo(f"No {what}.")


def saying(sentence: str) -> Callable[[object], None]:
    return lambda result: click.echo(sentence.format(result))


def _profile_rows(agent: Profile[Encoded]) -> list[tuple[str, object]]:
    return [
        ("id", agent.name),
        ("name", agent.label),
        ("type", agent.kind),
        ("role", agent.role),
        ("status", agent.status),
        ("skills", ", ".join(agent.skills)),
    ]


def profile(agent: Profile[Encoded]) -> None:
    print_table(_profile_rows(agent))


def info(agent: AgentInfo[Encoded]) -> None:
    print_table(
        [
            *_profile_rows(agent),
            ("queues", ", ".join(agent.queues)),
            ("topics", ", ".join(agent.topics)),
            ("created", moment(agent.created_at)),
            ("last active", moment(agent.last_active)),
            ("waiting", f"{agent.messages_waiting:,} messages, {agent.tasks_waiting:,} tasks"),
            *((name.replace("_", " "), f"{n:,}") for name, n in vars(agent.counters).items()),
        ]
    )


def agents(found: list[Profile[Encoded]]) -> None:
    rows = ((a.name, a.label, a.kind, a.status, a.role) for a in found)
    listing("agents", ("ID", "NAME", "TYPE", "STATUS", "ROLE"), rows)


def messages(found: list[Message[Encoded]]) -> None:
    rows = ((m.id, m.sender or "-", m.type, value(m.body)) for m in found)
    listing("messages", ("ID", "FROM", "TYPE", "BODY"), rows)


def matches(found: list[Match[Encoded]]) -> None:
    rows = ((place_of(m), f"{m.score:.2f}", snippet_of(text_of(decode(m.value)))) for m in found)
    listing("matches", ("WHERE", "SCORE", "TEXT"), rows)


def tasks(found: list[Task[Encoded]]) -> None:
    rows = ((t.id, t.priority, t.status, value(t.body)) for t in found)
    listing("tasks", ("ID", "PRIORITY", "STATUS", "BODY"), rows)


def task(found: Task[Encoded]) -> None:
    outcome = ("error", found.error) if found.error else ("result", value(found.result))
    rows = [("id", found.id), ("status", found.status), ("body", value(found.body))]
    print_table([*rows, ("agent", found.agent or "-"), *[outcome] * bool(found.finished_at)])


def memory(found: dict[str, Encoded]) -> None:
    listing("keys", ("KEY", "VALUE"), ((key, value(text)) for key, text in found.items()))


def timers(found: list[Timer[Encoded]]) -> None:
    rows = ((t.name, moment(t.due), t.every or t.cron or "-", value(t.body)) for t in found)
    listing("timers", ("NAME", "DUE", "EVERY", "BODY"), rows)


def skills(found: list[Skill]) -> None:
    rows = ((s.name, s.category or "-", s.description) for s in found)
    listing("skills", ("NAME", "CATEGORY", "DESCRIPTION"), rows)


def dead_letters(found: list[DeadLetter[Encoded]]) -> None:
    rows = ((d.id, d.to, d.source, d.attempts, d.reason, value(d.body)) for d in found)
    listing("dead letters", ("ID", "TO", "SOURCE", "ATTEMPTS", "REASON", "BODY"), rows)


def _deadline(at: float | None) -> str:
    return "-" if at is None else moment(at)


def approvals(found: list[Approval[Encoded]]) -> None:
    rows = ((a.id, moment(a.asked_at), _deadline(a.expires_at), value(a.request)) for a in found)
    listing("approvals", ("ID", "ASKED", "EXPIRES", "REQUEST"), rows)


def waits(found: list[ParkedTurn]) -> None:
    rows = (
        (
            w.agent,
            w.id,
            w.name + " (holds)" * w.hold,
            moment(w.since),
            _deadline(w.until),
            w.version,
        )
        for w in found
    )
    listing("waits", ("AGENT", "INPUT", "WAIT", "SINCE", "UNTIL", "VERSION"), rows)


def limits(found: list[Limit]) -> None:
    rows = (
        (
            each.name,
            f"{each.rate:g} in {each.per:g} s" if each.rate else "-",
            each.concurrency or "-",
        )
        for each in found
    )
    listing("limits", ("NAME", "RATE", "CONCURRENCY"), rows)
