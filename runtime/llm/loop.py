"""The model and its tools as an agent of pydantic-ai, run as `durable` runs anyone's."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from pydantic_ai import Agent
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    UserPromptPart,
)
from pydantic_ai.usage import UsageLimits

from perdure.adapters.durable.pydantic_ai import run_agent
from perdure.adapters.durable.pydantic_steps import emit_tokens
from perdure.adapters.durable.run import Options, Run, current_run
from perdure.api.turns.turn import Turn
from perdure.llm.abilities import Abilities
from perdure.llm.answers import is_stopped, rounds_in
from perdure.llm.client import Client
from perdure.llm.config import Config
from perdure.llm.prompt import Prompt
from perdure.llm.tools import Tool
from perdure.llm.toolsets import toolsets_of


@dataclass(frozen=True)
class Outcome:
    text: str
    steps_used: int
    stopped: bool


class Loop:
    def __init__(
        self, config: Config, tools: Mapping[str, Tool], abilities: Abilities, *, stream: bool
    ) -> None:
        client = Client(config, _pass_on if stream else None)
        toolsets = toolsets_of(tools, abilities)
        # The client ends a run at its limits, with an answer that says so.
        self._agent = Agent(client, toolsets=toolsets, retries=config.steps_max + 1, name="model")
        self._options = Options(limit=abilities.limit, approval_timeout=abilities.approval_timeout)

    async def run(self, turn: Turn, prompt: Prompt) -> Outcome:
        run, unlimited = Run(turn, self._options), UsageLimits(request_limit=None)
        given = {"message_history": messages_of(prompt), "usage_limits": unlimited}
        result = await run.drive(partial(run_agent, run, self._agent, None, given))
        rounds = rounds_in(result.all_messages())
        return Outcome(result.output, len(rounds), is_stopped(result.response))


def _pass_on(event: object) -> None:
    emit_tokens(current_run(), event)


def messages_of(prompt: Prompt) -> list[ModelMessage]:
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
    return messages
