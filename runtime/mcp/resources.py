"""Answers the requests about the tool sets' resources."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mcp import types
from mcp.shared.exceptions import MCPError

from perdure.http.access import APPROVERS_ONLY
from perdure.mcp.session import Context, encodable, is_sessionless, may, serving
from perdure.mcp.tools import Connection, ToolSet
from perdure.persist.errors import Error, Invalid, NotAllowed, NotFound

_RESOURCE_NOT_FOUND = -32002
_CODES: dict[type, int] = {NotFound: _RESOURCE_NOT_FOUND, Invalid: types.INVALID_PARAMS}


@contextmanager
def _answering(context: Context) -> Iterator[Connection]:
    with serving(context) as call:
        try:
            yield call.connection
        except Error as error:
            code = _CODES.get(type(error), types.INTERNAL_ERROR)
            if code == _RESOURCE_NOT_FOUND and is_sessionless(context):
                code = types.INVALID_PARAMS
            raise MCPError(code, encodable(str(error))) from error


class Resources:
    def __init__(self, sets: Sequence[ToolSet]) -> None:
        self._fixed = {resource.uri: resource for each in sets for resource in each.resources}
        self._trees = sorted((each.tree for each in sets if each.tree), key=lambda t: t.prefix)
        self.offered = bool(self._fixed or self._trees)

    async def list(
        self, context: Context, params: types.PaginatedRequestParams | None
    ) -> types.ListResourcesResult:
        """The fixed ones come first. A cursor is the last URI that was listed."""
        if not may(context, "read-only"):
            return types.ListResourcesResult(resources=[])
        cursor = (params and params.cursor) or ""
        found = [
            types.Resource(uri=r.uri, name=r.name, description=r.description, mime_type=r.mime_type)
            for r in ([] if cursor else self._fixed.values())
        ]
        with _answering(context) as connection:
            for tree in self._trees:
                after = cursor if cursor.startswith(tree.prefix) else None
                if after is None and tree.prefix < cursor:
                    continue
                listed, more = await tree.list(connection, after)
                found += [types.Resource(**vars(r), mime_type=tree.mime_type) for r in listed]
                if more:
                    return types.ListResourcesResult(resources=found, next_cursor=listed[-1].uri)
        return types.ListResourcesResult(resources=found)

    async def list_templates(
        self, context: Context, _: object
    ) -> types.ListResourceTemplatesResult:
        templates = [
            types.ResourceTemplate(
                uri_template=tree.prefix + tree.template,
                name=tree.name,
                description=tree.description,
                mime_type=tree.mime_type,
            )
            for tree in self._trees
            if may(context, "read-only")
        ]
        return types.ListResourceTemplatesResult(resource_templates=templates)

    async def read(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        uri = params.uri
        with _answering(context) as connection:
            if not may(context, "read-only"):
                raise NotAllowed(APPROVERS_ONLY)
            if resource := self._fixed.get(uri):
                mime_type, text = resource.mime_type, await resource.read(connection)
            elif tree := next((t for t in self._trees if uri.startswith(t.prefix)), None):
                mime_type, text = tree.mime_type, await tree.read(connection, uri)
            else:
                raise NotFound(f"Unknown resource: {uri}")
        contents = types.TextResourceContents(uri=uri, mime_type=mime_type, text=encodable(text))
        return types.ReadResourceResult(contents=[contents])
