"""Which files a client may load."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from perdure.mcp.tools import Connection

VARIABLE = "SWI_MCP_ALLOWED_ROOTS"
DEFAULT_ROOT = "~/.swipl-mcp-server"
SYSTEM_FOLDERS = (
    *("/bin", "/boot", "/dev", "/etc", "/lib", "/proc", "/root", "/run", "/sbin", "/sys"),
    *("/usr", "/var", "/var/root", "/Library", "/System"),
)


@dataclass(frozen=True)
class Root:
    path: Path
    name: str


def resolve(name: str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(name)))


async def roots_of(connection: Connection) -> list[Root]:
    if configured := os.environ.get(VARIABLE, "").strip():
        paths = (os.path.expanduser(each.strip()) for each in configured.split(","))
        named: list[tuple[str, str | None]] = [(path, None) for path in paths]
    else:
        named = [*await _offered(connection), (os.path.expanduser(DEFAULT_ROOT), None)]
    return [
        Root(resolve(path), name or Path(path).name)
        for path, name in named
        if os.path.isabs(path) and "\0" not in path
    ]


async def _offered(connection: Connection) -> list[tuple[str, str | None]]:
    # A remote client could name any folder of the server's as its root.
    if connection.client is None or not connection.local:
        return []
    offered = await connection.client.roots()
    files = [(urlsplit(uri), name) for uri, name in offered if uri.startswith("file:/")]
    return [(unquote(uri.path), name) for uri, name in files if uri.netloc in ("", "localhost")]


def why_refused(file: Path, roots: Sequence[Root]) -> str | None:
    """`file` has its links resolved. The answer does not tell whether it exists."""
    around = [root.path for root in roots if file.is_relative_to(root.path)]
    if not around:
        allowed = ", ".join(str(root.path) for root in roots) or "none"
        return (
            f"Files can only be loaded from the allowed roots ({allowed}), with links resolved. "
            f"Move the file there, or list its folder's absolute path in {VARIABLE}"
        )
    # A wide root such as / must not open these, but a project that lives in one is welcome.
    for folder in map(resolve, SYSTEM_FOLDERS):
        if file.is_relative_to(folder) and not any(folder in root.parents for root in around):
            return f"Access to the system directory {folder} is blocked; name a root inside it"
    return None
