"""examples/chat.py, hosted by the server."""

from tests.runtime.llm.fake_provider import calls
from tests.support import ROOT


def say(server, content):
    body = {"sender_id": "me", "content": content, "wait": True}
    response = server.http.post("/message", json=body)
    assert response.status_code == 200, response.text + server.log()
    return response.json()["result"]["final_text"]


def test_the_chat_agent_keeps_its_conversation_and_memory_through_a_kill(openai, serve):
    openai.script(calls("remember", key="name", value="Ada"), "Hello, Ada.", "You are Ada.")
    server = serve("--behavior", ROOT / "examples" / "chat.py")
    assert say(server, "I am Ada") == "Hello, Ada."
    server.kill()

    server = serve("--behavior", ROOT / "examples" / "chat.py")
    assert "name: Ada" in say(server, "/memory")
    assert say(server, "Who am I?") == "You are Ada."
    assert openai.requests[-1].texts[1:] == ["I am Ada", "Hello, Ada.", "Who am I?"]
