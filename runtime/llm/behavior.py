"""The turn of a model-backed agent."""

import logging
import os
import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from perdure.api.turns.turn import Turn
from perdure.llm import prompt
from perdure.llm.config import Config, load_config
from perdure.llm.conversation import Conversations
from perdure.llm.prompt import Prompt
from perdure.llm.steps import Answer, ModelBusy, Step
from perdure.llm.tools import run_tool
from perdure.persist.errors import Invalid, RetryAfter
from perdure.settings import load_settings

logger = logging.getLogger("perdure")

_PAUSE_S_MIN = 0.5
_PAUSE_S_MAX = 30

Ask = Callable[[Prompt, Sequence[Step]], Awaitable[Answer]]


@dataclass(frozen=True)
class _Outcome:
    text: str
    steps_used: int
    stopped: bool = False

    def in_dal_form(self) -> dict[str, Any]:
        return {
            "final_text": self.text,
            "steps_used": self.steps_used,
            "max_steps_reached": self.stopped,
            "is_ask_user": False,
        }


def model_agent(
    *, context_path: str | os.PathLike[str] | None = None
) -> Callable[[Turn], Awaitable[dict[str, Any]]]:
    """A behavior that answers each input with the model that dal's variables choose.

    `context_path` is the evolve.md to use, by default the setting of that name. Raises `Invalid`
    if the provider, a setting or that file is faulty, or the `llm` extra is missing.
    """
    config = load_config()
    path = load_settings({}).context_path if context_path is None else context_path
    conversations = Conversations(Path(path).expanduser().absolute(), config)
    ask = _connect(config)

    async def answer(turn: Turn) -> dict[str, Any]:
        history = await conversations.resume(turn)
        # To answer a reply would set two of these agents talking for ever.
        if turn.in_reply_to is not None:
            conversations.note_reply(turn)
            return _Outcome("", 0).in_dal_form()
        instructions = prompt.instructions(
            await turn.info(),
            await turn.skills(),
            await turn.memory(),
            conversations.context,
            turn.sender,
        )
        request = prompt.request(turn.body, turn.source, turn.metadata)
        outcome = await _work(turn, partial(ask, Prompt(instructions, history, request)), config)
        if turn.sender is not None:
            turn.reply(outcome.text, type="task_result" if turn.source == "task" else "assistant")
        await conversations.record(turn, outcome.text)
        return outcome.in_dal_form()

    return answer


def _connect(config: Config) -> Ask:
    try:
        from perdure.llm.client import Client

        return Client(config).ask
    except ImportError as error:
        raise Invalid(
            f"the model agent needs the llm extra: pip install 'perdure[llm]' ({error})"
        ) from error


async def _work(
    turn: Turn, ask: Callable[[Sequence[Step]], Awaitable[Answer]], config: Config
) -> _Outcome:
    """A later attempt gets the saved answers back, and buffers their tools' effects again."""
    steps: list[Step] = []
    tokens = 0
    while True:
        try:
            answer: Answer = await turn.once(f"model-{len(steps)}", partial(ask, steps))
        except ModelBusy as busy:
            if (pause_s := await _next_pause(turn, len(steps), busy, config.patience_s)) is None:
                raise
            logger.warning("%s. %s asks again in %.1f s", busy, turn.agent_name, pause_s)
            raise RetryAfter(pause_s) from None
        tokens += answer["tokens"]
        if not answer["calls"]:
            return _Outcome(answer["text"], len(steps), stopped=answer.get("cut_off", False))
        if limit := _limit_reached(config, len(steps), tokens):
            return _Outcome(f"Stopped with no answer at {limit}.", len(steps), stopped=True)
        calls = enumerate(answer["calls"])
        results = [await run_tool(turn, call, f"{len(steps)}-{n}") for n, call in calls]
        steps.append(Step(answer, results))


async def _next_pause(turn: Turn, step: int, busy: ModelBusy, patience_s: float) -> float | None:
    """None once the pauses add up to the patience. They cost no attempt, so each is saved."""
    number, paused_s, is_new = 0, 0.0, False

    async def choose() -> float:
        nonlocal is_new
        is_new = True
        # Each is as long as all before it.
        backoff_s = min(max(paused_s, _PAUSE_S_MIN), _PAUSE_S_MAX) * random.uniform(1, 1.25)
        return min(max(backoff_s, busy.retry_after_s), patience_s)

    while paused_s < patience_s:
        pause_s: float = await turn.once(f"pause-{step}-{number}", choose)
        if is_new:
            return pause_s
        number, paused_s = number + 1, paused_s + pause_s
    return None


def _limit_reached(config: Config, steps_used: int, tokens: int) -> str | None:
    if steps_used >= config.steps_max:
        return f"the limit of {config.steps_max} tool steps (DAL_AGENT_MAX_TOOL_STEPS)"
    if config.turn_tokens_max and tokens >= config.turn_tokens_max:
        return f"the limit of {config.turn_tokens_max} tokens (DAL_AGENT_MAX_TOTAL_TOKENS)"
    return None
