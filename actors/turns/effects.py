"""What a turn asks for, as its commit carries it."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from perdure.actors.core.records import TaskPriority, Text
from perdure.actors.kb.records import Edit
from perdure.persist.errors import Invalid
from perdure.persist.values.records import NULL, Encoded

_TOKEN = re.compile("[0-9a-f]{20}")


def token_at(seed: str, index: int) -> str:
    return f"{(int(seed, 16) + index) % 16**20:020x}" if index else seed


def chosen_token(token: str | None, seed: str, index: int) -> str:
    """What makes the id of a new message or task unique, and the same on every attempt."""
    if token is None:
        return token_at(seed, index)
    if not _TOKEN.fullmatch(token):
        raise Invalid(f"a token is 20 lowercase hexadecimal digits, not {token!r:.60}")
    return token


@dataclass
class NewMessage:
    """For an agent, for a topic, or with neither a reply to the input's sender."""

    body: Encoded
    to: str | None = None
    topic: str | None = None
    type: str = "user"
    metadata: Encoded = NULL
    token: str | None = None
    # The kind to spawn the receiver as, if it is absent.
    kind: str | None = None

    @property
    def is_reply(self) -> bool:
        return self.to is None and self.topic is None


@dataclass
class NewTask:
    to: str
    body: Encoded
    priority: TaskPriority = "medium"
    metadata: Encoded = NULL
    token: str | None = None
    kind: str | None = None


@dataclass
class NewSignal:
    to: str
    name: str
    value: Encoded = NULL


@dataclass
class NewAgent:
    agent: str
    kind: str
    skills: Sequence[str] = ()
    role: Text = ""
    label: str | None = None
    metadata: Encoded = NULL


@dataclass
class NewEntry:
    log: str
    value: Encoded


@dataclass
class NewTrim:
    """It follows the turn's entries."""

    log: str
    keep: int


@dataclass
class NewEvolution:
    data: Encoded


@dataclass
class NewEdits:
    kb: str
    edits: Sequence[Edit]


@dataclass
class Expected:
    """What a turn has last seen of a key before a wait. With no key, of the evolution data."""

    key: str | None
    digest: str | None


def digest_of(text: bytes | None) -> str | None:
    return None if text is None else hashlib.blake2b(text, digest_size=12).hexdigest()
