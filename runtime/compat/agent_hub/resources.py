"""Pages as read-only resources, at agenthub://kb/<project_id>/<path>."""

from urllib.parse import quote, unquote

from perdure.actors.pages import browsing, surveys
from perdure.actors.pages.paths import ROOT
from perdure.mcp.tools import Connection, Listed, ResourceTree
from perdure.persist.errors import Invalid

_PREFIX = "agenthub://kb/"


def _uri(project: str, path: str) -> str:
    return _PREFIX + quote(project, safe="") + quote(path.removeprefix(ROOT))


def _parse(uri: str) -> tuple[str, str]:
    project, _, path = uri.removeprefix(_PREFIX).partition("/")
    try:
        return unquote(project, errors="strict"), unquote(path, errors="strict")
    except UnicodeDecodeError:
        raise Invalid(f"{uri!r:.80} is not UTF-8") from None


async def _read(connection: Connection, uri: str) -> str:
    return (await connection.link.call(browsing.Get(*_parse(uri)))).content


async def _list(connection: Connection, after: str | None) -> tuple[list[Listed], bool]:
    first, last_path = _parse(after) if after else ("", None)
    listed: list[Listed] = []
    for name in sorted(each.name for each in await connection.link.call(surveys.ListProjects())):
        if name < first:
            continue
        if not (room := browsing.LISTING_MAX - len(listed)):
            return listed, True
        start = last_path if name == first else None
        tree = await connection.link.call(browsing.ListTree(name, ROOT, start, room))
        listed += [Listed(_uri(name, e.path), e.title) for e in tree.entries]
        if tree.truncated:
            return listed, True
    return listed, False


PAGES = ResourceTree(
    prefix=_PREFIX,
    template="{project_id}/{+path}",
    name="page",
    description="A page of a project. The path leaves out /fs/.",
    mime_type="text/markdown",
    list=_list,
    read=_read,
)
