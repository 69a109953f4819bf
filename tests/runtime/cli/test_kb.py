"""`perdure kb` and the same operations over HTTP."""

import re

from tests.support import cli, cli_json, sample


def test_the_commands_work_with_no_server():
    assert cli("kb", "load", sample("prolog/kiln_schedule.pl")).stdout == "Loaded 6 clauses.\n"
    cli("kb", "snapshot", "save", "start")
    cli("kb", "add", "hours('émail', 1)", "--source", "label")
    assert (
        cli("kb", "query", "hours(F, H), H < 3").stdout == "F = lustre, H = 2.\nF = émail, H = 1.\n"
    )
    assert re.search(r"^%% \d+ assert hours\(émail, 1\)\.$", cli("kb", "log").stdout, re.MULTILINE)
    cli("kb", "snapshot", "restore", "start")
    assert "émail" not in cli("kb", "dump").stdout
    assert "line 2" in cli("kb", "add", "a.\nb c.", code=1).stderr


def test_the_commands_and_the_api_reach_a_server(serve):
    server = serve()
    assert server.api("kb_add", kb="shop", text="price(Item, 2).", bindings={"Item": "tea"}) == 1
    found = server.http.get(
        "/api/v1/kb_query", params={"kb": "shop", "goal": "price(A, B), C = A-_"}
    )
    pair = {"functor": "-", "args": ["tea", {"variable": "_1", "constraints": []}]}
    assert found.json()["result"] == {"answers": [{"A": "tea", "B": 2, "C": pair}], "cursor": None}
    refusal = server.http.post("/api/v1/kb_query", json={"kb": "shop", "goal": "halt"})
    assert (refusal.status_code, refusal.json()["type"]) == (422, "PrologError")
    assert cli_json("kb", "query", "--kb", "shop", "price(A, _), B is 2**70") == [
        {"A": "tea", "B": 2**70}
    ]
    limited = cli("kb", "query", "between(1, inf, X)", "--limit", 2)
    assert (limited.stdout, "more answers" in limited.stderr) == ("X = 1.\nX = 2.\n", True)
    assert cli("kb", "explain", "--kb", "shop", "price(tea, _)").stdout == "price(tea, 2)\n"
    assert cli("kb", "remove", "--kb", "shop", "--all", "price(_, _)").stdout == "Removed 1.\n"
    assert cli_json("kb", "list") == ["shop"]
