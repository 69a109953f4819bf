"""The tool that has the client's own model explain an error."""

import json
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError, WithJsonSchema

from perdure.compat.swipl.calls import Call, Refusal, tool
from perdure.compat.swipl.clauses import list_predicates
from perdure.compat.swipl.guide import SECTIONS
from perdure.mcp.tools import Reply
from perdure.persist.errors import Error

_PREDICATES_CHARS_MAX = 4000

_ERROR_SCHEMA = {
    "type": "object",
    "description": "The JSON in the message of the tool that failed",
    "properties": {
        "kind": {"type": "string"},
        "message": {"type": "string"},
        "details": {"type": "object"},
    },
    "required": ["kind", "message"],
}

_REQUEST = """\
Explain this SWI-Prolog error to the person who met it. Answer with one JSON object and nothing \
else. Its keys are "explanation" (text), "cause" (text), "suggestions" (a list of steps), \
"examples" (a list of corrected clauses or goals) and "tool_guidance" (which tool to call next)."""


class Failure(BaseModel):
    kind: str
    message: str
    details: Any = None


class Explanation(BaseModel):
    explanation: str
    cause: str = ""
    suggestions: list[str] = []
    examples: list[str] = []
    tool_guidance: str = ""


@tool("read-only", open_world=True)
async def explain_error(
    call: Call,
    error: Annotated[Failure, WithJsonSchema(_ERROR_SCHEMA)],
    query: Annotated[str, Field(description="The goal or clause that caused it")] = "",
    include_kb: Annotated[bool, Field(description="Whether to name the stored predicates")] = True,
) -> Reply:
    """Explain a Prolog error and suggest a fix. The client must offer MCP sampling."""
    parts = [_REQUEST, f"The error:\n{json.dumps(error.model_dump(exclude_none=True))}"]
    if query:
        parts.append(f"What caused it:\n{query}")
    if include_kb:
        # The error to explain may well be that Prolog does not start.
        with suppress(Error):
            predicates = await list_predicates(call.connection)
            parts.append(f"Stored predicates:\n{predicates[:_PREDICATES_CHARS_MAX]}")
    parts.append(f"About this server:\n{SECTIONS['overview']}\n\n{SECTIONS['safety']}")
    client = call.connection.client
    if client is None or (answer := await client.sample("\n\n".join(parts))) is None:
        raise Refusal(
            "explain_error needs a client that offers MCP sampling; call help with the topic "
            "troubleshooting instead",
            sampling_used=False,
        )
    found = _parse(answer)
    extra = {"sampling_used": True, "processing_time_ms": call.elapsed_ms()}
    return Reply([_markdown(found)], structured=found.model_dump() | extra)


def _parse(answer: str) -> Explanation:
    """Models wrap JSON in prose or a code fence, or answer in prose alone."""
    try:
        return Explanation.model_validate_json(answer[answer.find("{") : answer.rfind("}") + 1])
    except ValidationError:
        return Explanation(explanation=answer.strip())


def _markdown(found: Explanation) -> str:
    sections = {
        "Cause": found.cause,
        "Suggestions": "\n".join(f"- {each}" for each in found.suggestions),
        "Examples": "\n".join(f"```prolog\n{each}\n```" for each in found.examples),
        "Tool Guidance": found.tool_guidance,
    }
    filled = (f"## {title}\n\n{text}" for title, text in sections.items() if text)
    return "\n\n".join(["# Error Explanation", found.explanation, *filled])


TOOLS = (explain_error,)
