"""What a project stores about its pages, and what callers are told. Times are Unix seconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

PAGE_BYTES_MAX = 1024 * 1024
# The project checks the limit in bytes. This only keeps a huge text from being encoded for that.
Content = Annotated[str, 32 * PAGE_BYTES_MAX]

# The guard for "only if no page is there".
ABSENT = "absent"
# The actor of what the operator does.
HUMAN = "human"

Op = Literal["kb.put", "kb.delete", "kb.revert", "kb.review", "kb.promote"]
Trust = Literal["unverified", "human_reviewed", "machine_confirmed", "edited_since_review"]


@dataclass(frozen=True)
class Finding:
    """Something that lint noticed. It never fails a write."""

    code: str
    path: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Frontmatter:
    type: str | None = None
    title: str | None = None
    description: str | None = None
    status: str | None = None
    tags: Sequence[str] = ()
    stale_after: str | None = None


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A page as it is now, without its content."""

    path: str
    version: str
    size_bytes: int
    actor: str
    at: float
    # From the frontmatter, or else the first heading or the file's name.
    title: str
    frontmatter: Frontmatter
    trust: Trust
    # The paths that it links to. In the store they have the form that `links.py` describes.
    links: Sequence[str]
    # What lint finds in the page itself, whatever other pages there are.
    findings: Sequence[Finding]


@dataclass(frozen=True, kw_only=True)
class Page:
    """One version of a page, with who last wrote it and when."""

    path: str
    content: str
    version: str
    size_bytes: int
    actor: str
    at: float
    current: bool = True


@dataclass(frozen=True, kw_only=True)
class Written:
    path: str
    version: str
    size_bytes: int
    actor: str
    at: float
    changed: bool = True
    lint: Sequence[Finding] = ()
    warnings: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Change:
    """A row of a project's log. That of a delete has no version and no size."""

    id: int
    op: Op
    path: str
    actor: str
    at: float
    version: str | None
    size_bytes: int | None
    summary: str


@dataclass(frozen=True, kw_only=True)
class Version(Change):
    # Whether its bytes can be read, and whether it is the newest write of the present content.
    kept: bool
    current: bool


@dataclass(frozen=True, kw_only=True)
class History:
    """Newest first. `next_before` is the `before` of the next rows, if there are any."""

    current_version: str | None
    versions: list[Version]
    total: int
    next_before: int | None


@dataclass(frozen=True)
class Child:
    """What a directory holds. A directory has `children`, and a page a size."""

    path: str
    type: Literal["file", "dir"]
    size_bytes: int = 0
    children: int = 0


@dataclass(frozen=True, kw_only=True)
class Purged:
    """Versions whose bytes another page's history still reads count only as `versions_shared`."""

    path: str
    versions_forgotten: int
    bytes_forgotten: int
    versions_shared: int = 0


@dataclass(frozen=True, kw_only=True)
class Audit(Purged):
    event: Literal["kb_history_forgotten", "project_deleted"]
    project: str
    actor: str
    at: float
