"""The agent against a real model. `make test-llm` names this file; pytest does not find it."""

import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest

import perdure
from perdure.llm import model_agent
from tests.support import ROOT

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The smaller one makes no tool calls.
TOOL_MODEL = os.environ.get("TOOL_MODEL", "Qwen/Qwen2.5-0.5B-Instruct")
TRANSFORMERS = ROOT / "build" / "model-server" / "bin" / "transformers"

# The first run downloads the model.
pytestmark = pytest.mark.timeout(1200)


@pytest.fixture(scope="module")
def model_url(request, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", tmp_path_factory.mktemp("model") / "server.log"
    options = ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    with log.open("w") as output:
        server = subprocess.Popen(
            [TRANSFORMERS, "serve", getattr(request, "param", MODEL), *options],
            stdout=output,
            stderr=output,
        )
    try:
        while not is_healthy(url):
            assert server.poll() is None, log.read_text()
            time.sleep(0.5)
        yield f"{url}/v1"
    finally:
        server.kill()
        server.wait()


def is_healthy(url):
    with suppress(httpx2.TransportError):
        return httpx2.get(f"{url}/health", trust_env=False).is_success
    return False


@pytest.mark.parametrize(
    ("primary", "variables"),
    [
        ("openai", ["OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL"]),
        ("dal_ai", ["DAL_AI_KEY", "DAL_AI_ENDPOINT", "DAL_AI_MODEL"]),
    ],
    ids=["openai", "dal_ai"],
)
async def test_a_conversation_survives_a_restart(model_url, home, setenv, primary, variables):
    setenv(dict(zip(variables, ["unused", model_url, MODEL], strict=True)))
    setenv({"DAL_LLM_PRIMARY": primary, "DAL_AI_TEMPERATURE": "0"})
    setenv({"DAL_AI_MAX_TOKENS": "40", "DAL_AI_TIMEOUT": "120"})

    async def say(text):
        async with perdure.open_runtime("state.json", behaviors={"ai": model_agent()}) as rt:
            await rt.spawn("guide")
            started = time.monotonic()
            answer = (await rt.ask("guide", text, sender="user"))["final_text"]
        print(f"\n> {text}\n{answer}  ({time.monotonic() - started:.1f} s)")
        return answer

    assert "Paris" in await say("What is the capital of France?")
    # Only the stored conversation can tell the model what "that city" is.
    Path("evolve.md").unlink()
    answer = await say("Which river flows through that city?")
    assert "Seine" in answer or "Paris" in answer
    assert "**User:** Which river" in Path("evolve.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("model_url", [TOOL_MODEL], indirect=True)
async def test_the_model_calls_a_tool_and_then_answers(model_url, home, setenv):
    setenv({"DAL_LLM_PRIMARY": "custom", "DAL_AI_ENDPOINT": model_url, "DAL_AI_MODEL": TOOL_MODEL})
    setenv({"DAL_AI_TEMPERATURE": "0", "DAL_AI_MAX_TOKENS": "80", "DAL_AI_TIMEOUT": "120"})
    async with perdure.open_runtime("memory:", behaviors={"ai": model_agent()}) as rt:
        guide, started = await rt.spawn("guide"), time.monotonic()
        result = await rt.ask("guide", "Call the remember tool with key city and value Oslo.")
        memory = await guide.memory()
    print(f"\n{result}\n{memory}  ({time.monotonic() - started:.1f} s)")
    assert result["steps_used"] >= 1 and "Oslo" in str(memory)
