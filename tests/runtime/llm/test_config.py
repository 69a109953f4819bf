"""Choosing a provider. Nothing here makes a request."""

import subprocess
import sys
from pathlib import Path

import pytest

import perdure
from perdure.llm import is_configured, model_agent
from perdure.llm.config import load_config

pytestmark = pytest.mark.usefixtures("home")

FILE = '[ai]\nprovider = "openai"\napi_key = "file-key"\nendpoint = "http://file.test/v1"\n'
OLLAMA = {"DAL_LLM_PRIMARY": "Ollama", "DAL_OLLAMA_MODEL": "m"}


def write(text, path=".dal/ai_config.toml", encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode(encoding))


def chosen():
    provider = load_config().provider
    return provider.name, provider.base_url, provider.model, provider.key


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (
            {"OPENAI_API_KEY": "o", "ANTHROPIC_API_KEY": "a", "DAL_AI_ENDPOINT": "http://l.test"},
            ("openai", "https://api.openai.com/v1", "gpt-4o-mini", "o"),
        ),
        (
            {"DAL_OPENAI_API_KEY": " o\r\n", "OPENAI_MODEL": "m", "DAL_OPENAI_MODEL": "twin"},
            ("openai", "https://api.openai.com/v1", "m", "o"),
        ),
        (
            {"ANTHROPIC_API_KEY": "a", "ANTHROPIC_MODEL": "m", "DAL_AI_ENDPOINT": "http://l.test"},
            ("anthropic", "https://api.anthropic.com", "m", "a"),
        ),
        (
            {"DAL_AI_ENDPOINT": "http://l.test:11434/api/generate"},
            ("local", "http://l.test:11434/v1", "codellama", None),
        ),
        (
            OLLAMA | {"DAL_OLLAMA_ENDPOINT": "http://api/", "OPENAI_API_KEY": "o"},
            ("ollama", "http://api/v1", "m", None),
        ),
    ],
)
def test_variables_choose_in_the_order_of_dal(setenv, variables, expected):
    setenv(variables)
    assert is_configured()
    assert chosen() == expected


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({}, "set OPENAI_API_KEY"),
        ({"OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "a"}, "OPENAI_API_KEY is empty or none"),
    ],
)
def test_no_provider_is_an_error_at_once(setenv, variables, cause):
    setenv(variables)
    assert not is_configured()
    with pytest.raises(perdure.Invalid, match=cause):
        model_agent()


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"DAL_LLM_PRIMARY": "olama"}, "DAL_LLM_PRIMARY must be one of openai"),
        ({"DAL_LLM_PRIMARY": "anthropic"}, "incomplete; set ANTHROPIC_API_KEY"),
        ({"DAL_LLM_PRIMARY": "kimi", "DAL_AI_MODEL": "m"}, "set DAL_AI_KEY and DAL_AI_ENDPOINT"),
        (OLLAMA | {"DAL_OLLAMA_ENDPOINT": "localhost:11434"}, "DAL_OLLAMA_ENDPOINT must be a URL"),
        (OLLAMA | {"DAL_OLLAMA_ENDPOINT": "http://l.test:port"}, "must be a URL"),
        (OLLAMA | {"DAL_OLLAMA_ENDPOINT": "http://me:secret@l.test"}, "no password"),
        ({"OPENAI_API_KEY": "“secret”"}, "OPENAI_API_KEY holds a space or a character"),
        ({"DAL_AI_TEMPERATURE": "0,7"}, "DAL_AI_TEMPERATURE must be a number"),
        ({"DAL_AI_TIMEOUT": "nan"}, "DAL_AI_TIMEOUT must be a number"),
        ({"DAL_AI_MAX_TOKENS": "0"}, "DAL_AI_MAX_TOKENS must be a whole number of 1 or more"),
        ({"DAL_AGENT_MAX_TOOL_STEPS": "2.5"}, "DAL_AGENT_MAX_TOOL_STEPS must be a whole number"),
    ],
)
def test_a_faulty_choice_is_named_and_never_leads_to_another(setenv, variables, cause):
    setenv({"OPENAI_API_KEY": "secret"} | variables)
    assert is_configured()
    with pytest.raises(perdure.Invalid, match=cause) as raised:
        model_agent()
    assert "secret" not in str(raised.value)


def test_the_first_file_is_the_base_and_variables_apply_last(home, setenv):
    write('provider = "local"\nendpoint = "http://home.test"', home / ".dal/config.toml")
    assert chosen() == ("local", "http://home.test/v1", "codellama", None)
    assert load_config().timeout_s is None

    write(FILE + 'openai_model = "m"\ntemperature = 0\nmax_tokens = 5\ntimeout_seconds = 9')
    setenv({"DAL_AI_MAX_TOKENS": "7", "DAL_AGENT_MAX_TOOL_STEPS": "9999"})
    config = load_config()
    assert chosen() == ("openai", "http://file.test/v1", "m", "file-key")
    assert (config.temperature, config.answer_tokens_max, config.timeout_s) == (0, 7, 9)
    assert config.steps_max == 512
    assert "file-key" not in repr(config)


def test_the_key_in_a_file_stays_with_the_provider_of_that_file(setenv):
    write(FILE)
    setenv(OLLAMA | {"DAL_OLLAMA_ENDPOINT": "http://l.test/v1"})
    assert chosen() == ("ollama", "http://l.test/v1", "m", None)


@pytest.mark.parametrize("half", [{"OPENAI_API_KEY": "o"}, {"OPENAI_BASE_URL": "http://e.test"}])
def test_a_key_is_not_paired_with_an_endpoint_from_elsewhere(setenv, half):
    write(FILE)
    setenv(half)
    with pytest.raises(perdure.Invalid, match="may not be meant for the server"):
        load_config()
    setenv({"OPENAI_API_KEY": "o", "OPENAI_BASE_URL": "http://e.test"})
    assert chosen() == ("openai", "http://e.test", "gpt-4o-mini", "o")


def test_a_file_as_windows_saves_it_reads_the_same():
    write((FILE + 'model = "模型"  # модель\n').replace("\n", "\r\n"), encoding="utf-8-sig")
    assert chosen() == ("openai", "http://file.test/v1", "模型", "file-key")


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        (FILE, "utf-16", "ai_config.toml is not UTF-8"),
        (FILE + "model = gpt", "utf-8", "ai_config.toml cannot be read.*"),
        (FILE + "temprature = 1", "utf-8", "did you mean temperature"),
        (FILE + "model = 4", "utf-8", "model in .dal/ai_config.toml must be text"),
        (FILE.replace("[ai]", "[AI]"), "utf-8", r"must be written \[ai\]"),
    ],
)
def test_a_faulty_file_is_named(text, encoding, cause):
    write(text, encoding=encoding)
    assert is_configured()
    with pytest.raises(perdure.Invalid, match=cause):
        model_agent()


def test_a_limit_of_dal_that_is_left_out_is_warned_of(setenv, caplog):
    setenv({"OPENAI_API_KEY": "o", "DAL_AGENT_MAX_COST_MICROUSD": "5"})
    load_config()
    assert "DAL_AGENT_MAX_COST_MICROUSD has no effect" in caplog.text


def test_without_the_extra_the_package_imports_and_names_the_cure(openai):
    code = (
        "import sys; sys.modules.update(pydantic_ai=None, openai=None, anthropic=None)\n"
        "import perdure.llm; print(perdure.llm.is_configured()); perdure.llm.model_agent()"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "True\n"
    assert "Invalid: the model agent needs the llm extra: pip install" in done.stderr
