"""Requests to each provider's API, and what its failures become."""

import asyncio
import logging
import time
import traceback

import anyio
import pytest
import trio

from perdure.llm.client import Client
from perdure.llm.config import load_config
from perdure.llm.prompt import Prompt
from perdure.llm.steps import ModelFailed, Step
from tests.runtime.llm.fake_provider import HANG, KEY, Fails, FakeProvider, Says, calls

PAGE_TOOLS = ["read_page", "write_page", "search_pages"]

PROMPT = Prompt("Be brief.", [], "Hi")
APIS = ["openai", "anthropic", "ollama"]


async def ask(*steps):
    return await Client(load_config()).ask(PROMPT, steps)


@pytest.fixture
def other():
    provider = FakeProvider()
    yield provider
    provider.close()


@pytest.mark.parametrize("name", [*APIS, "kimi", "deepseek"])
async def test_each_provider_gets_the_settings_the_tools_and_their_results(fake, setenv, name):
    temperature = None if name == "anthropic" else 0.25
    setenv(fake.variables(name))
    setenv({"DAL_AI_TEMPERATURE": str(temperature or ""), "DAL_AI_MAX_TOKENS": "77"})
    fake.script(calls("recall", key="city"), "Oslo.")
    first = await ask()
    assert [(c["tool"], c["arguments"]) for c in first["calls"]] == [("recall", {"key": "city"})]
    second = await ask(Step(first, ["it is Oslo"]))
    assert (second["text"], second["calls"], second["tokens"]) == ("Oslo.", [], 100)

    request = fake.requests[1]
    assert (request.body.get("temperature"), request.body["max_tokens"]) == (temperature, 77)
    tools = [tool.get("function", tool)["name"] for tool in request.body["tools"]]
    assert tools == ["remember", "recall", "send", "assert", "query", *PAGE_TOOLS]
    assert "Be brief." in str(request.body)
    result = str(request.body["messages"][-1])
    assert "it is Oslo" in result and first["calls"][0]["id"] in result
    assert request.headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("name", APIS)
@pytest.mark.parametrize("status", [401, 429, 500])
async def test_a_refusal_is_one_request_and_never_shows_the_key(fake, setenv, caplog, name, status):
    caplog.set_level(logging.INFO)
    setenv(fake.variables(name))
    fake.script(Fails(status, f"not for {KEY}"))
    with pytest.raises(ModelFailed, match=rf"{name} .* HTTP {status}.*not for \[key\]") as raised:
        await ask()
    assert len(fake.requests) == 1
    assert KEY not in "".join(traceback.format_exception(raised.value)) + caplog.text


@pytest.mark.parametrize("name", APIS)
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
async def test_a_success_with_no_answer_in_it_is_a_failure(openai, reply, cause):
    openai.script(reply)
    with pytest.raises(ModelFailed, match=cause):
        await ask()


async def test_text_beside_a_tool_call_serves_when_the_model_adds_nothing(fake, setenv):
    setenv(fake.variables("anthropic"))
    fake.script(Says("Noted.", [("remember", {"key": "k", "value": "v"})]), "")
    assert (await ask(Step(await ask(), ["Remembered."])))["text"] == "Noted."


async def test_a_rate_limit_is_waited_out_before_the_turn_fails(openai):
    await ask()
    openai.script(Fails(429, headers={"retry-after": "1"}))
    started = time.monotonic()
    with pytest.raises(ModelFailed, match="429"):
        await ask()
    assert time.monotonic() - started >= 1


@pytest.mark.parametrize("name", APIS)
async def test_nothing_goes_to_a_server_that_was_not_chosen(fake, other, setenv, name):
    for each in APIS:
        setenv(other.variables(each))
    setenv(fake.variables(name) | {"DAL_LLM_PRIMARY": name})
    fake.script(Fails(307, headers={"location": f"{other.url}/v1/messages"}))
    with pytest.raises(ModelFailed):
        await ask()
    assert (len(fake.requests), other.requests) == (1, [])


async def test_the_secrets_of_openai_do_not_reach_a_keyless_server(fake, setenv):
    setenv(fake.variables("ollama") | {"DAL_OLLAMA_KEY": ""})
    setenv(dict.fromkeys(["OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID"], "secret"))
    setenv({"OPENAI_CUSTOM_HEADERS": "Authorization: Bearer secret\nX-Gateway: secret"})
    await ask()
    assert "secret" not in str(fake.requests)
    assert "authorization" not in fake.requests[0].headers


async def test_a_model_without_tools_still_converses(fake, setenv):
    setenv({"DAL_AI_ENDPOINT": f"{fake.url}/api/generate"})
    fake.script(Fails(400, "codellama:latest does not support tools"), "Hello.")
    client = Client(load_config())
    assert [(await client.ask(PROMPT, []))["text"] for _ in range(2)] == ["Hello."] * 2
    assert ["tools" in request.body for request in fake.requests] == [True, False, False]


@pytest.mark.parametrize("run", [trio.run, lambda main: asyncio.run(main())], ids=["trio", "aio"])
def test_cancelling_ends_the_request(openai, run):
    openai.script(HANG)

    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(ask)
            assert await anyio.to_thread.run_sync(openai.hanging.wait, 20)
            group.cancel_scope.cancel()
        assert await anyio.to_thread.run_sync(openai.hung_up.wait, 5)

    run(main)
