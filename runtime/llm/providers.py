"""Which provider is chosen, in dal's order. Unlike dal, a faulty choice never leads to another."""

import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from perdure.llm.sources import Given, Sources
from perdure.persist.errors import Invalid

Api = Literal["openai", "anthropic", "compatible", "ollama"]


@dataclass(frozen=True, kw_only=True)
class Provider:
    name: str
    api: Api
    base_url: str
    model: str
    key: str | None = field(repr=False)


@dataclass(frozen=True)
class _Kind:
    """A provider's variables and defaults."""

    api: Api
    key: str
    endpoint: str
    model: str
    default_url: str | None = None
    default_model: str | None = None
    needs_key: bool = True


_KINDS = {
    "openai": _Kind(
        "openai",
        *("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL"),
        default_url="https://api.openai.com/v1",
        default_model="gpt-4o-mini",
    ),
    "anthropic": _Kind(
        "anthropic",
        *("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "ANTHROPIC_MODEL"),
        default_url="https://api.anthropic.com",
        # Anthropic has retired dal's default, and names this as its replacement.
        default_model="claude-sonnet-5-5",
    ),
    "kimi": _Kind("compatible", "DAL_AI_KEY", "DAL_AI_ENDPOINT", "DAL_AI_MODEL"),
    "dal_ai": _Kind("compatible", "DAL_AI_KEY", "DAL_AI_ENDPOINT", "DAL_AI_MODEL"),
    "custom": _Kind("compatible", "DAL_AI_KEY", "DAL_AI_ENDPOINT", "DAL_AI_MODEL", needs_key=False),
    "deepseek": _Kind(
        "compatible", "DAL_DEEPSEEK_KEY", "DAL_DEEPSEEK_ENDPOINT", "DAL_DEEPSEEK_MODEL"
    ),
    "ollama": _Kind(
        "ollama", "DAL_OLLAMA_KEY", "DAL_OLLAMA_ENDPOINT", "DAL_OLLAMA_MODEL", needs_key=False
    ),
    "local": _Kind(
        "ollama",
        *("DAL_AI_KEY", "DAL_AI_ENDPOINT", "DAL_AI_MODEL"),
        default_model="codellama",
        needs_key=False,
    ),
}


def choice_of(sources: Sources) -> Given | None:
    """The provider's name, as yet unchecked."""
    return sources.variable("DAL_LLM_PRIMARY") or _implied(sources) or sources.entry("provider")


def _implied(sources: Sources) -> Given | None:
    if key := _usable(sources.variable("OPENAI_API_KEY")):
        return Given("openai", key.where)
    # As in dal, an OpenAI key that is switched off does not hand the prompt to the next in line.
    if sources.spelling("OPENAI_API_KEY") in sources.environ:
        return None
    if key := _usable(sources.variable("ANTHROPIC_API_KEY")):
        return Given("anthropic", key.where)
    if endpoint := sources.variable("DAL_AI_ENDPOINT"):
        return Given("local", endpoint.where)
    return None


def _usable(key: Given | None) -> Given | None:
    return key if key and key.text().lower() != "none" else None


def choose_provider(sources: Sources) -> Provider:
    choice = choice_of(sources)
    if choice is None:
        raise _none_chosen(sources)
    name = choice.text().lower()
    if name not in _KINDS:
        raise Invalid(f"{choice.where} must be one of {', '.join(_KINDS)}")
    kind = _KINDS[name]

    # The file's key, endpoint and model belong to the provider that the file names.
    named = sources.entry("provider")
    if named and named.text().lower() != name:
        sources = Sources(sources.environ, {}, sources.path)
    own_key, own_url = _usable(sources.variable(kind.key)), sources.variable(kind.endpoint)
    file_key, file_url = _usable(sources.entry("api_key")), sources.entry("endpoint")
    if not named and (stray := file_key or file_url):
        raise Invalid(f"{stray.where} belongs to no provider; add a provider line to that file")
    key, url = own_key or file_key, own_url or file_url
    model = sources.variable(kind.model) or sources.entry(f"{name}_model", "model")

    base_url = _base_url(url, kind.api) if url else kind.default_url
    model_name = model.text() if model else kind.default_model
    needs = {kind.key: key or not kind.needs_key, kind.endpoint: base_url, kind.model: model_name}
    if not (base_url and model_name and all(needs.values())):
        missing = " and ".join(variable for variable, met in needs.items() if not met)
        raise Invalid(f"{choice.where} chooses {name}, which is incomplete; set {missing}")

    if key and url and file_url:
        # A key belongs with the endpoint that was given beside it.
        file_home = _base_url(file_url, kind.api)
        own_home = base_url if own_url else kind.default_url or file_home
        if base_url != (own_home if own_key else file_home):
            raise Invalid(
                f"{key.where} may not be meant for the server that {url.where} names; "
                f"give the key and the endpoint in one place, as {kind.key} and {kind.endpoint} "
                f"or as api_key and endpoint in {sources.path}"
            )
    secret = _checked(key) if key else None
    return Provider(name=name, api=kind.api, base_url=base_url, model=model_name, key=secret)


def _none_chosen(sources: Sources) -> Invalid:
    variable = sources.spelling("OPENAI_API_KEY")
    if variable in sources.environ:
        return Invalid(
            f"no model provider is chosen, since {variable} is empty or none; "
            "give it a key, unset it, or set DAL_LLM_PRIMARY"
        )
    return Invalid(
        "no model provider is configured; set OPENAI_API_KEY, ANTHROPIC_API_KEY, or "
        f"DAL_LLM_PRIMARY with its provider's variables, or name a provider in {sources.path}"
    )


def _checked(key: Given) -> str:
    # The HTTP library would refuse such a key in an error that quotes it.
    if not re.fullmatch(r"[!-~]+", key.text()):
        raise Invalid(f"{key.where} holds a space or a character that no key has; copy it again")
    return key.text()


def _base_url(endpoint: Given, api: Api) -> str:
    """The root that the SDK adds its paths to. dal's variables often hold a whole route."""
    url = endpoint.text().rstrip("/")
    try:
        parts = urlsplit(url)
        well_formed = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        well_formed = False
    if not well_formed or re.search(r"\s", url):
        raise Invalid(f"{endpoint.where} must be a URL that starts with http:// or https://")
    # URLs appear in errors and logs, so one that could hold a secret is refused.
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise Invalid(f"{endpoint.where} must be a URL with no password, query or fragment")
    if api == "anthropic":
        return url.removesuffix("/messages").removesuffix("/v1")
    if api == "ollama" and not url.endswith("/chat/completions"):
        # /api/generate has no tools, so Ollama's chat completions beside it are used.
        return re.sub(r"(?<!/)/(api(/generate|/chat)?|v1)$", "", url) + "/v1"
    return url.removesuffix("/chat/completions")
