"""The provider and the bounds of a model run."""

import logging
from dataclasses import dataclass

from perdure.llm.providers import Provider, choice_of, choose_provider
from perdure.llm.sources import Given, Sources, read_sources
from perdure.persist.errors import Invalid

logger = logging.getLogger("perdure")

_LEFT_OUT = (
    "DAL_AGENT_MAX_WALL_CLOCK_MS",
    "DAL_AGENT_MAX_TOOL_CALLS_PER_TYPE",
    "DAL_AGENT_MAX_REPEATED_IDENTICAL_INVOCATIONS",
    "DAL_AGENT_MAX_CONSECUTIVE_NO_PROGRESS",
    "DAL_AGENT_MAX_COST_MICROUSD",
)


@dataclass(frozen=True, kw_only=True)
class Config:
    provider: Provider
    # The defaults of these three depend on the model.
    temperature: float | None
    answer_tokens_max: int | None
    timeout_s: float | None
    # How long a busy provider is waited for, before its refusals count as attempts.
    patience_s: float
    ollama_context_tokens: int
    steps_max: int
    turn_tokens_max: int | None
    exchanges_max: int
    history_chars_max: int


def is_configured() -> bool:
    """Whether a provider is chosen. A faulty choice counts, so that `model_agent` reports it."""
    try:
        return choice_of(read_sources()) is not None
    except Invalid:
        return True


def load_config() -> Config:
    sources = read_sources()
    for name in filter(sources.variable, _LEFT_OUT):
        logger.warning(
            "%s has no effect; DAL_AGENT_MAX_TOOL_STEPS, DAL_AGENT_MAX_TOTAL_TOKENS and the "
            "setting turn_timeout bound a turn",
            name,
        )
    return config_of(sources)


def config_of(sources: Sources) -> Config:
    provider, variable, entry = choose_provider(sources), sources.variable, sources.entry
    temperature = variable("DAL_AI_TEMPERATURE") or entry("temperature")
    timeout = variable("DAL_AI_TIMEOUT") or entry("timeout", "timeout_seconds")
    tokens = variable("DAL_AI_MAX_TOKENS") or entry("max_tokens")
    patience = variable("PERDURE_AI_PATIENCE")
    context = variable("OLLAMA_CONTEXT_LENGTH") if provider.api == "ollama" else None
    return Config(
        provider=provider,
        temperature=_amount(temperature, 0) if temperature else None,
        answer_tokens_max=_count(tokens, 0, 1) or None,
        timeout_s=_amount(timeout, 0.001) if timeout else None,
        patience_s=_amount(patience, 0) if patience else 300,
        ollama_context_tokens=_count(context, 0) or 4096,
        steps_max=_clamped(variable("DAL_AGENT_MAX_TOOL_STEPS"), 40, 1, 512),
        turn_tokens_max=_count(variable("DAL_AGENT_MAX_TOTAL_TOKENS"), 0) or None,
        exchanges_max=_clamped(variable("DAL_EVOLVE_PROMPT_MAX_TURNS"), 12, 1, 120),
        history_chars_max=_clamped(variable("DAL_EVOLVE_PROMPT_MAX_CHARS"), 18_000, 1500, 250_000),
    )


def _amount(given: Given, least: float) -> float:
    return given.number(whole=False, least=least)


def _count(given: Given | None, default: int, least: int = 0) -> int:
    return int(given.number(whole=True, least=least)) if given else default


def _clamped(given: Given | None, default: int, least: int, most: int) -> int:
    return min(max(_count(given, default), least), most)
