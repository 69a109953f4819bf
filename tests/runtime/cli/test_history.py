import pytest

import perdure
from tests.support import cli, cli_json


def boss(turn):
    turn.spend(tokens=1200)
    turn.remember("n", turn.body)
    turn.ask("helper", "\x1b[2Jhelp", kind="helper")
    turn.remember("decided", turn.approval("may I?").approved)
    turn.remember("signal", turn.wait_for("go"))


def helper(turn):
    if turn.attempt == 1:
        raise KeyError("plan")


def work():
    behaviors = {"boss": boss, "helper": helper}
    with perdure.sync.open_runtime(behaviors=behaviors, retry_delay=0.001) as rt:
        sent = rt.send("boss", "5", kind="boss", idempotency_key="once")
        rt.idle()
        return sent


def lines(*arguments):
    return cli("agent", *arguments).stdout.splitlines()


@pytest.mark.slow
def test_a_turn_is_decided_signalled_and_looked_into():
    sent = work()
    assert "approval" in lines("waits", "boss")[1]
    cli("agent", "decide", id := lines("approvals")[1].split()[0], "no")
    assert "already rejected" in cli("agent", "decide", id, "yes", code=1).stderr
    cli("agent", "signal", "boss", "go", "[1]", "--parse")
    work()
    assert cli_json("agent", "memory", "boss") == {"n": "5", "decided": False, "signal": [1]}

    assert '    key     n: (none) → "5"' in lines("history", "boss", "--key", "n")
    shown = lines("history", "helper")
    assert '    |     raise KeyError("plan")' in shown and "\x1b" not in "".join(shown)
    assert lines("failures")[1].endswith("KeyError: 'plan'")
    tree = [line.split(" s  ")[1].split(" #")[0] for line in lines("trace", "boss", sent)[1:]]
    assert tree == ["boss", "  helper", "  helper", "boss", "boss", "boss"]
    assert lines("spent", "boss") == ["tokens  1,200"]

    cli("agent", "fork", "boss", "copy", "--at", 1), cli("agent", "rewind", "boss", 1)
    assert cli_json("agent", "memory", "boss") == cli_json("agent", "memory", "copy") == {"n": "5"}
    assert lines("memory", "boss", "signal", "--at", 4) == ["[1]"]
