"""Hears what the models and tools inside a graph's nodes do, for the stream, usage and limit."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any
from uuid import UUID

from langchain_core.callbacks import AsyncCallbackHandler, BaseCallbackHandler
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp
from pydantic_core import to_jsonable_python

from perdure.adapters.durable.loops import shared_loop
from perdure.adapters.durable.run import Run

# The model calls that the present node has made.
model_calls: contextvars.ContextVar[list[UUID]] = contextvars.ContextVar("perdure model calls")


def spend(run: Run, message: Any) -> None:
    usage = getattr(message, "usage_metadata", None) or {}
    run.spend(usage.get("input_tokens", 0), usage.get("output_tokens", 0))


class Listener(BaseCallbackHandler):
    """It is called in the node's own context, so what it emits belongs to the node's step."""

    run_inline = True

    def __init__(self, run: Run) -> None:
        self._run = run
        # The model calls whose text is not to be emitted at their end, and the open tool calls.
        self._quiet: set[UUID] = set()
        self._streamed: set[UUID] = set()
        self._tools: dict[UUID, tuple[str | None, str]] = {}

    def on_chat_model_start(
        self, *_: Any, run_id: UUID, tags: list[str] | None = None, **more: Any
    ) -> None:
        model_calls.get([]).append(run_id)
        if TAG_NOSTREAM in (tags or ()):
            self._quiet.add(run_id)

    on_llm_start = on_chat_model_start

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        text = token if chunk is None else chunk.text
        if text and isinstance(text, str) and run_id not in self._quiet:
            self._streamed.add(run_id)
            self._run.emit_text(str(text))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        for answers in filter(None, response.generations):
            spend(self._run, getattr(answers[0], "message", None))
            if run_id not in self._quiet and run_id not in self._streamed:
                self._run.emit_text(str(answers[0].text))

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **more: Any
    ) -> None:
        call = self._tools[run_id] = more.get("tool_call_id"), serialized.get("name", "")
        arguments = input_str if more.get("inputs") is None else more["inputs"]
        plain = to_jsonable_python(arguments, serialize_unknown=True, bytes_mode="base64")
        self._run.emit_call(*call, plain)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        is_message = isinstance(output, ToolMessage)
        result, failed = output.content if is_message else output, False
        if is_message:
            failed = output.status == "error"
        self._run.emit_result(*self._tools.pop(run_id), result, failed=failed)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        call = self._tools.pop(run_id)
        if isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
            self._run.emit_result(*call, str(error), failed=True)


class StreamingListener(Listener):
    """A model streams if a listener has these two methods."""

    def tap_output_aiter(self, run_id: UUID, output: AsyncIterator[Any]) -> AsyncIterator[Any]:
        return output

    def tap_output_iter(self, run_id: UUID, output: Iterator[Any]) -> Iterator[Any]:
        return output


def tell_of_answers(run: Run, said: list[Any]) -> None:
    """Of a node that has its answers from elsewhere than a LangChain model."""
    for message in said:
        if isinstance(message, AIMessage):
            run.emit_text(str(message.text))
            if message.usage_metadata:
                spend(run, message)


class Limiter(AsyncCallbackHandler):
    """Holds a place in the run's limit for each model call.

    A call's start and end may be heard in different tasks and threads, and a blocking call stops
    its own loop. So the place is held by a task on another loop.
    """

    run_inline = raise_error = True

    def __init__(self, run: Run) -> None:
        self._run = run
        self._holders: dict[UUID, Future[None]] = {}

    async def on_chat_model_start(self, *_: Any, run_id: UUID, **more: Any) -> None:
        entered = Future[None]()
        entered.set_running_or_notify_cancel()

        async def hold() -> None:
            try:
                async with self._run.limited():
                    entered.set_result(None)
                    await asyncio.Event().wait()
            except Exception as error:
                entered.set_exception(error)

        self._holders[run_id] = asyncio.run_coroutine_threadsafe(hold(), shared_loop())
        await asyncio.wrap_future(entered)

    on_llm_start = on_chat_model_start

    async def on_llm_end(self, *_: Any, run_id: UUID, **more: Any) -> None:
        with suppress(KeyError):
            self._holders.pop(run_id).cancel()

    on_llm_error = on_llm_end

    def close(self) -> None:
        while self._holders:
            self._holders.popitem()[1].cancel()
