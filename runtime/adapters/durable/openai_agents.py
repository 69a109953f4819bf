"""An agent of the OpenAI Agents SDK as a behavior."""

import copy
from typing import Any

import agents
from agents import Agent, Handoff, RunConfig, Runner
from agents.items import ToolApprovalItem, TResponseInputItem
from agents.memory import SessionABC
from agents.models.interface import Model
from pydantic_core import to_jsonable_python

from perdure.adapters.durable import conversation
from perdure.adapters.durable.behavior import behavior_of
from perdure.adapters.durable.openai_steps import (
    SavedModel,
    SavedProvider,
    parsed,
    saved_guardrail,
    saved_tool,
)
from perdure.adapters.durable.run import Options, Run, refusal, text_of
from perdure.api.times import Duration
from perdure.api.turns.behaviors import Behavior
from perdure.api.turns.failures import final
from perdure.persist.errors import Invalid

_FRAMEWORK = "openai-agents"
# The SDK's own 10 would end a run before its tenth tool call is answered.
_TURNS_MAX = 50
_OF_ANY_CALL = ("call_id", "id", "name", "status", "type")
# The run raises these over answers that are saved, so another attempt would meet them again.
_FINAL = (
    agents.InputGuardrailTripwireTriggered,
    agents.MaxTurnsExceeded,
    agents.ModelBehaviorError,
    agents.OutputGuardrailTripwireTriggered,
    agents.ToolInputGuardrailTripwireTriggered,
    agents.ToolOutputGuardrailTripwireTriggered,
)


def durable(
    agent: Agent[Any],
    *,
    deps: Any = None,
    limit: str | None = None,
    approval_timeout: Duration | None = None,
    stream: bool = True,
    max_exchanges: int | None = None,
    **more: Any,
) -> Behavior:
    """A behavior that gives each input to the agent as a prompt, and returns its final output.

    `deps` is the run's context. Other arguments are those of `Behavior`, such as `retry`, or else
    those of `Runner.run`.
    """
    if not isinstance(agent, Agent):
        raise Invalid(f"durable takes an Agent of the OpenAI Agents SDK, not {agent!r:.60}")
    options = Options(
        deps=deps,
        limit=limit,
        approval_timeout=approval_timeout,
        stream=stream,
        max_exchanges=max_exchanges,
    )
    twins, config = _Twins(), _saved_config(more.get("run_config") or RunConfig())

    async def answer(run: Run, given: dict[str, Any]) -> Any:
        so_far = await conversation.read(run.turn, _FRAMEWORK, max_exchanges)
        session = _Session(run.turn.agent_name, so_far.messages)
        given = {"max_turns": _TURNS_MAX, **given, "session": session}
        given["run_config"] = _telling(config, so_far.pending) if so_far.pending else config
        output = await _run_to_its_end(run, twins.of(agent), given)
        conversation.join(run.turn, _FRAMEWORK, to_jsonable_python(session.added))
        return output

    return behavior_of(answer, options, more, Runner.run, agent.handoff_description)


async def _run_to_its_end(run: Run, agent: Agent[Any], given: dict[str, Any]) -> Any:
    prompt = run.turn.body if _is_items(run.turn.body) else text_of(run.turn.body)
    try:
        result = await Runner.run(agent, prompt, context=await run.deps(), **given)
        while result.interruptions:
            state = result.to_state()
            for item in result.interruptions:
                if (decision := await run.approval(_request(item))).approved:
                    state.approve(item)
                else:
                    state.reject(item, rejection_message=refusal(decision))
            result = await Runner.run(agent, state, **given)
    except _FINAL as error:
        if error is not run.failure:
            final(error)
        raise
    except agents.UserError:
        # It wraps a tool's error, whose class decides whether the turn is tried again.
        if run.failure is None:
            raise
        raise run.failure from run.failure.__cause__
    return result.final_output


def _is_items(body: Any) -> bool:
    is_list = isinstance(body, list) and bool(body)
    return is_list and all(isinstance(item, dict) and "role" in item for item in body)


def _request(item: ToolApprovalItem) -> dict[str, Any]:
    """A shell's call and a patch have no `arguments`, but must not be approved unseen."""
    if item.arguments is not None:
        return {"tool": item.name, "arguments": parsed(item.arguments)}
    call = to_jsonable_python(item.raw_item, exclude_none=True)
    shown = {name: value for name, value in call.items() if name not in _OF_ANY_CALL}
    return {"tool": item.name, "arguments": shown}


def _saved_config(given: RunConfig | dict[str, Any]) -> RunConfig:
    config = RunConfig(**given) if isinstance(given, dict) else copy.copy(given)
    config.model_provider = SavedProvider(config.model_provider)
    if isinstance(config.model, Model):
        config.model = SavedModel(config.model)
    config.input_guardrails = [*map(saved_guardrail, config.input_guardrails or ())]
    config.output_guardrails = [*map(saved_guardrail, config.output_guardrails or ())]
    return config


def _telling(config: RunConfig, pending: str) -> RunConfig:
    own_filter = config.call_model_input_filter

    def tell(call: Any) -> Any:
        data = call.model_data
        data.instructions = "\n\n".join(filter(None, (data.instructions, pending)))
        return data if own_filter is None else own_filter(call)

    config = copy.copy(config)
    config.call_model_input_filter = tell
    return config


class _Twins:
    """For each agent that a run can reach, a copy whose calls are steps."""

    def __init__(self) -> None:
        # By the id of the original, which is kept so that no other gets its id.
        self._made: dict[int, tuple[Agent[Any], Agent[Any]]] = {}

    def of(self, agent: Agent[Any]) -> Agent[Any]:
        if id(agent) in self._made:
            return self._made[id(agent)][1]
        twin = copy.copy(agent)
        self._made[id(agent)] = self._made[id(twin)] = agent, twin
        if isinstance(agent.model, Model):
            twin.model = SavedModel(agent.model)
        twin.tools = [*map(saved_tool, agent.tools)]
        twin.input_guardrails = [*map(saved_guardrail, agent.input_guardrails)]
        twin.output_guardrails = [*map(saved_guardrail, agent.output_guardrails)]
        twin.handoffs = [
            self._handoff(each) if isinstance(each, Handoff) else self.of(each)
            for each in agent.handoffs
        ]

        async def get_mcp_tools(run_context: Any) -> list[Any]:
            return [*map(saved_tool, await type(twin).get_mcp_tools(twin, run_context))]

        vars(twin)["get_mcp_tools"] = get_mcp_tools
        return twin

    def _handoff(self, handoff: Handoff[Any, Any]) -> Handoff[Any, Any]:
        async def hand_over(context: Any, arguments: str) -> Agent[Any]:
            return self.of(await handoff.on_invoke_handoff(context, arguments))

        twin = copy.copy(handoff)
        twin.on_invoke_handoff = hand_over
        return twin


class _Session(SessionABC):
    """Gives a run the conversation, and collects what the run adds to it."""

    def __init__(self, name: str, items: list[TResponseInputItem]) -> None:
        self.session_id = name
        self._items = items
        self.added: list[TResponseInputItem] = []

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        items = self._items + self.added
        return items if limit is None else items[max(0, len(items) - limit) :]

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        self.added += items

    async def pop_item(self) -> TResponseInputItem | None:
        return self.added.pop() if self.added else None

    async def clear_session(self) -> None:
        self.added = []
