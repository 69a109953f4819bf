"""The chosen provider, as a model of pydantic-ai that learns how that wants to be asked."""

import asyncio
import copy
import logging
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import httpx2
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.exceptions import ModelHTTPError, UnexpectedModelBehavior
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolReturnPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from perdure.adapters.durable.run import text_of
from perdure.llm.answers import checked, failure_of, rounds_in
from perdure.llm.config import Config
from perdure.llm.dialect import Dialect
from perdure.llm.failures import ModelBusy, ModelFailed
from perdure.llm.prompt import cut
from perdure.llm.sdk import first_dialect, model_factory

logger = logging.getLogger("perdure")

_REASON_CHARS_MAX = 600
_BYTES_PER_TOKEN = 4

_TEMPERATURE = 0.7
_TOKENS = 2000
_TIMEOUT_S = 30
# A local model may have to be loaded first.
_OLLAMA_TIMEOUT_S = 60
# Reasoning counts towards an answer's tokens.
_THINKING_TOKENS = 16_000
_THINKING_TIMEOUT_S = 300


class Client(Model):
    """With `on_event` it asks for streams, and passes each event of theirs on."""

    def __init__(self, config: Config, on_event: Callable[[object], None] | None = None) -> None:
        super().__init__()
        self._config = config
        self._on_event = on_event
        self._build_model = model_factory(config.provider)
        self._dialect = first_dialect(config.provider)
        self._has_warned = self._has_streamed = False
        self._tls = httpx2.create_ssl_context()

    @property
    def model_name(self) -> str:
        return self._config.provider.model

    @property
    def system(self) -> str:
        return self._config.provider.name

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        """Raises `ModelFailed`."""
        # Strict schemas would make every optional argument a required one.
        tools = [replace(tool, strict=False) for tool in model_request_parameters.function_tools]
        rounds, messages = rounds_in(messages), [*map(_with_plain_errors, messages)]
        try:
            response, dialect = await self._negotiate(messages, tools)
            self._warn_of_a_small_context(messages, tools, response)
            return checked(response, rounds, self._config, self._tokens_max(dialect))
        except Exception as error:
            failure = failure_of(error)
        # A copy, raised out here, so that the original, which may quote the key, is not attached.
        provider, told = self._config.provider, copy.copy(failure)
        reason = cut(_redacted(str(failure), provider.key), _REASON_CHARS_MAX)
        told.args = (f"{provider.name} ({provider.model} at {provider.base_url}) {reason}",)
        if isinstance(told, ModelBusy):
            told.step = len(rounds)
        raise told

    async def _negotiate(
        self, messages: list[ModelMessage], tools: list[ToolDefinition]
    ) -> tuple[ModelResponse, Dialect]:
        """Asks again for as long as a reply shows a better way. Keeps the way that worked."""
        config = self._config
        first = dialect = self._dialect
        while True:
            try:
                response = await self._request(messages, tools, dialect)
            except _NoStream:
                better = replace(dialect, streams=False)
            except ModelHTTPError as error:
                if (better := dialect.after(error, config)) == dialect:
                    raise
            else:
                was_thinking = response.finish_reason == "length" and response.thinking is not None
                better = replace(dialect, thinks=dialect.thinks or was_thinking)
                if self._tokens_max(better) == self._tokens_max(dialect):
                    break
            dialect = better
        if first.tools and not dialect.tools:
            logger.warning("%s has no tools, so it can only converse", config.provider.model)
        self._dialect = dialect
        return response, dialect

    def _tokens_max(self, dialect: Dialect) -> int:
        return self._config.answer_tokens_max or (_THINKING_TOKENS if dialect.thinks else _TOKENS)

    async def _request(
        self, messages: list[ModelMessage], tools: list[ToolDefinition], dialect: Dialect
    ) -> ModelResponse:
        config = self._config
        usual_s = _OLLAMA_TIMEOUT_S if config.provider.api == "ollama" else _TIMEOUT_S
        timeout_s = config.timeout_s or (_THINKING_TIMEOUT_S if dialect.thinks else usual_s)
        # The SDK's timeout is for each read. It is set so that the one on the whole comes first.
        settings = ModelSettings(max_tokens=self._tokens_max(dialect), timeout=timeout_s + 1)
        if config.temperature is not None:
            settings["temperature"] = config.temperature
        elif dialect.default_temperature:
            settings["temperature"] = _TEMPERATURE
        offered = ModelRequestParameters(function_tools=tools if dialect.tools else [])
        try:
            async with (
                asyncio.timeout(timeout_s),
                # A redirect would take the prompt to a server that nobody chose.
                httpx2.AsyncClient(verify=self._tls, follow_redirects=False) as http,
            ):
                model = self._build_model(http, dialect)
                asked: Any = {"model_settings": settings, "model_request_parameters": offered}
                if self._on_event is None or not dialect.streams:
                    return await model_request(model, messages, **asked)
                return await self._heard(model_request_stream(model, messages, **asked))
        except TimeoutError:
            reason = f"timed out after {timeout_s:g} s; DAL_AI_TIMEOUT allows longer"
            raise ModelFailed(reason) from None

    async def _heard(self, opening: Any) -> ModelResponse:
        is_open = False
        try:
            async with opening as stream:
                is_open = True
                async for event in stream:
                    assert self._on_event is not None
                    self._on_event(event)
        except Exception as error:
            if not is_open and isinstance(error, UnexpectedModelBehavior):
                raise _NoStream from None
            # Some servers never mark the end of a stream. The next attempt does without one.
            if is_open and not self._has_streamed:
                self._dialect = replace(self._dialect, streams=False)
            raise
        self._has_streamed = True
        response: ModelResponse = stream.get()
        return response

    def _warn_of_a_small_context(
        self, messages: list[ModelMessage], tools: list[ToolDefinition], response: ModelResponse
    ) -> None:
        """Ollama's chat completions have no way to ask for a larger one, nor tell of a cut."""
        room, usage = self._config.ollama_context_tokens, response.usage
        if self._config.provider.api != "ollama" or self._has_warned or usage.input_tokens > room:
            return
        parts = [part for message in messages for part in message.parts]
        texts = [str(getattr(part, "content", None) or getattr(part, "args", "")) for part in parts]
        texts += [f"{tool.description}{tool.parameters_json_schema}" for tool in tools]
        needed = len("".join(texts).encode()) // _BYTES_PER_TOKEN + usage.output_tokens
        if needed > room:
            self._has_warned = True
            logger.warning(
                "a request to %s took about %d tokens. Ollama drops what exceeds its context, "
                "taken to be %d, without an error: set OLLAMA_CONTEXT_LENGTH=32768 for both "
                "`ollama serve` and perdure, or lower DAL_EVOLVE_PROMPT_MAX_CHARS",
                self._config.provider.model,
                needed,
                room,
            )


class _NoStream(Exception):
    """The server has answered a request for a stream with something else."""


def _with_plain_errors(message: ModelMessage) -> ModelMessage:
    """A faulty call is explained in one way, whether pydantic-ai or the tool has found it."""
    if not isinstance(message, ModelRequest):
        return message
    parts = [
        ToolReturnPart(p.tool_name, f"Error: {text_of(p.content)}", p.tool_call_id)
        if isinstance(p, ToolReturnPart) and p.outcome != "success"
        else p
        for p in message.parts
    ]
    return replace(message, parts=parts)


def _redacted(text: str, key: str | None) -> str:
    if not key:
        return text
    # A placeholder such as "x" is also a part of ordinary words.
    return re.sub(re.escape(key) if len(key) >= 8 else rf"\b{re.escape(key)}\b", "[key]", text)
