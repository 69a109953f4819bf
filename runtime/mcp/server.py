"""Presents tool sets as the SDK's server, for either transport."""

from collections.abc import Sequence
from importlib.metadata import version

from mcp import types
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from perdure.mcp.resources import Resources
from perdure.mcp.session import Context, InputNeeded, Sessions, encodable, may, serving
from perdure.mcp.tools import Tool, ToolSet
from perdure.persist.errors import Error, NotAllowed

NOT_DURABLE = "Not durable: this change is kept in memory only, and is lost when the server exits."


def build_server(tool_sets: Sequence[ToolSet], name: str) -> Server[Sessions]:
    """Run it with `Sessions` as its lifespan state."""
    offer, resources = _Offer(tool_sets), Resources(tool_sets)
    server: Server[Sessions] = Server(
        name,
        version=version("perdure"),
        on_list_tools=offer.list_tools,
        on_call_tool=offer.call_tool,
        # No tool has arguments in headers. Without this, each call would list them all to find out.
        get_tool_input_schema=lambda name: None,
        # A handler is what declares the capability.
        on_list_resources=resources.list if resources.offered else None,
        on_list_resource_templates=resources.list_templates if resources.offered else None,
        on_read_resource=resources.read if resources.offered else None,
        on_list_prompts=offer.list_prompts if offer.prompts else None,
        on_get_prompt=offer.get_prompt if offer.prompts else None,
    )
    server.add_notification_handler(
        "notifications/roots/list_changed", types.NotificationParams, _forget_roots
    )
    return server


class _Offer:
    def __init__(self, sets: Sequence[ToolSet]) -> None:
        self.tools = {tool.name: tool for each in sets for tool in each.tools}
        self.prompts = {prompt.name: prompt for each in sets for prompt in each.prompts}

    async def list_tools(self, context: Context, _: object) -> types.ListToolsResult:
        allowed = [tool for tool in self.tools.values() if may(context, tool.role, tool.name)]
        return types.ListToolsResult(tools=[_describe(tool) for tool in allowed])

    async def call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if (tool := self.tools.get(params.name)) is None:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {params.name}")
        with serving(context, params.input_responses) as call:
            try:
                if not may(context, tool.role, tool.name):
                    raise NotAllowed(f"{tool.name} needs a token with the {tool.role} role")
                reply = await tool.run(call.connection, params.arguments or {})
            except InputNeeded as needed:
                return types.InputRequiredResult(input_requests=needed.requests)
            except Error as error:
                reply = tool.refusal(error)
        texts = [*reply.texts, NOT_DURABLE] if call.unsaved else reply.texts
        return types.CallToolResult(
            content=[types.TextContent(text=encodable(text)) for text in texts],
            structured_content=None if reply.structured is None else dict(reply.structured),
            is_error=reply.is_error,
        )

    async def list_prompts(self, context: Context, _: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(
            prompts=[
                types.Prompt(
                    name=prompt.name,
                    description=prompt.description,
                    arguments=[
                        types.PromptArgument(name=name, description=description, required=required)
                        for name, (description, required) in prompt.arguments.items()
                    ],
                )
                for prompt in self.prompts.values()
                if may(context, "read-only")
            ]
        )

    async def get_prompt(
        self, context: Context, params: types.GetPromptRequestParams
    ) -> types.GetPromptResult:
        if (prompt := self.prompts.get(params.name)) is None or not may(context, "read-only"):
            raise MCPError(types.INVALID_PARAMS, f"Unknown prompt: {params.name}")
        given = params.arguments or {}
        for name, (_, required) in prompt.arguments.items():
            if required and name not in given:
                raise MCPError(types.INVALID_PARAMS, f"{prompt.name} needs the argument {name}")
        content = types.TextContent(text=encodable(prompt.write(given)))
        return types.GetPromptResult(
            description=prompt.description,
            messages=[types.PromptMessage(role="user", content=content)],
        )


def _describe(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=dict(tool.input_schema),
        annotations=types.ToolAnnotations(
            read_only_hint=tool.role == "read-only",
            destructive_hint=not (tool.role == "read-only" or tool.additive),
            open_world_hint=tool.open_world,
        ),
    )


async def _forget_roots(context: Context, _: object) -> None:
    context.lifespan_context.of(context).forget_roots()
