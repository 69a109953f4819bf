"""The turn of a model-backed agent."""

import logging
import os
import random
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from perdure import skill_folders
from perdure.adapters.durable.conversation import pending
from perdure.api.turns.turn import Turn
from perdure.llm import prompt
from perdure.llm.config import load_config
from perdure.llm.conversation import Conversations
from perdure.llm.failures import ModelBusy
from perdure.llm.prompt import Prompt
from perdure.persist.errors import Invalid, RetryAfter
from perdure.settings import load_settings

logger = logging.getLogger("perdure")

_PAUSE_S_MIN = 0.5
_PAUSE_S_MAX = 30


def model_agent(
    *, context_path: str | os.PathLike[str] | None = None, stream: bool = False
) -> Callable[[Turn], Awaitable[dict[str, Any]]]:
    """A behavior that answers each input with the model that dal's variables choose.

    `context_path` is the evolve.md to use, by default the setting of that name. With `stream` the
    provider is asked for its tokens as they come. Raises `Invalid` if the provider, a setting or
    that file is faulty, or the `llm` extra is missing.
    """
    config, settings = load_config(), load_settings({})
    path = settings.context_path if context_path is None else context_path
    conversations = Conversations(Path(path).expanduser().absolute(), config)
    folders, _ = skill_folders.find(Path(settings.skills_path).expanduser())
    # Imported here, since a server that has no model should not wait for them.
    try:
        from perdure.llm.abilities import load_abilities
        from perdure.llm.extra_tools import offered_to, tools_for
        from perdure.llm.loop import Loop

        abilities = load_abilities()
        loop = Loop(config, tools_for(abilities, folders), abilities, stream=stream)
    except ImportError as error:
        raise Invalid(
            f"the model agent needs the llm extra: pip install 'perdure[llm]' ({error})"
        ) from error

    async def instructions_for(turn: Turn, earlier: list[str]) -> str:
        agent, notes = await turn.info(), [await pending(turn)]
        if abilities.schedule:
            notes.append(f"It is now {turn.now():%A, %Y-%m-%dT%H:%MZ}.")
        return prompt.instructions(
            agent,
            await turn.skills(),
            await turn.memory(),
            conversations.context,
            turn.sender,
            loadable=[folder.skill for folder in offered_to(agent, folders)],
            notes=notes,
            earlier=earlier,
        )

    async def answer(turn: Turn) -> dict[str, Any]:
        history = await conversations.resume(turn)
        # To answer a reply would set two of these agents talking for ever.
        if turn.in_reply_to is not None:
            conversations.note_reply(turn)
            return _in_dal_form("", 0, stopped=False)
        request = prompt.request(turn.body, turn.source, turn.metadata)
        earlier = await conversations.earlier(turn, history, request)
        try:
            instructions = await instructions_for(turn, earlier)
            outcome = await loop.run(turn, Prompt(instructions, history, request))
        except ModelBusy as busy:
            if (pause_s := await _next_pause(turn, busy, config.patience_s)) is None:
                raise
            logger.warning("%s. %s asks again in %.1f s", busy, turn.agent_name, pause_s)
            raise RetryAfter(pause_s) from None
        if turn.sender is not None:
            turn.reply(outcome.text, type="task_result" if turn.source == "task" else "assistant")
        await conversations.record(turn, outcome.text)
        return _in_dal_form(outcome.text, outcome.steps_used, stopped=outcome.stopped)

    return answer


def _in_dal_form(text: str, steps_used: int, *, stopped: bool) -> dict[str, Any]:
    return {
        "final_text": text,
        "steps_used": steps_used,
        "max_steps_reached": stopped,
        "is_ask_user": False,
    }


async def _next_pause(turn: Turn, busy: ModelBusy, patience_s: float) -> float | None:
    """None once the pauses add up to the patience. They cost no attempt, so each is saved."""
    number, paused_s, is_new = 0, 0.0, False

    async def choose() -> float:
        nonlocal is_new
        is_new = True
        # Each is as long as all before it.
        backoff_s = min(max(paused_s, _PAUSE_S_MIN), _PAUSE_S_MAX) * random.uniform(1, 1.25)
        return min(max(backoff_s, busy.retry_after_s), patience_s)

    while paused_s < patience_s:
        pause_s: float = await turn.once(f"pause-{busy.step}-{number}", choose)
        if is_new:
            return pause_s
        number, paused_s = number + 1, paused_s + pause_s
    return None
