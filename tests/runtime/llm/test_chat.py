"""`perdure agent chat`, as a process."""

import os
import pty
import subprocess
import threading
from pathlib import Path

import pytest

import perdure
from tests.runtime.llm.fake_provider import Fails, Says, calls
from tests.support import PERDURE, bodies, cli

ECHO = """
async def echo(turn):
    return turn.body.upper()

behaviors = {"worker": echo}
"""


async def test_a_conversation_goes_on_in_the_next_process(openai):
    openai.script("Hello, Ada.\n\x1b[2JWelcome.", "Ada.")
    first = cli("agent", "chat", input="\ufeffI am Ada\r\n\nQuit\nnever sent\n")
    assert first.stdout == "Hello, Ada.\n\\x1b[2JWelcome.\n"
    assert cli("agent", "chat", input="Who am I?").stdout == "Ada.\n"
    assert len(openai.requests) == 2
    assert "I am Ada" in openai.requests[1].texts
    assert "Who am I?" in Path("evolve.md").read_text()
    async with perdure.open_runtime() as rt:
        assert "user" not in [agent.name for agent in await rt.agents()]


async def test_a_failure_is_no_answer_and_the_chat_goes_on(openai):
    Path("agent.toml").write_text("[agent]\nmax_attempts = 1")
    openai.script(Fails(401, "bad key"), "Better.")
    done = cli("agent", "chat", input="one\ntwo\n", code=1)
    assert done.stdout == "Better.\n"
    assert "401" in done.stderr
    async with perdure.open_runtime() as rt:
        assert bodies(await rt.dead_letters()) == ["one"]


def test_a_servers_behavior_answers_with_no_provider(serve):
    Path("echo.py").write_text(ECHO)
    serve("ada", "--behavior", "echo.py")
    assert cli("agent", "chat", "ada", input="hello\n").stdout == "HELLO\n"


def test_the_model_answers_through_a_server_that_has_no_behavior(serve, fake):
    server = serve("ada")
    done = cli("agent", "chat", "ada", input="hello\n", env=fake.variables("openai"))
    assert done.stdout == "Hello.\n"
    assert server.api("get_agent", agent="ada")["messages_waiting"] == 0


def test_with_no_provider_nothing_is_created():
    assert "no model provider" in cli("agent", "chat", input="hello\n", code=1).stderr
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(("terminated", "message"), [(False, "has work"), (True, "agent resume")])
async def test_an_agent_that_a_model_must_not_answer_for_is_refused(openai, terminated, message):
    async with perdure.open_runtime() as rt:
        till = await rt.spawn("till", kind="counter")
        await rt.assign("till", {"n": 2})
        if terminated:
            await till.terminate()
    assert message in cli("agent", "chat", "till", input="hello\n", code=1).stderr
    assert openai.requests == []


def test_tokens_are_shown_as_they_come_and_a_person_at_the_terminal_approves(openai):
    Path("agent.toml").write_text('[model_agent]\nneeds_approval = ["remember"]')
    shown = threading.Event()
    slow = Says("One two three", pause=lambda: shown.wait(30))
    openai.script(calls("remember", key="k", value="v"), slow)
    keyboard, terminal = pty.openpty()
    command = [*PERDURE, "agent", "chat"]
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE) as chat:
        try:
            os.write(keyboard, b"hello\ny\n")
            output = b""
            while not output.endswith(b"One two"):
                output += (more := chat.stdout.read1())
                assert more, output
            shown.set()
            os.write(keyboard, b"exit\n")
            assert chat.stdout.read() == b" three\n> "
        finally:
            chat.kill()
            os.close(keyboard), os.close(terminal)
    assert b'Approve {"tool": "remember"' in output
    assert openai.requests[1].texts[-1] == "Remembered."
