"""The wire rules, the order of requests, and how the server ends."""

import json
import signal
import subprocess
import sys

import pytest

from perdure.mcp.pipes import LINE_BYTES_MAX
from tests.runtime.mcp.support import (
    Piped,
    initialize,
    notification,
    pipe,
    request,
    texts,
    tool_call,
)
from tests.support import PERDURE, ROOT, cli, cli_json

AGENTS = ["mcp", "--tools", "agents", "--store", "state.json"]


def start_probe():
    return Piped(command=[sys.executable, "-m", "tests.runtime.mcp.probe"], cwd=ROOT)


@pytest.fixture(scope="module")
def probe():
    with start_probe() as server:
        server.ask(initialize(roots={"listChanged": True}, sampling={}))
        yield server


def response(to, **result):
    return {"jsonrpc": "2.0", "id": to["id"], "result": result}


def test_w1_to_w6_and_s11_a_piped_script_is_answered_in_order_to_its_last_line():
    writes_and_reads = [
        call
        for n in range(100)
        for call in (
            tool_call(f"w{n}", "remember", agent="ada", key="k", value=n),
            tool_call(f"r{n}", "recall", agent="ada", key="k"),
        )
    ]
    sent = [
        request(1, "tools/list"),
        initialize(2),
        tool_call(3, "spawn", agent="ada"),
        tool_call(4, "remember", agent="ada"),
        tool_call(5, "no_such_tool"),
        *writes_and_reads,
        request(6, "ping"),
        tool_call(7, "remember", agent="ada", key="k", value=["é\u2028世", 2**70, True]),
        tool_call(8, "recall", agent="ada", key="k"),
    ]
    lines = pipe(AGENTS, *sent)
    got = [json.loads(line) for line in lines]

    assert [answer["id"] for answer in got] == [message["id"] for message in sent]
    assert lines == [json.dumps(a, ensure_ascii=False, separators=(",", ":")) for a in got]
    assert got[0]["error"]["code"] == -32002
    assert got[1]["result"]["protocolVersion"] == "2025-11-25"
    assert got[1]["result"]["serverInfo"]["name"] == "perdure"
    assert list(got[1]["result"]["capabilities"]) == ["tools"]
    assert '"isError":false' in lines[2]
    assert '"isError":true' in lines[3] and "key" in texts(got[3])[0]
    assert got[4]["error"]["code"] == -32602
    assert [texts(read) for read in got[6:205:2]] == [[f'{{"k":{n}}}'] for n in range(100)]
    assert "é\u2028世" in lines[-1] and str(2**70) in lines[-1]


def test_a_file_can_be_the_input_and_the_output(tmp_path):
    (tmp_path / "in").write_text(json.dumps(request(1, "initialize")) + "\r\n\n")
    with open("in") as stdin, open("out", "w") as stdout:
        subprocess.run([*PERDURE, "mcp", "--tools", "zpm"], stdin=stdin, stdout=stdout, check=True)
    assert '"name":"zpm"' in (tmp_path / "out").read_text()


@pytest.mark.parametrize(
    ("line", "id", "code"),
    [
        (b"{not json", None, -32700),
        (b'"\xff"', None, -32700),
        (b"[" * 100_000, None, -32700),
        (b'{"jsonrpc":"2.0","id":NaN,"method":"ping"}', None, -32700),
        (b"[]", None, -32600),
        (b'{"jsonrpc":"2.0","id":{},"method":"ping"}', None, -32600),
        (b'{"jsonrpc":"1.0","id":7,"method":"ping"}', 7, -32600),
        (b'{"jsonrpc":"2.0","id":7}', 7, -32600),
        (b'{"jsonrpc":"2.0","id":7,"method":"tools/call"}', 7, -32602),
        (b'{"jsonrpc":"2.0","id":7,"method":"dance"}', 7, -32601),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_malformed_line_gets_an_error_and_the_server_goes_on(probe, line, id, code):
    answer = probe.ask(line)
    assert (answer["id"], answer["error"]["code"]) == (id, code)
    assert probe.ask(request(1, "ping"))["result"] == {}


def test_an_oversized_line_gets_one_error(probe):
    assert "32 MiB" in probe.ask(b"x" * (LINE_BYTES_MAX + 200_000))["error"]["message"]
    assert probe.ask(request(1, "ping"))["result"] == {}


def test_lone_surrogates_are_answered(probe):
    assert probe.call("note", text="\ud800")[-1] == "\\ud800"
    for odd in (request("\ud800", "ping"), request(1, "\ud800"), tool_call(1, "\ud800")):
        assert probe.ask(odd)["id"] == odd["id"]


def test_a_refusal_is_a_result_and_a_crash_reveals_nothing(probe):
    refused = probe.ask(tool_call(1, "refuse"))
    assert refused["result"]["isError"] is True
    assert texts(refused) == ["NotFound: no such thing"]
    crashed = probe.ask(tool_call(2, "crash"))
    assert crashed["error"]["code"] == -32603 and "secret" not in json.dumps(crashed)


def test_resources_and_prompts_are_served(probe):
    assert probe.ask(request(1, "resources/list"))["result"]["resources"][0]["name"] == "notes"
    read = probe.ask(request(1, "resources/read", uri="probe://notes"))
    assert read["result"]["contents"][0]["text"].startswith("prepared")
    assert probe.ask(request(1, "resources/read", uri="probe://other"))["error"]["code"] == -32002
    (prompt,) = probe.ask(request(1, "prompts/list"))["result"]["prompts"]
    assert prompt["arguments"] == [{"name": "who", "description": "Whom", "required": True}]
    got = probe.ask(request(1, "prompts/get", name="greet", arguments={"who": "Ada"}))
    assert got["result"]["messages"][0]["content"]["text"] == "Hello, Ada"
    assert probe.ask(request(1, "prompts/get", name="greet"))["error"]["code"] == -32602


def test_roots_are_asked_for_once_and_again_after_a_change(probe):
    for uri in ("file:///a", "file:///b"):
        probe.send(notification("roots/list_changed"), tool_call(1, "roots"), tool_call(2, "roots"))
        asked = probe.receive()
        assert asked["method"] == "roots/list"
        probe.send(response(asked, roots=[{"uri": uri, "name": "n"}]))
        assert texts(probe.receive()) == texts(probe.receive()) == [json.dumps([[uri, "n"]])]


def test_a_failed_listing_of_roots_is_not_kept(probe):
    probe.send(notification("roots/list_changed"))
    for roots, expected in (("nonsense", "[]"), ([{"uri": "file:///a"}], '[["file:///a", null]]')):
        asked = probe.ask(tool_call(1, "roots"))
        assert texts(probe.ask(response(asked, roots=roots))) == [expected]


def test_a_tool_can_sample_the_clients_model(probe):
    asked = probe.ask(tool_call(1, "sample"))
    assert asked["params"]["messages"][0]["content"]["text"] == "why?"
    content = {"type": "text", "text": "because"}
    answer = probe.ask(response(asked, role="assistant", model="m", content=content))
    assert texts(answer) == ['"because"']


def test_pings_and_cancellations_get_past_a_slow_request(probe):
    probe.send(
        tool_call("slow", "note", text="slow", after_s=3600),
        tool_call("withdrawn", "note", text="withdrawn"),
        tool_call("last", "note", text="last"),
    )
    assert probe.ask(request("ping", "ping"))["id"] == "ping"
    probe.send(*(notification("cancelled", requestId=id) for id in ("withdrawn", "slow")))
    notes = texts(probe.receive())
    assert notes[-1] == "last" and not {"slow", "withdrawn"} & set(notes)


def test_the_end_of_input_ends_a_question_to_the_client():
    with start_probe() as server:
        server.ask(initialize(sampling={}))
        assert server.ask(tool_call(1, "sample"))["method"] == "sampling/createMessage"
        server.send(tool_call(2, "sample"), tool_call(3, "roots"))
        assert list(map(texts, server.close())) == [["null"], ["null"], ["[]"]]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_signal_ends_it_after_all_that_was_sent(number):
    with start_probe() as server:
        server.ask(initialize())
        # Stopped, it finds the signal while the requests are still in the pipe.
        server.process.send_signal(signal.SIGSTOP)
        server.send(tool_call(1, "note", text="a", after_s=0.1), tool_call(2, "note", text="b"))
        server.process.send_signal(number)
        server.process.send_signal(signal.SIGCONT)
        assert list(map(texts, server.rest())) == [["prepared", "a"], ["prepared", "a", "b"]]


def test_requests_take_effect_though_the_client_has_stopped_reading():
    with Piped(*AGENTS) as server:
        server.process.stdout.close()
        server.send(initialize(), tool_call(1, "spawn", agent="ada"))
        server.process.stdin.close()
        assert server.process.wait(60) == 0, server.log()
    assert [a["name"] for a in cli_json("agent", "list", "--store", "state.json")] == ["ada"]


def test_an_unknown_tool_set_is_refused_with_the_choices():
    assert "agents, pages, zpm, swipl" in cli("mcp", "--tools", "agents,zmp", code=1).stderr
