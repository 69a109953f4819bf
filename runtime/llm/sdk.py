"""Builds pydantic-ai's model for a provider. Each SDK is slow to import, so only one is."""

from collections.abc import Callable

import httpx2
from pydantic_ai.models import Model

from perdure.llm.providers import Provider

ModelFactory = Callable[[httpx2.AsyncClient], Model]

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
    return _anthropic(provider) if provider.api == "anthropic" else _chat_completions(provider)


def _anthropic(provider: Provider) -> ModelFactory:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    def build(http: httpx2.AsyncClient) -> Model:
        client = AsyncAnthropic(
            api_key=provider.key, base_url=provider.base_url, max_retries=0, http_client=http
        )
        return AnthropicModel(provider.model, provider=AnthropicProvider(anthropic_client=client))

    return build


def _chat_completions(provider: Provider) -> ModelFactory:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.deepseek import DeepSeekProvider
    from pydantic_ai.providers.ollama import OllamaProvider
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    # Other servers ignore OpenAI's newer name for max_tokens, and then answer without a bound.
    classic = OpenAIModelProfile(openai_chat_supports_max_completion_tokens=False)

    async def keep_own_headers(request: httpx2.Request) -> None:
        """The SDK adds OpenAI's account and custom headers from the environment, for any server."""
        for name in set(request.headers).difference(_PLAIN_HEADERS):
            del request.headers[name]
        if provider.key:
            request.headers["authorization"] = f"Bearer {provider.key}"

    def build(http: httpx2.AsyncClient) -> Model:
        # Given no key at all, the SDK would take OPENAI_API_KEY.
        key = provider.key or "unused"
        client = AsyncOpenAI(
            api_key=key, base_url=provider.base_url, max_retries=0, http_client=http
        )
        if provider.api == "openai":
            profile = None if client.base_url.host.endswith(".openai.com") else classic
            openai = OpenAIProvider(openai_client=client)
            return OpenAIChatModel(provider.model, provider=openai, profile=profile)
        http.event_hooks["request"].append(keep_own_headers)
        if provider.api == "ollama":
            return OpenAIChatModel(provider.model, provider=OllamaProvider(openai_client=client))
        if provider.name == "deepseek":
            return OpenAIChatModel(provider.model, provider=DeepSeekProvider(openai_client=client))
        other = OpenAICompatibleProvider(f"dal-{provider.name}", openai_client=client)
        return OpenAIChatModel(provider.model, provider=other, profile=classic)

    return build
