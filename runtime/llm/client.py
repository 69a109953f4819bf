"""One request to the chosen provider, through pydantic-ai.

Its `Agent` is not used: the loop over tools belongs to the turn, which saves each answer.
"""

import asyncio
import logging
import re
from collections.abc import Sequence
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

from perdure.llm.bridge import on_asyncio
from perdure.llm.config import Config
from perdure.llm.prompt import Prompt, cut
from perdure.llm.sdk import model_factory
from perdure.llm.steps import Answer, Call, ModelFailed, Step
from perdure.llm.tools import TOOLS

logger = logging.getLogger("perdure")

_REASON_CHARS_MAX = 600


class Client:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._build_model = model_factory(config.provider)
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
        timeout_s, pause_s = self._config.timeout_s, 0.0
        try:
            async with asyncio.timeout(timeout_s):
                return _answer_of(await self._request(_messages(prompt, steps)), steps)
        except TimeoutError:
            reason = f"timed out after {timeout_s:g} s; DAL_AI_TIMEOUT allows longer"
        except ModelHTTPError as error:
            reason = f"answered with HTTP {error.status_code}: {error.body}"
            pause_s = min(error.retry_after or 0, timeout_s)
        except ModelFailed as error:
            reason = str(error)
        except Exception as error:
            reason = f"failed: {_with_root_cause(error)}"
        # The runtime's backoff alone could use up every attempt before a rate limit ends.
        await asyncio.sleep(pause_s)
        # Raised out here, so that the original error, which may quote the key, is not attached.
        provider = self._config.provider
        reason = cut(_redacted(reason, provider.key), _REASON_CHARS_MAX)
        raise ModelFailed(f"{provider.name} ({provider.model} at {provider.base_url}) {reason}")

    async def _request(self, messages: list[ModelMessage]) -> ModelResponse:
        config, tools = self._config, self._tools
        # The SDK's timeout is for each read. It is set so that the one on the whole comes first.
        settings = ModelSettings(max_tokens=config.answer_tokens_max, timeout=config.timeout_s + 1)
        if config.temperature is not None:
            settings["temperature"] = config.temperature
        # A redirect would take the prompt to a server that nobody chose.
        async with httpx2.AsyncClient(verify=self._tls, follow_redirects=False) as http:
            send = partial(
                model_request, self._build_model(http), messages, model_settings=settings
            )
            try:
                return await send(
                    model_request_parameters=ModelRequestParameters(function_tools=tools)
                )
            except ModelHTTPError as error:
                # Ollama's refusal for models such as codellama, which is dal's default.
                if not (tools and "does not support tools" in str(error.body)):
                    raise
            logger.warning("%s has no tools, so it can only converse", config.provider.model)
            self._tools = []
            return await send()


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


def _answer_of(response: ModelResponse, steps: Sequence[Step]) -> Answer:
    """An unusable answer raises here, before it is saved, so that the next attempt asks again."""
    text, ending = (response.text or "").strip(), response.finish_reason
    calls = [
        Call(id=call.tool_call_id, tool=call.tool_name, arguments=call.args_as_dict())
        for call in response.tool_calls
    ]
    if ending in ("content_filter", "error"):
        raise ModelFailed(f"broke off its answer ({ending})")
    if ending == "length" and (calls or not text):
        raise ModelFailed("ran out of tokens before it answered; raise DAL_AI_MAX_TOKENS")
    if not calls:
        # A model that answered beside its tool calls may have nothing to add.
        text = text or "\n\n".join(filter(None, (step.answer["text"] for step in steps)))
        if not text:
            raise ModelFailed("gave an empty answer")
    [record] = ModelMessagesTypeAdapter.dump_python([response], mode="json") if calls else [None]
    return Answer(text=text, calls=calls, tokens=response.usage.total_tokens, response=record)


def _with_root_cause(error: BaseException) -> str:
    """The SDKs say only "Connection error", whether the name, the port or TLS is at fault."""
    root = error
    while root.__cause__:
        root = root.__cause__
    detail = f"{type(root).__name__}: {root}"
    return detail if root is error else f"{error} ({detail})"


def _redacted(text: str, key: str | None) -> str:
    if not key:
        return text
    # A placeholder such as "x" is also a part of ordinary words.
    return re.sub(re.escape(key) if len(key) >= 8 else rf"\b{re.escape(key)}\b", "[key]", text)
