"""The text of dal's evolve.md."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import TypedDict

TIME_FORMAT = "%Y-%m-%dT%H:%M"

_TEXT_BYTES_MAX = 32_768
_TIME = re.compile(r"###\s+(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)")
_SPEAKER = re.compile(r"\*\*(User|Agent):\*\*\s?(.*)")
_SECTION = re.compile(r"##\s+(.*)")
# dal writes the second bullet on the line of the first. "Pre- and post-" is not such a joint.
_BULLET = re.compile(r"^\s*[-*]\s|(?<=[^\s-])- (?![a-z])")


class Exchange(TypedDict):
    """An entry of an agent's conversation. `agent` is None if the input was only recorded."""

    at: str
    sender: str | None
    user: str
    agent: str | None


@dataclass(frozen=True)
class Context:
    exchanges: list[Exchange]
    notes: list[str]
    summary: str


def header(agent_name: str, now: datetime) -> str:
    name = " ".join(agent_name.split())
    return f"# Agent context — {name}\nUpdated: {now.isoformat()}\n\n## Conversation\n\n"


def entry(exchange: Exchange) -> str:
    user, agent = _quoted(exchange["user"]), _quoted(exchange["agent"] or "")
    return f"\n### {exchange['at']}\n**User:** {user}\n\n**Agent:** {agent}\n\n"


def _quoted(text: str) -> str:
    """The indentation keeps a text from passing for a heading or another entry."""
    text = text.encode(errors="replace")[:_TEXT_BYTES_MAX].decode(errors="ignore")
    text = text.replace("**User:**", "[User]:").replace("**Agent:**", "[Agent]:")
    return re.sub(r"\r\n?|\n", "\n  ", text)


def parse(text: str) -> Context:
    """Exchanges count in any section, since dal appends them after whatever came last."""
    spoken: list[tuple[str, list[str], list[str]]] = []
    notes: list[str] = []
    summary: list[str] = []
    at = ""
    # Where the lines of the present part go. Those of other parts go to a list that is dropped.
    part: list[str] = []
    for line in text.split("\n"):
        if time := _TIME.match(line):
            at, part = f"{time[1]}T{time[2]}", []
        elif section := _SECTION.match(line):
            title = section[1].lower()
            part = notes if title.startswith("working memory") else []
            if title.startswith("summary"):
                summary = part
        elif speaker := _SPEAKER.match(line):
            if speaker[1] == "User" or not spoken:
                spoken.append((at, [], []))
            _, user, agent = spoken[-1]
            part = user if speaker[1] == "User" else agent
            part.append(speaker[2])
        # A row of the action log also lands after whatever came last.
        elif not re.match(r"\| \d\d:\d\d:\d\d \|", line):
            part.append(re.sub(r"^(  |\t)", "", line))

    exchanges = [
        Exchange(at=at, sender=None, user=_joined(user), agent=_joined(agent) or None)
        for at, user, agent in spoken
    ]
    # Some files are newest first. Reversing keeps the order within a minute right as well.
    if exchanges and exchanges[0]["at"] > exchanges[-1]["at"]:
        exchanges.reverse()
    exchanges.sort(key=lambda exchange: exchange["at"])
    bullets = [note.strip() for line in notes for note in _BULLET.split(line)]
    return Context(exchanges, [*filter(None, bullets)], _joined(summary))


def _joined(lines: list[str]) -> str:
    return "\n".join(line.rstrip() for line in lines).strip()
