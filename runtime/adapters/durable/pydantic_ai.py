"""A pydantic-ai agent as a behavior."""

from itertools import dropwhile
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.agent import AbstractAgent, AgentRunResult
from pydantic_ai.capabilities import ReinjectSystemPrompt

from perdure.adapters.durable import conversation
from perdure.adapters.durable.behavior import behavior_of
from perdure.adapters.durable.pydantic_steps import Durability, is_system_prompt
from perdure.adapters.durable.pydantic_values import VERDICTS, dump_messages, load_messages
from perdure.adapters.durable.run import Options, Run, text_of
from perdure.api.times import Duration
from perdure.api.turns.behaviors import Behavior
from perdure.api.turns.failures import final
from perdure.persist.errors import Invalid

_FRAMEWORK = "pydantic-ai"
# The run raises these over answers that are saved, so another attempt would meet them again.
_FINAL = (exceptions.UnexpectedModelBehavior, exceptions.UsageLimitExceeded, exceptions.UserError)


def durable(
    agent: AbstractAgent[Any, Any],
    *,
    deps: Any = None,
    limit: str | None = None,
    approval_timeout: Duration | None = None,
    stream: bool = True,
    max_exchanges: int | None = None,
    **more: Any,
) -> Behavior:
    """A behavior that gives each input to the agent as a prompt, and returns its output.

    Other arguments are those of `Behavior`, such as `retry`, or else those of `agent.run`.
    """
    if not isinstance(agent, AbstractAgent):
        raise Invalid(f"durable takes an Agent of pydantic-ai, not {agent!r:.60}")
    options = Options(
        deps=deps,
        limit=limit,
        approval_timeout=approval_timeout,
        stream=stream,
        max_exchanges=max_exchanges,
    )

    async def answer(run: Run, given: dict[str, Any]) -> Any:
        turn = run.turn
        so_far = await conversation.read(turn, _FRAMEWORK, max_exchanges)
        history = load_messages(so_far.messages)
        if history:
            given = _adding(given, "capabilities", ReinjectSystemPrompt(id="perdure"))
        given = {"conversation_id": turn.agent_name, "message_history": history, **given}
        result = await run_agent(run, agent, text_of(turn.body), given, so_far.pending)
        new = result.new_messages()
        # No system prompt is kept, since its entry could be trimmed, or outlive its deployment.
        new[0].parts = [*dropwhile(is_system_prompt, new[0].parts)]  # type: ignore[assignment]
        conversation.join(turn, _FRAMEWORK, dump_messages(new))
        return result.output

    return behavior_of(answer, options, more, agent.run, agent.description)


async def run_agent(
    run: Run,
    agent: AbstractAgent[Any, Any],
    prompt: str | None,
    given: dict[str, Any],
    note: str = "",
) -> AgentRunResult[Any]:
    """For the job of `Run.drive`. `given` are arguments of `agent.run`."""
    given, run.signals = _adding(given, "capabilities", Durability(run, note)), VERDICTS
    try:
        result: AgentRunResult[Any] = await agent.run(
            prompt, deps=await run.deps(), infer_name=False, **given
        )
    except _FINAL as error:
        if error is not run.failure:
            final(error)
        raise
    return result


def _adding(given: dict[str, Any], name: str, item: Any) -> dict[str, Any]:
    before = given.get(name) or []
    return {**given, name: [*(before if isinstance(before, list | tuple) else [before]), item]}
