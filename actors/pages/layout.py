"""The keys of a project's rows, and the rows that only the project itself reads."""

from dataclasses import dataclass

from perdure.actors.indexes.kept import vectors_key
from perdure.persist import keys

# These stand apart: the first so that projects can be listed, the second to outlive a project.
STATES = "projects/"
AUDITS = "page-audits/"

_NEWEST = 10**15 - 1


@dataclass(kw_only=True)
class State:
    # Tells it from an earlier project of the same name.
    origin: str
    rows: int = 0
    bytes_used: int = 0
    # The `reading.EDITION` that all its entries are of, and how far a newer one has come.
    edition: int = 1
    reread_to: str | None = None


@dataclass
class Track:
    """A path's history in brief."""

    rows: int = 0
    newest: int = 0
    # The version that the operator last reviewed.
    reviewed: str | None = None


@dataclass
class Holders:
    """How many paths can read one stored content."""

    paths: int
    size_bytes: int


def newest_first(prefix: str, number: int) -> str:
    return prefix + keys.counter(_NEWEST - number)


class Layout:
    def __init__(self, project: str) -> None:
        name = keys.escape(project)
        self.state = STATES + name
        self.audits = f"{AUDITS}{name}/record/"
        self.audit_count = f"{AUDITS}{name}/count"
        self.prefix = f"pages/{name}/"
        self.log = self.prefix + "log/"

    def _under(self, table: str, text: str) -> str:
        return f"{self.prefix}{table}/{keys.escape(text)}"

    def page(self, path: str) -> str:
        """Directories stay segments here, so that a subtree is a range."""
        return f"{self.prefix}page" + "/".join(map(keys.escape, path.split("/")))

    def vectors(self, path: str) -> str:
        return vectors_key(self.prefix, self.page(path))

    def path_of(self, page_key: str) -> str:
        return "/".join(map(keys.unescape, page_key.removeprefix(f"{self.prefix}page").split("/")))

    def children(self, directory: str) -> str:
        return self._under("child", directory) + "/"

    def child(self, path: str) -> str:
        directory, _, name = path.rpartition("/")
        return self.children(directory) + keys.escape(name)

    def track(self, path: str) -> str:
        return self._under("track", path)

    def deleted(self, path: str = "") -> str:
        return self._under("deleted", path)

    def history(self, path: str) -> str:
        return self._under("history", path) + "/"

    def kept(self, path: str, version: str = "") -> str:
        """While this row is there, the path can read the version. It names the newest write."""
        return f"{self._under('kept', path)}/{keys.escape(version)}"

    def content(self, version: str) -> str:
        return self._under("content", version)

    def holders(self, version: str = "") -> str:
        return self._under("holders", version)

    def link(self, stem: str, source: str = "") -> str:
        return f"{self._under('link', stem)}/{keys.escape(source)}"
