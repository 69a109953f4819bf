"""What a provider's response or error means for the turn."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic_ai import exceptions
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart

from perdure.llm.config import Config
from perdure.llm.failures import ModelBusy, ModelFailed, ModelRefused

_BUSY_STATUSES = (408, 425, 429, 502, 503, 504, 529)
_CONFLICT = 409
_STOPPED = "stopped"
_CONTEXT_FULL = "model_context_window_exceeded"


def rounds_in(messages: Sequence[ModelMessage]) -> list[ModelResponse]:
    """The answers that have called tools. Earlier exchanges are shown without theirs."""
    return [each for each in messages if isinstance(each, ModelResponse) and each.tool_calls]


def is_stopped(response: ModelResponse) -> bool:
    """Whether a limit has ended the turn."""
    return bool((response.metadata or {}).get(_STOPPED))


def checked(
    response: ModelResponse, rounds: Sequence[ModelResponse], config: Config, tokens_max: int
) -> ModelResponse:
    """An unusable answer raises here, before it is saved. One at a limit becomes the last."""
    text, ending = (response.text or "").strip(), response.finish_reason
    details = response.provider_details or {}
    if ending == "content_filter" or details.get("refusal"):
        words = details.get("refusal") or text or "it gave no reason"
        raise ModelRefused(f"refused to answer ({details.get('finish_reason', ending)}): {words}")
    if ending == "error":
        raise ModelFailed("broke off its answer")
    if ending == "length":
        limit = f"the limit of {tokens_max} tokens (DAL_AI_MAX_TOKENS)"
        if details.get("finish_reason") == _CONTEXT_FULL:
            limit = "the end of the model's context window (see DAL_EVOLVE_PROMPT_MAX_CHARS)"
        # A call may have lost the end of its arguments.
        if response.tool_calls or not text:
            raise ModelRefused(f"reached {limit} before it answered")
        return _last(response, f"{text}\n\n[Cut off at {limit}.]", stopped=True)
    if response.tool_calls:
        if reached := _limit_reached(config, rounds, response):
            return _last(response, f"Stopped with no answer at {reached}.", stopped=True)
        return response
    # A model that answered beside its tool calls may have nothing to add.
    text = text or "\n\n".join(filter(None, ((each.text or "").strip() for each in rounds)))
    if not text:
        raise ModelFailed("gave an empty answer")
    return _last(response, text, stopped=False)


def _last(response: ModelResponse, text: str, *, stopped: bool) -> ModelResponse:
    parts = [TextPart(text)]
    return replace(response, parts=parts, finish_reason="stop", metadata={_STOPPED: stopped})


def _limit_reached(
    config: Config, rounds: Sequence[ModelResponse], response: ModelResponse
) -> str | None:
    if len(rounds) >= config.steps_max:
        return f"the limit of {config.steps_max} tool steps (DAL_AGENT_MAX_TOOL_STEPS)"
    tokens = sum(each.usage.total_tokens for each in (*rounds, response))
    if config.turn_tokens_max and tokens >= config.turn_tokens_max:
        return f"the limit of {config.turn_tokens_max} tokens (DAL_AGENT_MAX_TOTAL_TOKENS)"
    return None


def failure_of(error: Exception) -> ModelFailed:
    if isinstance(error, ModelFailed):
        return error
    if isinstance(error, exceptions.ModelHTTPError):
        status = error.status_code
        reason = f"answered with HTTP {status}: {error.body}"
        if isinstance(error, exceptions.ModelQuotaExceededError):
            return ModelRefused(reason)
        if status in _BUSY_STATUSES or (status >= 500 and error.retry_after):
            return ModelBusy(reason, error.retry_after or 0)
        return ModelRefused(reason) if status < 500 and status != _CONFLICT else ModelFailed(reason)
    if isinstance(error, exceptions.ContentFilterError | exceptions.ModelRequestRejectedError):
        return ModelRefused(f"refused to answer: {error}")
    return ModelFailed(f"failed: {_with_root_cause(error)}")


def _with_root_cause(error: BaseException) -> str:
    """The SDKs say only "Connection error", whether the name, the port or TLS is at fault."""
    root = error
    while root.__cause__:
        root = root.__cause__
    detail = f"{type(root).__name__}: {root}"
    return detail if root is error else f"{error} ({detail})"
