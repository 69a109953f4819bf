"""One scripted agent, built in each framework. Only the one that is asked for is imported."""

import functools
import inspect
import json
from dataclasses import dataclass, field
from importlib import import_module

FRAMEWORKS = ["pydantic_ai", "openai_agents", "langgraph"]


@dataclass
class Asked:
    """What a model was sent."""

    instructions: str = ""
    prompts: list = field(default_factory=list)
    # The results of the calls since the last prompt, and the ids of all calls and results.
    results: list = field(default_factory=list)
    call_ids: list = field(default_factory=list)
    result_ids: list = field(default_factory=list)

    def hear(self, prompt):
        self.prompts.append(prompt)
        self.results = []

    def get(self, call_id, result):
        self.result_ids.append(call_id)
        self.results.append(str(result))

    def calls(self, reply):
        """A script gives text, or a list of tools with their arguments."""
        first = len(self.call_ids)
        return [(f"call_{first + n}", name, given) for n, (name, given) in enumerate(reply)]


def words(text):
    return [word + " " for word in text.split(" ")[:-1]] + text.split(" ")[-1:]


def scripted(framework, script, tools=(), *, guarded=(), **options):
    """A durable agent. `guarded` names the tools that need approval."""
    agent = BUILDERS[framework](script, tools, guarded)
    return import_module(f"perdure.adapters.{framework}").durable(agent, **options)


def pydantic_model(script):
    from pydantic_ai.models.function import DeltaToolCall, FunctionModel

    async def stream(messages, info):
        asked = Asked(info.instructions or "")
        for part in (part for message in messages for part in message.parts):
            if part.part_kind == "user-prompt":
                asked.hear(part.content)
            elif part.part_kind == "system-prompt":
                asked.instructions += part.content
            elif part.part_kind == "tool-call":
                asked.call_ids.append(part.tool_call_id)
            elif part.part_kind == "tool-return":
                asked.get(part.tool_call_id, part.content)
        if isinstance(reply := script(asked), list):
            for n, (call_id, name, given) in enumerate(asked.calls(reply)):
                yield {n: DeltaToolCall(name, json.dumps(given), tool_call_id=call_id)}
        else:
            for word in words(reply) if isinstance(reply, str) else reply:
                yield word

    return FunctionModel(stream_function=stream)


def pydantic_agent(script, tools=(), guarded=(), **more):
    from pydantic_ai import Agent, Tool

    tools = [Tool(tool, requires_approval=tool.__name__ in guarded) for tool in tools]
    return Agent(pydantic_model(script), tools=tools, system_prompt="Be brief.", **more)


def openai_model(script):
    from agents import Model, ModelResponse, Usage
    from agents.testing import assistant_message, function_call
    from openai.types import responses

    def reply_to(instructions, items):
        asked = Asked(instructions or "")
        for item in items:
            if item.get("role") == "user":
                asked.hear(item["content"])
            elif item.get("type") == "function_call":
                asked.call_ids.append(item["call_id"])
            elif item.get("type") == "function_call_output":
                asked.get(item["call_id"], item["output"])
        if isinstance(reply := script(asked), list):
            return [], [function_call(n, a, call_id=i) for i, n, a in asked.calls(reply)]
        return words(reply) if isinstance(reply, str) else reply, None

    class Scripted(Model):
        async def get_response(self, system_instructions, input, *_, **more):
            said, calls = reply_to(system_instructions, input)
            usage = Usage(requests=1, input_tokens=10, output_tokens=2, total_tokens=12)
            return ModelResponse(calls or [assistant_message("".join(said))], usage, None)

        async def stream_response(self, system_instructions, input, *_, **more):
            (said, calls), text = reply_to(system_instructions, input), ""
            for word in said:
                text += word
                yield responses.ResponseTextDeltaEvent.model_construct(
                    type="response.output_text.delta", delta=word
                )
            usage = responses.ResponseUsage.model_construct(
                input_tokens=10, output_tokens=2, total_tokens=12
            )
            whole = responses.Response.model_construct(
                id="r", output=calls or [assistant_message(text)], usage=usage
            )
            yield responses.ResponseCompletedEvent.model_construct(
                type="response.completed", response=whole
            )

    return Scripted()


def openai_agent(script, tools=(), guarded=(), name="helper", **more):
    from agents import Agent, function_tool

    tools = [
        function_tool(tool, needs_approval=tool.__name__ in guarded)
        if inspect.isfunction(tool)
        else tool
        for tool in tools
    ]
    return Agent(name, instructions="Be brief.", model=openai_model(script), tools=tools, **more)


def langchain_model(script):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.language_models.chat_models import generate_from_stream
    from langchain_core.messages import AIMessageChunk
    from langchain_core.outputs import ChatGenerationChunk

    class Scripted(BaseChatModel):
        _llm_type = "scripted"

        def _generate(self, messages, *_, **more):
            return generate_from_stream(self._stream(messages))

        def _stream(self, messages, *_, **more):
            asked = Asked()
            for message in messages:
                if message.type == "human":
                    asked.hear(message.content)
                elif message.type == "system":
                    asked.instructions += message.content
                elif message.type == "tool":
                    asked.get(message.tool_call_id, message.content)
                else:
                    asked.call_ids += [call["id"] for call in message.tool_calls]
            if isinstance(reply := script(asked), list):
                calls = [{"id": i, "name": n, "args": a} for i, n, a in asked.calls(reply)]
                yield ChatGenerationChunk(message=AIMessageChunk("", tool_calls=calls))
            else:
                for word in words(reply) if isinstance(reply, str) else reply:
                    yield ChatGenerationChunk(message=AIMessageChunk(word))
            usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
            yield ChatGenerationChunk(message=AIMessageChunk("", usage_metadata=usage))

    return Scripted()


def graph(script, tools=(), guarded=(), **compiling):
    from langchain_core.messages import SystemMessage
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition
    from langgraph.types import interrupt

    model = langchain_model(script)

    async def think(state):
        return {"messages": [await model.ainvoke([SystemMessage("Be brief."), *state["messages"]])]}

    def guard(tool):
        @functools.wraps(tool)
        async def ask_first(**given):
            approved = interrupt({"tool": tool.__name__, "arguments": given})
            return await tool(**given) if approved else "The tool call was denied."

        return ask_first if tool.__name__ in guarded else tool

    for tool in tools:
        tool.__doc__ = tool.__doc__ or "A tool."
    builder = StateGraph(MessagesState).add_node(think).add_edge(START, "think")
    builder.add_node("tools", ToolNode([*map(guard, tools)])).add_edge("tools", "think")
    return builder.add_conditional_edges("think", tools_condition).compile(**compiling)


BUILDERS = {"pydantic_ai": pydantic_agent, "openai_agents": openai_agent, "langgraph": graph}


def in_turn(*replies):
    """A script that gives the replies one after another, and then tells the results."""

    def script(asked):
        done = 0
        for reply in replies:
            if len(asked.results) == done:
                return reply
            done += len(reply)
        return " ".join(asked.results)

    return script


async def standing(rt, to, input_id):
    """The data of a stream, without what was retracted."""
    kept = []
    async for event in rt.stream(to, input_id):
        if event.kind == "retract":
            kept = [each for each in kept if each.seq <= event.value]
        elif event.kind == "data":
            kept.append(event)
    return [event.value for event in kept]


def text_in(events):
    return "".join(event for event in events if isinstance(event, str))
