"""A page's path is /fs/<dirs>/<name>."""

import re

from perdure.persist.errors import Invalid

ROOT = "/fs"
INDEX = "/fs/index.md"
LOG = "/fs/log.md"
PATH_BYTES_MAX = 512

_FORBIDDEN = re.compile(r"[\x00-\x1f\x7f-\x9f\\]")


def resolve(names: list[str]) -> tuple[str, bool]:
    """The path that `names` lead to from the root, and whether a `..` was stopped there."""
    kept: list[str] = []
    escaped = False
    for name in names:
        if name == "..":
            escaped = escaped or not kept
            kept[-1:] = []
        elif name not in ("", "."):
            kept.append(name)
    return "/".join([ROOT, *kept]), escaped


def normalize(given: str) -> str:
    """A path that does not begin with a slash is under /fs."""
    if found := _FORBIDDEN.search(given):
        raise Invalid(f"the path {given!r:.80} holds {found[0]!r}, which no path may")
    names = [name for name in given.split("/") if name not in ("", ".")]
    if given.startswith("/") and names[:1] != ["fs"]:
        raise Invalid(f"the path {given!r:.80} is not under {ROOT}/")
    path, _ = resolve(names[given.startswith("/") :])
    if len(path.encode()) > PATH_BYTES_MAX:
        raise Invalid(f"the path {path!r:.80} is over the limit of {PATH_BYTES_MAX} bytes")
    return path


def page_path(given: str) -> str:
    if (path := normalize(given)) == ROOT:
        raise Invalid(f"the path {given!r:.80} names no page")
    return path


def suggest(key: str) -> str:
    """A valid path for a page about any key, with one `.md`."""
    names = _FORBIDDEN.sub("-", re.sub(r"\A/(?:fs|kv)/", "", key)).split("/")
    path = "/".join(name.strip() for name in names if name.strip(" ."))
    room = PATH_BYTES_MAX - len(f"{ROOT}/.md")
    base = re.sub(r"(?i)\.md\Z", "", path).encode()[:room].decode(errors="ignore")
    return (base.rstrip("/") or "entry") + ".md"


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]
