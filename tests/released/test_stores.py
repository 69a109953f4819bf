import math

import pytest

import perdure
from tests.released.contents import CENTURY, RECORDS, THEN, TYPED, VALUES
from tests.support import bodies, cli


@pytest.fixture
def rt(location):
    with perdure.sync.open_runtime(location, retention=CENTURY) as rt:
        yield rt


def note(rt, name):
    return rt.agent("notes").recall(name)


def test_agents_and_their_values(rt):
    clerk = rt.agent("clerk/1")
    memory = clerk.memory()
    assert math.isnan(memory.pop("not a number"))
    assert all(memory[key] == value for key, value in VALUES.items() if key in memory)
    assert memory.keys() == (VALUES | TYPED).keys() - {"not a number"}
    assert {key: clerk.recall(key, as_type=type(value)) for key, value in TYPED.items()} == TYPED
    clerk.append("diary", "first", idempotency_key="append")
    assert (len(clerk.log("diary")), clerk.evolution()) == (2, {"level": 2})
    assert clerk.log("diary", last=1, as_type=type(TYPED["dataclass"])) == [TYPED["dataclass"]]
    info = clerk.info()
    assert (info.label, info.skills, info.metadata) == ("Clerk", ("filing",), {"floor": 2})
    assert (list(info.topics), list(info.queues), info.created_at) == (["news"], ["filing"], THEN)
    assert [(t.name, t.due, t.every) for t in clerk.timers()] == [("far", THEN + CENTURY, 60)]
    assert RECORDS["Skill"] in rt.skills()
    assert rt.agent("retired").info().status == "terminated"
    assert rt.status().warnings == []


def test_waiting_work_and_its_idempotency_keys(rt):
    letter = {"sender": "ann", "type": "memo", "priority": "high", "metadata": {"page": 1}}
    assert rt.send("clerk/1", "hello", **letter, idempotency_key="send") == note(rt, "message")
    assert rt.publish("news", "extra", idempotency_key="publish") == note(rt, "publication")
    assert rt.assign("clerk/1", "sort", priority="low", idempotency_key="assign") == note(
        rt, "task"
    )
    assert bodies(rt.agent("clerk/1").messages()) == ["hello", "extra"]
    assert sorted(bodies(rt.agent("clerk/1").tasks())) == ["sort", "stamp"]
    assert rt.task(note(rt, "shared task")).body == "shelve"


def test_finished_work(rt):
    order = TYPED["dataclass"]
    for queue in ("doer", "chores"):
        assert rt.result(note(rt, f"completed in {queue}"), as_type=type(order)) == order
        assert rt.task(note(rt, f"failed in {queue}")).status == "failed"
        assert rt.task(note(rt, f"cancelled in {queue}")).status == "cancelled"
    assert rt.ask("doer", "answered", sender="visitor", idempotency_key="ask") == "the answer"
    assert rt.result("invoice-7") == "billed"


def test_dead_letters_can_be_retried(rt):
    dead = {letter.body: letter for letter in rt.dead_letters() if isinstance(letter.body, str)}
    assert dead.keys() >= {"task of doer", "task of chores", "message", "timer", "astray"}
    assert {letter.source for letter in rt.dead_letters()} == {"message", "task", "timer", "letter"}
    for body in ("task of doer", "task of chores", "message", "timer"):
        assert rt.retry_dead_letters(dead[body].id) == 1
        with rt.agent("doer").turn(timeout=5) as turn:
            assert turn.body == body


def test_letters_in_transit_arrive(rt):
    seen = []
    for _ in range(5):
        with rt.agent("full").turn(timeout=10) as turn:
            seen.append(turn.body)
    assert sorted(seen) == ["assigned", "first message", "first task", "published", "sent"]


def test_open_turns_go_on_with_their_saved_steps(location):
    def handle(turn):
        turn.append("handled", (turn.body, turn.attempt, turn.once("pay", lambda: "paid now")))
        return "done"

    with perdure.sync.open_runtime(location, behaviors={"worker": handle}, retention=CENTURY) as rt:
        rt.idle()
        for name, body in {
            "reader": "open message",
            "member": "open shared task",
            "owner": "open task",
            "retrier": "try again",
        }.items():
            assert rt.agent(name).log("handled") == [(body, 2, "receipt")]
        assert rt.agent("sleeper").log("handled") == [("wake up", 1, "paid now")]
        assert rt.ask("oracle", "unanswered", idempotency_key="ask") == "done"
        assert len(rt.agent("oracle").log("handled")) == 1
        assert rt.result(note(rt, "open shared task")) == "done"


def test_state_versions(location):
    def migrate(turn, old):
        turn.remember("cents", 100 * turn.recall("euros"))

    account = perdure.sync.Behavior(lambda turn: turn.recall("cents"), version=2, migrate=migrate)
    with pytest.raises(perdure.Conflict):
        perdure.sync.open_runtime(location, behaviors={"account": print})
    with perdure.sync.open_runtime(location, behaviors={"account": account}) as rt:
        assert [rt.ask(name, "balance") for name in ("old account", "new account")] == [200, 300]


def test_knowledge_and_pages(rt):
    kb, wiki = rt.kb(), rt.pages("wiki")
    assert kb.query("happy(X)") == [{"X": "ann"}, {"X": "bo"}]
    assert kb.belief("ann likes tea").source == "survey"
    assert kb.withdraw("guess") == 1
    assert kb.dump() == kb.dump("first")
    assert rt.kb("team").query("rule(X)") == [{"X": 1}]
    assert [version.kept for version in wiki.history("drinks/tea.md")] == [True, True, False]
    assert wiki.backlinks("drinks/milk.md") == ["/fs/drinks/tea.md"]
    assert [hit.path for hit in wiki.search("green")] == ["/fs/drinks/tea.md"]
    assert (
        wiki.revert("gone.md", wiki.history("gone.md")[-1].version, actor="a").content == "deleted"
    )


def test_a_server_takes_its_token_and_the_store_checks_out(location, serve):
    cli("check", "--store", location)
    with perdure.sync.open_runtime(location) as rt:
        token = note(rt, "token")
    server = serve("--store", location)
    server.http.headers["Authorization"] = f"Bearer {token}"
    assert [each["name"] for each in server.api("list_tokens")] == ["ci"]
