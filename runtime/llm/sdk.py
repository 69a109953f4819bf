"""Builds pydantic-ai's model for a provider. Each SDK is slow to import, so only one is."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import httpx2
from pydantic_ai.models import Model
from pydantic_ai.profiles.openai import OpenAIModelProfile, openai_model_profile
from pydantic_ai.providers import infer_provider_class

from perdure.llm.dialect import Dialect
from perdure.llm.providers import Provider

ModelFactory = Callable[[httpx2.AsyncClient, Dialect], Model]

_PLAIN_HEADERS = (
    "accept",
    "accept-encoding",
    "content-length",
    "content-type",
    "host",
    "user-agent",
)


def model_factory(provider: Provider) -> ModelFactory:
    """The SDKs' own retries are off, since the runtime retries the turn and counts attempts."""
    return _anthropic(provider) if provider.api == "anthropic" else _openai_shaped(provider)


def first_dialect(provider: Provider) -> Dialect:
    profile: Mapping[str, Any] = _maker_of(provider).model_profile(provider.model) or {}
    thinks = any(map(profile.get, ("thinking_enabled_by_default", "thinking_always_enabled")))
    if provider.api == "anthropic":
        # Its API takes no temperature, and pydantic-ai warns of one that it has to drop.
        return Dialect(thinks=thinks, default_temperature=False)
    host = urlsplit(provider.base_url).hostname or ""
    at_openai, reasons = host.endswith(".openai.com"), _is_openai_reasoner(provider)
    # A proxy may have chat completions only, so there they are kept while they can serve.
    needs_responses = at_openai or profile.get("openai_chat_function_tools_require_reasoning_off")
    return Dialect(
        thinks=thinks,
        default_temperature=not (thinks or provider.name == "kimi"),
        max_completion_tokens=at_openai or reasons,
        responses=reasons and thinks and bool(needs_responses),
    )


def _is_openai_reasoner(provider: Provider) -> bool:
    profile = openai_model_profile(provider.model)
    return provider.api in ("openai", "compatible") and bool(profile.get("supports_thinking"))


def _maker_of(provider: Provider) -> Any:
    """pydantic-ai's class that has the rules for this provider and model."""
    if provider.api != "compatible":
        return infer_provider_class(provider.api)
    if provider.name == "deepseek":
        return infer_provider_class("deepseek")
    if provider.name == "kimi":
        return infer_provider_class("moonshotai")
    if _is_openai_reasoner(provider):
        return infer_provider_class("openai")
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    return OpenAICompatibleProvider


def _anthropic(provider: Provider) -> ModelFactory:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    def build(http: httpx2.AsyncClient, dialect: Dialect) -> Model:
        client = AsyncAnthropic(
            api_key=provider.key, base_url=provider.base_url, max_retries=0, http_client=http
        )
        return AnthropicModel(provider.model, provider=AnthropicProvider(anthropic_client=client))

    return build


def _openai_shaped(provider: Provider) -> ModelFactory:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    maker = _maker_of(provider)
    if maker is OpenAICompatibleProvider:
        maker = partial(maker, f"dal-{provider.name}")

    async def keep_own_headers(request: httpx2.Request) -> None:
        """The SDK adds OpenAI's account and custom headers from the environment, for any server."""
        for name in set(request.headers).difference(_PLAIN_HEADERS):
            del request.headers[name]
        if provider.key:
            request.headers["authorization"] = f"Bearer {provider.key}"

    def build(http: httpx2.AsyncClient, dialect: Dialect) -> Model:
        # Given no key at all, the SDK would take OPENAI_API_KEY.
        key = provider.key or "unused"
        client = AsyncOpenAI(
            api_key=key, base_url=provider.base_url, max_retries=0, http_client=http
        )
        if provider.api != "openai":
            http.event_hooks["request"].append(keep_own_headers)
        served_by = maker(openai_client=client)
        if dialect.responses:
            # Unlike chat completions, it would otherwise keep each conversation for a month.
            unkept: Any = {"openai_store": False}
            return OpenAIResponsesModel(provider.model, provider=served_by, settings=unkept)
        profile = OpenAIModelProfile(
            openai_chat_supports_max_completion_tokens=dialect.max_completion_tokens,
            # Or a stream that broke off would pass for a whole answer.
            openai_chat_streaming_requires_finish_reason=True,
        )
        return OpenAIChatModel(provider.model, provider=served_by, profile=profile)

    return build
