"""Requests to each provider's API, and what its failures become."""

import asyncio
import logging
import traceback

import anyio
import pytest
import trio
from pydantic_ai.messages import ModelRequest, ToolReturnPart
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

import perdure
from perdure.llm import model_agent
from perdure.llm.answers import is_stopped
from perdure.llm.client import Client
from perdure.llm.config import load_config
from perdure.llm.failures import ModelBusy, ModelFailed, ModelRefused
from perdure.llm.loop import messages_of
from perdure.llm.prompt import Prompt
from perdure.llm.tools import TOOLS
from tests.runtime.adapters.conftest import on_asyncio
from tests.runtime.llm.fake_provider import HANG, KEY, Fails, FakeProvider, Says, calls

PAGE_TOOLS = ["read_page", "write_page", "search_pages"]

PROMPT = Prompt("Be brief.", [], "Hi")
APIS = ["openai", "anthropic", "ollama"]


async def put(client, *steps, prompt=PROMPT):
    """Each step is an answer, and the result of its one call."""
    messages = messages_of(prompt)
    for answer, result in steps:
        [call] = answer.tool_calls
        messages += [
            answer,
            ModelRequest([ToolReturnPart(call.tool_name, result, call.tool_call_id)]),
        ]
    tools = [ToolDefinition(name=n, parameters_json_schema=t.schema()) for n, t in TOOLS.items()]
    return await client.request(messages, None, ModelRequestParameters(function_tools=tools))


async def ask(*steps):
    return await put(Client(load_config()), *steps)


@pytest.fixture
def other():
    provider = FakeProvider()
    yield provider
    provider.close()


@pytest.mark.parametrize("name", [*APIS, "kimi", "deepseek"])
@on_asyncio
async def test_each_provider_gets_the_settings_the_tools_and_their_results(fake, setenv, name):
    temperature = None if name == "anthropic" else 0.25
    setenv(fake.variables(name))
    setenv({"DAL_AI_TEMPERATURE": str(temperature or ""), "DAL_AI_MAX_TOKENS": "77"})
    fake.script(calls("recall", key="city"), "Oslo.")
    first = await ask()
    assert [(c.tool_name, c.args_as_dict()) for c in first.tool_calls] == [
        ("recall", {"key": "city"})
    ]
    second = await ask((first, "it is Oslo"))
    assert (second.text, second.tool_calls, second.usage.total_tokens) == ("Oslo.", [], 100)

    request = fake.requests[1]
    assert (request.body.get("temperature"), request.body["max_tokens"]) == (temperature, 77)
    tools = [tool.get("function", tool)["name"] for tool in request.body["tools"]]
    assert tools == ["remember", "recall", "search_memory", "send", "assert", "query", *PAGE_TOOLS]
    assert "Be brief." in str(request.body)
    result = str(request.body["messages"][-1])
    assert "it is Oslo" in result and first.tool_calls[0].tool_call_id in result
    assert request.headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("name", APIS)
@pytest.mark.parametrize("status", [401, 429, 500])
@on_asyncio
async def test_a_refusal_is_one_request_and_never_shows_the_key(fake, setenv, caplog, name, status):
    caplog.set_level(logging.INFO)
    setenv(fake.variables(name))
    fake.script(Fails(status, f"not for {KEY}"))
    with pytest.raises(ModelFailed, match=rf"{name} .* HTTP {status}.*not for \[key\]") as raised:
        await ask()
    assert len(fake.requests) == 1
    assert KEY not in "".join(traceback.format_exception(raised.value)) + caplog.text


@pytest.mark.parametrize("name", APIS)
@on_asyncio
async def test_a_silent_provider_times_out(fake, setenv, name):
    setenv(fake.variables(name) | {"DAL_AI_TIMEOUT": "0.2"})
    fake.script(HANG)
    with pytest.raises(ModelFailed, match=r"timed out after 0\.2 s; DAL_AI_TIMEOUT"):
        await ask()


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Says(""), "empty answer"),
        (Says("Well", ending="content_filter"), "content_filter"),
        (Says("", ending="length"), "DAL_AI_MAX_TOKENS"),
        (b"<html>Sign in to the network</html>", "failed"),
    ],
)
@on_asyncio
async def test_a_success_with_no_answer_in_it_is_a_failure(openai, reply, cause):
    openai.script(reply)
    with pytest.raises(ModelFailed, match=cause):
        await ask()


@on_asyncio
async def test_text_beside_a_tool_call_serves_when_the_model_adds_nothing(fake, setenv):
    setenv(fake.variables("anthropic"))
    fake.script(Says("Noted.", [("remember", {"key": "k", "value": "v"})]), "")
    assert (await ask((await ask(), "Remembered."))).text == "Noted."


@pytest.mark.parametrize("name", APIS)
@on_asyncio
async def test_a_failure_is_final_or_passing_by_its_status(fake, setenv, name):
    setenv(fake.variables(name))
    client, kinds = Client(load_config()), {}
    for status in (400, 401, 404, 413, 409, 500, 429, 503, 529):
        fake.script(Fails(status, headers={"retry-after": "7"} if status == 429 else {}))
        with pytest.raises(ModelFailed) as raised:
            await put(client)
        kinds.setdefault(raised.type, []).append(status)
        assert getattr(raised.value, "retry_after_s", 0) == (7 if status == 429 else 0)
    assert kinds == {
        ModelRefused: [400, 401, 404, 413],
        ModelFailed: [409, 500],
        ModelBusy: [429, 503, 529],
    }


@pytest.mark.parametrize(
    ("name", "reply", "words"),
    [
        ("openai", Says(more={"refusal": "I cannot help."}), "I cannot help"),
        ("anthropic", Says("Not that.", ending="refusal"), "Not that"),
        ("anthropic", Says(ending="model_context_window_exceeded"), "context window"),
        ("anthropic", Says("So", [("recall", {})], "max_tokens"), "DAL_AI_MAX_TOKENS"),
    ],
)
@on_asyncio
async def test_what_would_end_the_same_way_again_is_final(fake, setenv, name, reply, words):
    setenv(fake.variables(name))
    fake.script(reply)
    with pytest.raises(ModelRefused, match=words):
        await ask()


def choose(fake, name, model):
    models = dict.fromkeys(["OPENAI_MODEL", "ANTHROPIC_MODEL", "DAL_AI_MODEL"], model)
    variables = fake.variables("kimi" if name == "custom" else name)
    return variables | models | {"DAL_LLM_PRIMARY": name}


def bounds(request):
    return {k: v for k, v in request.body.items() if k.startswith("max_") or k == "temperature"}


@pytest.mark.parametrize(
    ("name", "model", "path", "sent"),
    [
        ("openai", "gpt-4o-mini", "completions", {"max_tokens": 2000, "temperature": 0.7}),
        ("openai", "gpt-5-mini", "completions", {"max_completion_tokens": 16_000}),
        ("custom", "o4-mini", "completions", {"max_completion_tokens": 16_000}),
        ("openai", "gpt-5.6-terra", "responses", {"max_output_tokens": 16_000}),
        ("custom", "gpt-6-astra", "responses", {"max_output_tokens": 16_000}),
        ("kimi", "kimi-k2.6", "completions", {"max_tokens": 16_000}),
        ("anthropic", "claude-sonnet-5-5", "messages", {"max_tokens": 16_000}),
        ("anthropic", "claude-haiku-4-5", "messages", {"max_tokens": 2000}),
    ],
)
@on_asyncio
async def test_each_model_is_asked_in_its_own_way(fake, setenv, name, model, path, sent):
    setenv(choose(fake, name, model))
    fake.script(calls("recall", key="city"), "Oslo.")
    assert (await ask((await ask(), "it is Oslo"))).text == "Oslo."
    _, request = fake.requests
    assert (request.path.rpartition("/")[2], bounds(request)) == (path, sent)
    assert "it is Oslo" in str(request.body)
    if path == "responses":
        assert (request.body["store"], "xyz" in str(request.body["input"])) == (False, True)
        fake.script(Says("Os", ending="max_output_tokens"))
        assert is_stopped(await ask())


@on_asyncio
async def test_a_model_of_unknown_name_is_learnt_from_its_refusals(fake, setenv):
    setenv(choose(fake, "custom", "our-deployment"))
    fake.script(
        Fails(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        Fails(400, "'temperature' does not support 0.7 with this model."),
        Fails(400, "To use function tools, use /v1/responses."),
        "Hello.",
    )
    client = Client(load_config())
    assert [(await put(client)).text for _ in range(2)] == ["Hello."] * 2
    assert [*map(bounds, fake.requests[2:])] == [
        {"max_completion_tokens": 16_000},
        *[{"max_output_tokens": 16_000}] * 2,
    ]


@on_asyncio
async def test_a_model_that_turns_out_to_think_gets_more_tokens_once(fake, setenv):
    setenv(fake.variables("ollama"))
    fake.script(Says(ending="length", more={"reasoning": "Hmm"}))
    with pytest.raises(ModelRefused, match="16000 tokens"):
        await ask()
    assert [request.body["max_tokens"] for request in fake.requests] == [2000, 16_000]


@pytest.mark.parametrize(("context", "warnings"), [("", 1), ("32768", 0)])
@on_asyncio
async def test_a_prompt_beyond_ollamas_context_is_told_of(fake, setenv, caplog, context, warnings):
    setenv(fake.variables("ollama") | {"OLLAMA_CONTEXT_LENGTH": context})
    client = Client(load_config())
    await put(client)
    assert "Ollama drops" not in caplog.text
    for _ in range(2):
        await put(client, prompt=Prompt("Be brief.", [], "word " * 5000))
    assert caplog.text.count("Ollama drops") == warnings


@pytest.mark.parametrize("name", APIS)
@on_asyncio
async def test_nothing_goes_to_a_server_that_was_not_chosen(fake, other, setenv, name):
    for each in APIS:
        setenv(other.variables(each))
    setenv(fake.variables(name) | {"DAL_LLM_PRIMARY": name})
    fake.script(Fails(307, headers={"location": f"{other.url}/v1/messages"}))
    with pytest.raises(ModelFailed):
        await ask()
    assert (len(fake.requests), other.requests) == (1, [])


@on_asyncio
async def test_the_secrets_of_openai_do_not_reach_a_keyless_server(fake, setenv):
    setenv(fake.variables("ollama") | {"DAL_OLLAMA_KEY": ""})
    setenv(dict.fromkeys(["OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID"], "secret"))
    setenv({"OPENAI_CUSTOM_HEADERS": "Authorization: Bearer secret\nX-Gateway: secret"})
    await ask()
    assert "secret" not in str(fake.requests)
    assert "authorization" not in fake.requests[0].headers


@on_asyncio
async def test_a_model_without_tools_still_converses(fake, setenv):
    setenv({"DAL_AI_ENDPOINT": f"{fake.url}/api/generate"})
    fake.script(Fails(400, "codellama:latest does not support tools"), "Hello.")
    client = Client(load_config())
    assert [(await put(client)).text for _ in range(2)] == ["Hello."] * 2
    assert ["tools" in request.body for request in fake.requests] == [True, False, False]


@pytest.mark.parametrize("run", [trio.run, lambda main: asyncio.run(main())], ids=["trio", "aio"])
def test_cancelling_ends_the_request(openai, run):
    openai.script(HANG)

    async def main():
        async with perdure.open_runtime("memory:", behaviors={"ai": model_agent()}) as rt:
            await rt.send("ada", "Hi", kind="ai")
            assert await anyio.to_thread.run_sync(openai.hanging.wait, 20)
        assert await anyio.to_thread.run_sync(openai.hung_up.wait, 5)

    run(main)
