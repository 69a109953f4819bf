"""What a graph's interrupt asks of a person, and what it is given for the decision."""

from typing import Any

from perdure.adapters.durable.run import Run, refusal

# What LangChain's `HumanInTheLoopMiddleware` asks, for all of a model's calls and for one.
_OF_ALL_CALLS = {"action_requests", "review_configs"}
_OF_ONE_CALL = {"type", "tool_call_id", "name", "args"}


async def answer_to(run: Run, request: Any) -> Any:
    fields = request.keys() if isinstance(request, dict) else set()
    if fields >= _OF_ALL_CALLS:
        return {"decisions": [await _review(run, call) for call in request["action_requests"]]}
    if fields >= _OF_ONE_CALL and request["type"] == "tool_approval":
        return await _review(run, request)
    decision = await run.approval(request)
    return decision.approved if decision.value is None else decision.value


async def _review(run: Run, call: dict[str, Any]) -> Any:
    """The description is left out, so that a deployment may reword it."""
    decision = await run.approval({"tool": call["name"], "arguments": call["args"]})
    if not decision.approved:
        return {"type": "reject", "message": refusal(decision)}
    is_own = isinstance(decision.value, dict) and "type" in decision.value
    return decision.value if is_own else {"type": "approve"}
