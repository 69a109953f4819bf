"""The OpenAPI document of `/api/v1`, derived from the operations' declarations."""

import functools
import inspect
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from perdure.actors.core.operation import Operation
from perdure.links.catalog import OPERATIONS
from perdure.links.wire import API

_ERROR = {
    "type": "object",
    "required": ["error", "type"],
    "properties": {"error": {"type": "string"}, "type": {"type": "string"}},
}


class _Schemas(GenerateJsonSchema):
    """The only bytes in an operation are encoded values, which travel as JSON of any shape."""

    def bytes_schema(self, schema: Any) -> dict[str, Any]:
        return {"description": "Any JSON value"}

    def encode_default(self, dft: Any) -> Any:
        return None if isinstance(dft, bytes) else super().encode_default(dft)


def request_schema(op: type[Any]) -> dict[str, Any]:
    """The arguments of one operation or tool, without the titles that only repeat names."""
    schema = TypeAdapter(op).json_schema(schema_generator=_Schemas)
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)
    schema.pop("description", None)
    return schema | {"additionalProperties": False}


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


@functools.cache
def document() -> dict[str, Any]:
    mode: JsonSchemaMode = "validation"
    schemas, definitions = TypeAdapter.json_schemas(
        [
            ((name, part), mode, TypeAdapter(hint))
            for name, op in OPERATIONS.items()
            for part, hint in (("request", op), ("result", op.spec.result_type))
        ],
        ref_template="#/components/schemas/{model}",
        schema_generator=_Schemas,
    )
    components, paths = definitions["$defs"], {}
    for name, op in sorted(OPERATIONS.items()):
        request = components.pop(schemas[(name, "request"), mode]["$ref"].rpartition("/")[2])
        paths[f"{API}/{name}"] = _path(op, request, schemas[(name, "result"), mode])
    return {
        "openapi": "3.1.0",
        "info": {"title": "perdure", "version": version("perdure")},
        "security": [{"bearer": []}, {}],
        "paths": paths,
        "components": {
            "schemas": components | {"Error": _ERROR},
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _path(op: type[Operation[Any]], request: dict[str, Any], result: Any) -> dict[str, Any]:
    spec = op.spec
    fields = {"result": result} | ({"durable": {"type": "boolean"}} if spec.writes else {})
    success = {"type": "object", "required": list(fields), "properties": fields}
    common: dict[str, Any] = {
        "description": f"{inspect.getdoc(op)}\n\nNeeds the {spec.role} role.",
        "responses": {
            "200": {"description": "Done", **_json(success)},
            "default": {"description": "An error", **_json({"$ref": "#/components/schemas/Error"})},
        },
    }
    body = _json(request | {"additionalProperties": False})
    path = {"post": common | {"operationId": spec.name, "requestBody": body}}
    if spec.role == "read-only":
        parameters = [
            {
                "name": name,
                "in": "query",
                "required": name in request.get("required", ()),
                "schema": schema,
            }
            for name, schema in request["properties"].items()
        ]
        path["get"] = common | {"operationId": f"{spec.name}_by_query", "parameters": parameters}
    return path
