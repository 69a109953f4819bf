"""One request to the chosen provider, through pydantic-ai.

Its `Agent` is not used: the loop over tools belongs to the turn, which saves each answer.
"""

import asyncio
import copy
import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import httpx2
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from perdure.llm.answers import answer_of, failure_of
from perdure.llm.bridge import on_asyncio
from perdure.llm.config import Config
from perdure.llm.dialect import Dialect
from perdure.llm.prompt import Prompt, cut
from perdure.llm.sdk import first_dialect, model_factory
from perdure.llm.steps import Answer, ModelFailed, Step
from perdure.llm.tools import TOOLS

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


class Client:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._build_model = model_factory(config.provider)
        self._dialect = first_dialect(config.provider)
        self._has_warned = False
        self._tls = httpx2.create_ssl_context()
        self._tools = [
            ToolDefinition(
                name=name,
                description=tool.description,
                parameters_json_schema=tool.schema(),
                strict=False,
            )
            for name, tool in TOOLS.items()
        ]

    async def ask(self, prompt: Prompt, steps: Sequence[Step]) -> Answer:
        """Raises `ModelFailed`."""
        return await on_asyncio(partial(self._ask, prompt, steps))

    async def _ask(self, prompt: Prompt, steps: Sequence[Step]) -> Answer:
        try:
            response, dialect = await self._negotiate(_messages(prompt, steps))
            self._warn_of_a_small_context(prompt, steps, response)
            return answer_of(response, steps, self._tokens_max(dialect))
        except Exception as error:
            failure = failure_of(error)
        # A copy, raised out here, so that the original, which may quote the key, is not attached.
        provider, told = self._config.provider, copy.copy(failure)
        reason = cut(_redacted(str(failure), provider.key), _REASON_CHARS_MAX)
        told.args = (f"{provider.name} ({provider.model} at {provider.base_url}) {reason}",)
        raise told

    async def _negotiate(self, messages: list[ModelMessage]) -> tuple[ModelResponse, Dialect]:
        """Asks again for as long as a reply shows a better way. Keeps the way that worked."""
        config = self._config
        first = dialect = self._dialect
        while True:
            try:
                response = await self._request(messages, dialect)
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

    async def _request(self, messages: list[ModelMessage], dialect: Dialect) -> ModelResponse:
        config = self._config
        usual_s = _OLLAMA_TIMEOUT_S if config.provider.api == "ollama" else _TIMEOUT_S
        timeout_s = config.timeout_s or (_THINKING_TIMEOUT_S if dialect.thinks else usual_s)
        # The SDK's timeout is for each read. It is set so that the one on the whole comes first.
        settings = ModelSettings(max_tokens=self._tokens_max(dialect), timeout=timeout_s + 1)
        if config.temperature is not None:
            settings["temperature"] = config.temperature
        elif dialect.default_temperature:
            settings["temperature"] = _TEMPERATURE
        offered = ModelRequestParameters(function_tools=self._tools if dialect.tools else [])
        try:
            async with (
                asyncio.timeout(timeout_s),
                # A redirect would take the prompt to a server that nobody chose.
                httpx2.AsyncClient(verify=self._tls, follow_redirects=False) as http,
            ):
                model = self._build_model(http, dialect)
                return await model_request(
                    model, messages, model_settings=settings, model_request_parameters=offered
                )
        except TimeoutError:
            reason = f"timed out after {timeout_s:g} s; DAL_AI_TIMEOUT allows longer"
            raise ModelFailed(reason) from None

    def _warn_of_a_small_context(
        self, prompt: Prompt, steps: Sequence[Step], response: ModelResponse
    ) -> None:
        """Ollama's chat completions have no way to ask for a larger one, nor tell of a cut."""
        room, usage = self._config.ollama_context_tokens, response.usage
        if self._config.provider.api != "ollama" or self._has_warned or usage.input_tokens > room:
            return
        texts = [prompt.instructions, prompt.request]
        texts += [f"{each['user']}{each['agent'] or ''}" for each in prompt.history]
        texts += [f"{s.answer['text']}{s.answer['calls']}{s.results}" for s in steps]
        texts += [f"{t.description}{t.parameters_json_schema}" for t in self._tools]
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


def _messages(prompt: Prompt, steps: Sequence[Step]) -> list[ModelMessage]:
    messages: list[ModelMessage] = []
    parts: list[SystemPromptPart | UserPromptPart] = [SystemPromptPart(prompt.instructions)]
    # Unanswered inputs join the next one, since many chat templates insist on alternation.
    heard: list[str] = []
    for exchange in prompt.history:
        heard.append(exchange["user"].strip() or "(empty message)")
        if answer := exchange["agent"]:
            messages.append(ModelRequest([*parts, UserPromptPart("\n\n".join(heard))]))
            messages.append(ModelResponse([TextPart(answer)]))
            parts, heard = [], []
    messages.append(ModelRequest([*parts, UserPromptPart("\n\n".join([*heard, prompt.request]))]))
    for step in steps:
        messages += ModelMessagesTypeAdapter.validate_python([step.answer["response"]])
        results = zip(step.answer["calls"], step.results, strict=True)
        returns = [ToolReturnPart(call["tool"], text, call["id"]) for call, text in results]
        messages.append(ModelRequest(returns))
    return messages


def _redacted(text: str, key: str | None) -> str:
    if not key:
        return text
    # A placeholder such as "x" is also a part of ordinary words.
    return re.sub(re.escape(key) if len(key) >= 8 else rf"\b{re.escape(key)}\b", "[key]", text)
