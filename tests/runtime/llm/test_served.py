"""The model behind `agent serve`: for everything with --prompt-only, else for waited tasks."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.runtime.llm.fake_provider import HANG, KEY, Fails
from tests.runtime.server.support import eventually, waited
from tests.support import cli


def replies(server):
    taken = server.http.get("/messages?receiver_id=ada").json()
    return [(reply["message_type"], reply["content"]) for reply in taken]


def test_prompt_only_answers_every_message_and_task(openai, serve):
    Path("agent.toml").write_text("[agent]\nmax_attempts = 2\nretry_delay = 0.01\n")
    openai.script("One.", "Two.", "Three.", Fails(500, f"{KEY} is over its quota"))
    server = serve("--prompt-only", "--behavior", "absent.py")
    assert "absent.py is not run" in server.log()
    answer = waited(server, "/message", "hi", key="k").json()
    assert answer["result"]["final_text"] == "One."
    assert waited(server, "/message", "hi", key="k").json() == answer
    assert waited(server, "/task", "file it").json()["result"]["final_text"] == "Two."
    assert replies(server) == [("assistant", "One."), ("task_result", "Two.")]
    assert waited(server, "/message", "no hurry", wait=False).json() == {"ok": True}
    assert eventually(lambda: replies(server)) == [("assistant", "Three.")]
    assert len(openai.requests) == 3

    failed = waited(server, "/message", "again")
    assert (failed.status_code, "over its quota" in failed.json()["error"]) == (500, True)
    assert KEY not in failed.text + server.log()
    assert replies(server) == []


def test_plain_mode_runs_only_the_waited_task_and_resumes_it_after_a_kill(openai, serve):
    openai.script("First.", HANG, "Second.")
    server = serve()
    server.http.post("/task", json={"description": "for a client", "priority": "critical"})
    assert waited(server, "/message", "for a client").json() == {"ok": True}
    assert waited(server, "/task", "one").json()["result"]["final_text"] == "First."
    with ThreadPoolExecutor() as pool:
        pool.submit(waited, server, "/task", "two", key="k")
        assert openai.hanging.wait(30)
        server.process.kill()
    server.kill()

    server = serve()
    eventually(lambda: len(openai.requests) == 3)
    assert waited(server, "/task", "two", key="k").json()["result"]["final_text"] == "Second."
    assert len(openai.requests) == 3
    assert replies(server) == [("task_result", "First."), ("task_result", "Second.")]
    assert [task["description"] for task in server.http.get("/tasks").json()] == ["for a client"]
    assert [m["content"] for m in server.http.get("/messages").json()] == ["for a client"]


def test_a_faulty_provider_stops_prompt_only_but_not_plain_mode(home, setenv, serve):
    setenv({"DAL_LLM_PRIMARY": "openai"})
    assert "OPENAI_API_KEY" in cli("agent", "serve", "--port", "0", "--prompt-only", code=1).stderr
    assert not Path(".dal").exists()
    server = serve()
    refused = waited(server, "/task", "file it")
    assert (refused.status_code, "OPENAI_API_KEY" in refused.json()["error"]) == (500, True)
    assert len(server.http.get("/tasks").json()) == 1
