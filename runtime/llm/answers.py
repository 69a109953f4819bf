"""What a provider's response or error means for the turn."""

from collections.abc import Sequence

from pydantic_ai import exceptions
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse

from perdure.llm.steps import Answer, Call, ModelBusy, ModelFailed, ModelRefused, Step

_BUSY_STATUSES = (408, 425, 429, 502, 503, 504, 529)
_CONFLICT = 409
_CONTEXT_FULL = "model_context_window_exceeded"


def answer_of(response: ModelResponse, steps: Sequence[Step], tokens_max: int) -> Answer:
    """An unusable answer raises here, before it is saved."""
    text, ending = (response.text or "").strip(), response.finish_reason
    details, tokens = response.provider_details or {}, response.usage.total_tokens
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
        text += f"\n\n[Cut off at {limit}.]"
        return Answer(text=text, calls=[], tokens=tokens, response=None, cut_off=True)
    calls = [
        Call(id=call.tool_call_id, tool=call.tool_name, arguments=call.args_as_dict())
        for call in response.tool_calls
    ]
    if not calls:
        # A model that answered beside its tool calls may have nothing to add.
        text = text or "\n\n".join(filter(None, (step.answer["text"] for step in steps)))
        if not text:
            raise ModelFailed("gave an empty answer")
    [record] = ModelMessagesTypeAdapter.dump_python([response], mode="json") if calls else [None]
    return Answer(text=text, calls=calls, tokens=tokens, response=record)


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
