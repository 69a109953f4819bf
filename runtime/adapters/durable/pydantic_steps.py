"""The capability that makes steps of a pydantic-ai run's model requests and tool calls.

It is added to each run. pydantic-ai's `BaseDurabilityCapability` would have the user change the
agent: that wants a name for it, an id for each toolset, and every model registered.
"""

import copy
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from pydantic import ValidationError
from pydantic_ai import RunContext, exceptions
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    SystemPromptPart,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
    ToolCallPart,
)
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import (
    DeferredToolRequests,
    DeferredToolResults,
    ToolApproved,
    ToolDefinition,
    ToolDenied,
)
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
from pydantic_core import to_jsonable_python

from perdure.adapters.durable import pydantic_values as values
from perdure.adapters.durable.run import CHECK, Run, refusal
from perdure.api.turns.saved_errors import save_error

_DEFERRALS = (exceptions.ApprovalRequired, exceptions.CallDeferred)
_REJECTIONS = (exceptions.ModelRetry, exceptions.ToolFailed, ValidationError)


class Durability(AbstractCapability[Any]):
    """The model is sent `note` after the system prompt, and the run's messages never hold it."""

    def __init__(self, run: Run, note: str) -> None:
        self.run = run
        self.note = note
        # The calls that have raised since the last model request.
        self.failed: list[tuple[str, str | None, Exception]] = []

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_model(self, model: Model) -> Model:
        return _SavedModel(model, self)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _SavedTools(toolset, self)

    async def wrap_tool_validate(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        handler: Callable[[Any], Awaitable[dict[str, Any]]],
    ) -> dict[str, Any]:
        """A call keeps its verdict, though the signature or what a validator looks at has changed.

        Most calls pass and are made at once. The tool's step is proof enough of that.
        """
        if tool_def.durable is False:
            return await handler(args)
        run, name, outcome = self.run, call.tool_name, values.Outcome()
        key = (name, call.tool_call_id, ctx.run_step, ctx.tool_call_approved)
        # It is validated again once it is approved.
        awaits_approval = tool_def.kind == "unapproved" and not ctx.tool_call_approved

        async def verdict() -> Any:
            return outcome.dump(name)

        has_verdict = run.has_saved(CHECK, *key)
        if has_verdict and (raised := values.Outcome.load(await run.check(verdict, *key)).raised):
            raise raised
        try:
            valid = await handler(args)
        except _REJECTIONS as error:
            has_passed = has_verdict and awaits_approval
            if has_passed or run.has_saved(f"tool {name}", call.tool_call_id):
                # The tool will not be given these.
                return call.args_as_dict()
            outcome.raised = error
            await run.check(verdict, *key)
            raise
        if awaits_approval and not has_verdict:
            await run.check(verdict, *key)
        return valid

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        """A call that is to be made outside the run gets the decision's value as its result."""
        results = DeferredToolResults()
        for call in (*requests.approvals, *requests.calls):
            request = {"tool": call.tool_name, "arguments": call.args_as_dict()}
            if metadata := requests.metadata.get(call.tool_call_id):
                request["metadata"] = to_jsonable_python(metadata, serialize_unknown=True)
            decision, call_id = await self.run.approval(request), call.tool_call_id
            if call in requests.approvals:
                verdict = ToolApproved() if decision.approved else ToolDenied(refusal(decision))
                results.approvals[call_id] = verdict
            elif decision.approved:
                results.calls[call_id] = decision.value
            else:
                results.calls[call_id] = exceptions.ToolFailed(refusal(decision))
            if decision.by is not None:
                results.answered_by[call_id] = decision.by
        return results

    async def keep_failures(self) -> None:
        """A hook has dealt with them, so the model is to hear of them on every attempt."""
        while self.failed:
            name, call_id, error = self.failed.pop(0)

            async def failure(error: Exception = error) -> Any:
                return {"raised": save_error(error)}

            await self.run.step(f"tool {name}", failure, call_id)


class _SavedModel(WrapperModel):
    def __init__(self, wrapped: Model, durability: Durability) -> None:
        super().__init__(wrapped)
        self._durability = durability

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        return await self._saved(messages, model_settings, model_request_parameters, streams=False)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        """The agent's own listeners get each part whole, once it is saved."""
        asked = model_settings, model_request_parameters
        response = await self._saved(messages, *asked, streams=True)
        _, parameters = self.wrapped.prepare_request(*asked)
        yield CompletedStreamedResponse(
            response, model_request_parameters=parameters, replay_events=True
        )

    async def _saved(
        self, messages: list[ModelMessage], *asked: Any, streams: bool
    ) -> ModelResponse:
        run, fresh = self._durability.run, list[ModelResponse]()
        request: Any = (_with_note(messages, self._durability.note), *asked)

        async def ask() -> Any:
            texts = run.texts
            async with run.limited():
                if streams or (run.options.stream and _can_stream(self.wrapped)):
                    async with self.wrapped.request_stream(*request) as stream:
                        async for event in stream:
                            emit_tokens(run, event)
                    response = stream.get()
                else:
                    response = await self.wrapped.request(*request)
                if run.texts == texts:
                    run.emit_text(response.text)
            run.spend(response.usage.input_tokens, response.usage.output_tokens)
            fresh.append(response)
            return values.dump_messages([response])

        await self._durability.keep_failures()
        saved = await run.step("model", ask)
        return fresh[0] if fresh else values.load_response(saved)


def is_system_prompt(part: object) -> bool:
    return isinstance(part, SystemPromptPart)


def _with_note(messages: list[ModelMessage], note: str) -> list[ModelMessage]:
    if not (note and isinstance(first := messages[0], ModelRequest)):
        return messages
    head = [*takewhile(is_system_prompt, first.parts)]
    parts = [*head, SystemPromptPart(note), *first.parts[len(head) :]]
    return [replace(first, parts=parts), *messages[1:]]


def _can_stream(model: Model) -> bool:
    if isinstance(model, FallbackModel):
        return all(map(_can_stream, model.models))
    if isinstance(model, FunctionModel):
        return model.stream_function is not None
    # A subclass that has only its own `request` must not have that passed by.
    for cls in type(model).__mro__:
        if "request_stream" in vars(cls):
            break
        if "request" in vars(cls):
            return False
    return _can_stream(model.wrapped) if isinstance(model, WrapperModel) else True


def emit_tokens(run: Run, event: object) -> None:
    match event:
        case PartStartEvent(part=TextPart(content=text)):
            run.emit_text(text)
        case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
            run.emit_text(text)
        case PartStartEvent(part=ThinkingPart(content=thought)) if thought:
            run.turn.emit({"type": "thinking", "text": thought})
        case PartDeltaEvent(delta=ThinkingPartDelta(content_delta=more)) if more:
            run.turn.emit({"type": "thinking", "text": more})


@dataclass
class _SavedTools(WrapperToolset[Any]):
    durability: Durability

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if tool.tool_def.durable is False:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        run, call_id = self.durability.run, ctx.tool_call_id
        fresh: list[values.Outcome] = []

        async def call() -> Any:
            run.emit_call(call_id, name, to_jsonable_python(tool_args, **values.LENIENT))
            outcome = values.Outcome()
            own = copy.copy(ctx)
            own.pending_messages = outcome.enqueued
            try:
                with run.counting(ctx.usage):
                    outcome.result = await self.wrapped.call_tool(name, tool_args, own, tool)
            except values.VERDICTS as verdict:
                outcome.raised = verdict
            if not isinstance(outcome.raised, _DEFERRALS):
                run.emit_result(call_id, name, outcome.shown(), failed=outcome.raised is not None)
            fresh.append(outcome)
            return outcome.dump(name)

        try:
            saved = await run.step(f"tool {name}", call, call_id)
        except Exception as error:
            self.durability.failed.append((name, call_id, error))
            raise
        outcome = fresh[0] if fresh else values.Outcome.load(saved)
        for pending in outcome.enqueued:
            assert ctx.pending_messages is not None
            ctx.pending_messages.append(pending)
        if outcome.raised is not None:
            raise outcome.raised
        return outcome.result
