"""The nodes that share a database, and which shards each should hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from zlib import crc32

from perdure.persist.backend import FIRST_FORMAT_VERSION

# Part of the store's format, like the hash.
SHARDS = 64


def shard_of(name: str) -> int:
    """By name alone, so that an agent and its own queue are on one node."""
    return crc32(name.encode()) % SHARDS


@dataclass(frozen=True)
class NodeOptions:
    # With a renewal each sixth of it, a frozen node's shards are free within 7 seconds.
    lease_s: float = 6
    guest: bool = False


@dataclass(frozen=True, kw_only=True)
class About:
    """What a node says of itself."""

    host: str = ""
    pid: int = 0
    release: str = ""
    # Of the rows that it reads and writes. Nodes of the first format do not say.
    format: int = FIRST_FORMAT_VERSION
    # Tells one opening of the store from all others.
    process: str = ""
    # A guest takes shards only while no other kind of node is there.
    guest: bool = False
    # Its loop has stood still for so long that any node whose own runs may depose it.
    blocked: bool = False
    behaviors: list[str] = field(default_factory=list)
    model_agent: str | None = None


@dataclass(frozen=True, kw_only=True)
class Member(About):
    """A node that holds a lease. It gets a new `id` whenever it has lost one."""

    id: int
    # Raised whenever its shards change, and checked by each of its commits.
    token: int
    shards: list[int]


def share_of(id: int, members: Sequence[Member]) -> set[int]:
    """What a node should hold next, given all members, oldest first.

    Each works this out for itself. It keeps what it has up to its quota, and takes only what
    nobody holds, so few shards move and none is ever taken from a live node.
    """
    takers = [member for member in members if not member.guest] or members[:1]
    held = {shard for member in members for shard in member.shards}
    free = (shard for shard in range(SHARDS) if shard not in held)
    for rank, member in enumerate(takers):
        quota = SHARDS // len(takers) + (rank < SHARDS % len(takers))
        share = sorted(member.shards)[:quota]
        share += islice(free, quota - len(share))
        if member.id == id:
            return set(share)
    return set()
