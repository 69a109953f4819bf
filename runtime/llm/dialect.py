"""How a model wants to be asked.

pydantic-ai's profiles tell that from the model's name. Where the name says nothing, as that of an
Azure deployment, the server's own refusal does.
"""

from dataclasses import dataclass, replace

from pydantic_ai.exceptions import ModelHTTPError

from perdure.llm.config import Config


@dataclass(frozen=True, kw_only=True)
class Dialect:
    tools: bool = True
    # Whether it reasons unasked, and so needs more tokens and time.
    thinks: bool = False
    default_temperature: bool = True
    # OpenAI's newer name for max_tokens. Other servers ignore it, and answer without a bound.
    max_completion_tokens: bool = False
    # OpenAI's Responses API, in place of chat completions.
    responses: bool = False
    streams: bool = True

    def after(self, refusal: ModelHTTPError, config: Config) -> "Dialect":
        """It changes each field one way only, so that asking again comes to an end."""
        said = str(refusal.body).lower() if refusal.status_code in (400, 404, 422) else ""
        # Ollama's refusal for models such as codellama, which is dal's default.
        if "does not support tools" in said:
            return replace(self, tools=False)
        if "stream" in said.replace("upstream", "") and self.streams:
            return replace(self, streams=False)
        if "temperature" in said and config.temperature is None:
            return replace(self, default_temperature=False)
        if config.provider.api in ("openai", "compatible"):
            if "v1/responses" in said:
                return replace(self, responses=True, thinks=True)
            if "max_tokens" in said and "max_completion_tokens" in said:
                return replace(self, max_completion_tokens=True, thinks=True)
        return self
