"""The OpenAI Agents SDK's models, tools and guardrails, each with its calls made steps."""

import copy
import inspect
import json
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import agents
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.items import ModelResponse
from agents.models.interface import Model, ModelProvider
from agents.tool import LocalShellTool, invoke_function_tool
from agents.tool_context import ToolContext
from agents.usage import Usage as Tokens
from openai.types.responses import Response
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from perdure.adapters.classes import Classes
from perdure.adapters.durable.run import Run, Unsaved, current_run, ends_the_attempt, error_of
from perdure.api.turns.saved_errors import save_error
from perdure.persist.errors import Error
from perdure.persist.values import codec

_CLASSES = Classes()
_TOKENS = TypeAdapter(Tokens)
_DETAILS = ("response_id", "request_id", "checkpoint_reason", "end_turn")
_THOUGHTS = ("response.reasoning_text.delta", "response.reasoning_summary_text.delta")
_FAILURES = ("response.failed", "response.incomplete", "response.error", "error")
# All else that the SDK may ask of a model.
_PASSED_ON = [
    name
    for name, member in vars(Model).items()
    if inspect.isfunction(member) and name not in Model.__abstractmethods__
]


class SavedProvider(ModelProvider):
    def __init__(self, wrapped: ModelProvider) -> None:
        self._wrapped = wrapped

    def get_model(self, model_name: str | None) -> Model:
        return SavedModel(self._wrapped.get_model(model_name))


class SavedModel(Model):
    def __init__(self, wrapped: Model) -> None:
        self._wrapped = wrapped
        self._streams = True
        vars(self).update({name: getattr(wrapped, name) for name in _PASSED_ON})

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_wrapped"), name)

    def stream_response(self, *arguments: Any, **more: Any) -> AsyncIterator[Any]:
        """Only an agent that a tool runs is streamed, and the tool's call is the step then."""
        return self._wrapped.stream_response(*arguments, **more)

    async def get_response(self, *arguments: Any, **more: Any) -> ModelResponse:
        run, fresh = current_run(), list[ModelResponse]()
        is_inner = run.is_in_step

        async def ask() -> Any:
            async with run.limited():
                streams = run.options.stream and self._streams and not is_inner
                response = await self._streamed(run, arguments, more) if streams else None
                if response is None:
                    response = await self._wrapped.get_response(*arguments, **more)
                    if not is_inner:
                        run.emit_text(_text_of(response))
            if not is_inner:
                run.spend(response.usage.input_tokens, response.usage.output_tokens)
            fresh.append(response)
            return _dump_response(response)

        saved = await run.step("model", ask)
        return fresh[0] if fresh else _load_response(saved)

    async def _streamed(self, run: Run, arguments: Any, more: Any) -> ModelResponse | None:
        """None if the model cannot stream."""
        events, has_text = list[Any](), False
        try:
            stream: Any = self._wrapped.stream_response(*arguments, **more)
            stream = await stream if inspect.isawaitable(stream) else stream
            if isinstance(stream, AsyncIterable):
                async for event in stream:
                    events.append(event)
                    if event.type == "response.output_text.delta":
                        has_text = True
                        run.emit_text(event.delta)
                    elif event.type in _THOUGHTS:
                        run.turn.emit({"type": "thinking", "text": event.delta})
        except NotImplementedError:
            if events:
                raise
        if not events:
            self._streams = False
            return None
        response = _response_in(events)
        if not has_text:
            run.emit_text(_text_of(response))
        return response


def _response_in(events: list[Any]) -> ModelResponse:
    last = next((e for e in events[::-1] if e.type in ("response.completed", *_FAILURES)), None)
    # What `Model.with_turn_decision` has put on it.
    decision = getattr(last, "_agents_control", None)
    reason = getattr(decision, "checkpoint_reason", None)
    if last is None or (last.type in _FAILURES and not reason):
        whole = getattr(last, "response", None)
        why = getattr(whole, "error", None) or getattr(whole, "incomplete_details", None) or last
        raise agents.ModelBehaviorError(f"the model did not finish its response: {why}")
    whole, tokens = last.response, Tokens(requests=1)
    if whole.usage is not None:
        tokens = _TOKENS.validate_python({**whole.usage.model_dump(), "requests": 1})
    done = [event.item for event in events if event.type == "response.output_item.done"]
    return ModelResponse(
        whole.output or done,
        tokens,
        whole.id,
        request_id=getattr(whole, "_request_id", None),
        checkpoint_reason=reason,
        end_turn=getattr(decision, "end_turn", None),
    )


def _text_of(response: ModelResponse) -> str:
    return "".join(filter(None, map(agents.ItemHelpers.extract_text, response.output)))


def _dump_response(response: ModelResponse) -> dict[str, Any]:
    output = [
        item.model_dump(mode="json", exclude_unset=True, by_alias=True, warnings=False)
        | {"type": item.type}
        for item in response.output
    ]
    stored = {"output": output, "usage": _TOKENS.dump_python(response.usage, mode="json")}
    return stored | {name: getattr(response, name) for name in _DETAILS}


def _load_response(stored: dict[str, Any]) -> ModelResponse:
    """As leniently as the client has read it, since providers leave fields out."""
    output = Response.construct(output=stored["output"]).output
    details = {name: stored[name] for name in _DETAILS}
    return ModelResponse(output, _TOKENS.validate_python(stored["usage"]), **details)


async def _saved(
    name: str, call: Callable[[], Awaitable[Any]], *key: Any, shows_errors: bool = False
) -> Any:
    """What cannot be stored is kept as the text that a model is shown for it.

    An error that the SDK shows to the model is the call's outcome, and is saved like a result.
    """
    fresh, raised = [], []

    async def body() -> Any:
        try:
            fresh.append(result := await call())
        except Exception as error:
            if not shows_errors or ends_the_attempt(error):
                raise
            raised.append(error)
            return {"raised": save_error(error)}
        if type(result) is str:
            return {"text": result}
        with suppress(Error):
            codec.encode(marked := _CLASSES.mark(result))
            return {"value": marked, "text": str(result)}
        return {"text": str(result)}

    stored = await current_run().step(name, body, *key)
    if fresh:
        return fresh[0]
    if "raised" in stored:
        raise raised[0] if raised else error_of(stored["raised"])
    with suppress(Error, KeyError):
        return _CLASSES.restore(stored["value"], name)
    return stored["text"]


def saved_tool(tool: Any) -> Any:
    """Hosted tools run inside a model request."""
    if isinstance(tool, agents.FunctionTool):
        return _saved_function(tool)
    for field in ("on_invoke_tool", "executor"):
        if callable(function := getattr(tool, field, None)):
            # Only of a local shell does the SDK let an error out.
            step = _as_step(tool.name, function, shows_errors=not isinstance(tool, LocalShellTool))
            setattr(tool := copy.copy(tool), field, step)
    if isinstance(tool, agents.ApplyPatchTool):
        tool = replace(tool, editor=_SavedEditor(tool.editor))
    return tool


def _as_step(name: str, function: Callable[..., Any], *, shows_errors: bool) -> Callable[..., Any]:
    async def invoke(*arguments: Any) -> Any:
        run, (call_id, given) = current_run(), _call_in(arguments)

        async def call() -> Any:
            run.emit_call(call_id, name, to_jsonable_python(given, serialize_unknown=True))
            try:
                result = function(*arguments)
                result = await result if inspect.isawaitable(result) else result
            except Exception as error:
                run.emit_result(call_id, name, str(error), failed=True)
                raise
            run.emit_result(call_id, name, str(result), failed=False)
            return result

        return await _saved(f"tool {name}", call, shows_errors=shows_errors)

    return invoke


def _call_in(arguments: tuple[Any, ...]) -> tuple[str | None, Any]:
    """The id of a call, where the tool is told it, and what it is to do."""
    match arguments:
        case [agents.ShellCommandRequest(data=call) | agents.LocalShellCommandRequest(data=call)]:
            return call.call_id, call.action
        case [agents.ApplyPatchOperation(path=path, diff=diff)]:
            return None, {"path": path, "diff": diff}
    return getattr(arguments[0], "tool_call_id", None), arguments[-1]


class _SavedEditor:
    def __init__(self, editor: Any) -> None:
        self._editor = editor

    def __getattr__(self, name: str) -> Any:
        return _as_step(name, getattr(self._editor, name), shows_errors=True)


def _saved_function(tool: agents.FunctionTool) -> agents.FunctionTool:
    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        run, call_id = current_run(), context.tool_call_id

        async def call() -> Any:
            run.emit_call(call_id, tool.name, parsed(arguments))
            with run.counting(context.usage):
                result = await invoke_function_tool(
                    function_tool=tool, context=context, arguments=arguments
                )
            if _awaits_approval(context):
                raise Unsaved(result)
            run.emit_result(call_id, tool.name, str(result), failed=False)
            return result

        try:
            return await _saved(f"tool {tool.name}", call, call_id)
        except Unsaved as paused:
            return paused.outcome

    saved = copy.copy(tool)
    # The timeout goes inside the step, so that it is saved as the call's outcome.
    saved.on_invoke_tool, saved.timeout_seconds = invoke, None
    if callable(tool.needs_approval):
        saved.needs_approval = _policy_of(tool, tool.needs_approval)
    saved.tool_input_guardrails = _saved_checks(tool.tool_input_guardrails, "input")
    saved.tool_output_guardrails = _saved_checks(tool.tool_output_guardrails, "output")
    return saved


def _policy_of(tool: agents.FunctionTool, policy: Callable[..., Any]) -> Any:
    """The SDK has a call approved if the tool would get other arguments than its policy saw."""
    prepare = getattr(tool.on_invoke_tool, "prepare_arguments", lambda *_: None)

    async def needs_approval(context: Any, arguments: dict[str, Any], call_id: str) -> bool:
        async def judge() -> bool:
            prepared = prepare(json.dumps(arguments), tool.name)
            if prepared is not None and not prepared.unchanged:
                return True
            verdict = policy(context, arguments, call_id)
            return bool(await verdict if inspect.isawaitable(verdict) else verdict)

        return bool(await current_run().check(judge, "approval", tool.name, call_id))

    return needs_approval


def _saved_checks(guardrails: list[Any] | None, side: str) -> list[Any] | None:
    return guardrails and [_saved_check(each, side) for each in guardrails]


def _saved_check(guardrail: Any, side: str) -> Any:
    """Of a tool's guardrail."""
    name = guardrail.get_name()

    async def judge(data: Any) -> agents.ToolGuardrailFunctionOutput:
        fresh: list[agents.ToolGuardrailFunctionOutput] = []

        async def body() -> Any:
            fresh.append(await guardrail.run(data))
            return fresh[0].behavior

        behavior = await current_run().check(body, side, name, data.context.tool_call_id)
        return fresh[0] if fresh else agents.ToolGuardrailFunctionOutput(None, behavior)

    return replace(guardrail, guardrail_function=judge, name=name)


def _awaits_approval(context: ToolContext[Any]) -> bool:
    """Whether the tool is an agent whose own run has stopped at one."""
    scope = get_agent_tool_state_scope(context)
    inner = context.tool_call and peek_agent_tool_run_result(context.tool_call, scope_id=scope)
    return bool(getattr(inner, "interruptions", None))


def saved_guardrail(guardrail: Any) -> Any:
    name, check = guardrail.get_name(), guardrail.guardrail_function

    async def judge(*arguments: Any) -> agents.GuardrailFunctionOutput:
        fresh: list[agents.GuardrailFunctionOutput] = []

        async def body() -> bool:
            verdict = check(*arguments)
            fresh.append(await verdict if inspect.isawaitable(verdict) else verdict)
            return bool(fresh[0].tripwire_triggered)

        has_tripped = await current_run().step(f"guardrail {name}", body)
        return fresh[0] if fresh else agents.GuardrailFunctionOutput(None, has_tripped)

    return replace(guardrail, guardrail_function=judge, name=name)


def parsed(arguments: str | None) -> Any:
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return arguments
