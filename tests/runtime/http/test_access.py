"""Who may call the server."""

from pathlib import Path

import pytest
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

import perdure
from perdure.compat.agent_hub.problems import PROJECTS
from perdure.http.guard import Policy
from perdure.links.catalog import INTERNAL, OPERATIONS
from tests.runtime.console.support import ask_for_refund
from tests.support import ROOT, cli, cli_json


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def test_each_role_can_do_its_part_and_no_more(serve):
    server = serve("a")
    roles = ("read-only", "member", "admin")
    secrets = {role: cli("token", "create", role, "--role", role).stdout.strip() for role in roles}

    def statuses(headers):
        return [
            server.http.get("/status", headers=headers).status_code,
            server.http.get("/messages", headers=headers).status_code,
            server.http.post(
                "/api/v1/send", json={"to": "a", "body": 1}, headers=headers
            ).status_code,
            server.http.post("/api/v1/list_tokens", headers=headers).status_code,
        ]

    assert statuses({}) == [200, 200, 200, 401]
    assert statuses(bearer(secrets["read-only"])) == [200, 403, 403, 403]
    assert statuses(bearer(secrets["member"])) == [200, 200, 200, 403]
    assert statuses(bearer(secrets["admin"])) == [200] * 4
    assert statuses(bearer("wrong")) == statuses({"X-Forwarded-For": "127.0.0.2"}) == [401] * 4

    cli("token", "revoke", "admin")
    assert statuses(bearer(secrets["admin"])) == [401] * 4
    assert [token["name"] for token in cli_json("token", "list")] == ["member", "read-only"]
    server.stop()
    stored = Path(".dal/agent_runtime.json").read_text()
    assert "read-only" in stored
    assert not any(secret in stored for secret in secrets.values())


def test_an_approver_lists_and_decides_approvals_under_its_name_and_no_more(serve):
    server = serve("--behavior", ROOT / "tests/runtime/console/desk.py")
    ann = bearer(secret := cli("token", "create", "ann", "--role", "approver").stdout.strip())
    assert (
        "cannot be given"
        in cli("token", "create", "b", "--role", "approver", "--project", "p", code=1).stderr
    )
    posted = [f"/api/v1/{name}" for name in OPERATIONS] + [f"/api/internal/{n}" for n in INTERNAL]
    got = "/status /messages /tasks /metrics /api/v1/events /api/v1/stream /api/v1/openapi.json"
    replies = {path: server.http.post(path, headers=ann) for path in [*posted, "/message", "/task"]}
    replies |= {
        path: server.http.get(path, headers=ann)
        for path in [*got.split(), PROJECTS + "p/kb/pages/a.md"]
    }
    assert {path.split("/")[-1] for path, reply in replies.items() if reply.status_code != 403} == {
        "list_approvals",
        "decide",
        "page_approvals",
        "get_decision",
    }

    sent, approval = ask_for_refund(server, "shop")
    with perdure.sync.connect(server.url, token=secret) as rt:
        assert [each.id for each in rt.approvals()] == [approval]
        rt.decide(approval, True, by="the boss")
        with pytest.raises(perdure.Conflict, match="already approved by ann"):
            rt.decide(approval, False)
    assert server.api("wait_for_message", agent="shop", message_id=sent)["result"]["by"] == "ann"

    sent, approval = ask_for_refund(server, "shop", within=1.5)
    server.api("wait_for_message", agent="shop", message_id=sent)
    late = server.http.post("/api/v1/decide", json={"id": approval, "approved": True}, headers=ann)
    assert (late.status_code, "has expired" in late.json()["error"]) == (409, True)

    member = bearer(cli("token", "create", "member").stdout.strip())
    for path in ("/api/v1/rewind", "/api/internal/rewind_as_previewed"):
        assert [server.http.post(path, headers=h).status_code for h in ({}, member)] == [401, 403]


def test_web_pages_cannot_use_a_browser_against_it(serve):
    allowed = "--allow-origin", "https://app.example", "--allow-host", "agents.example"
    server = serve(*allowed, "--trust-loopback")
    assert "trust_loopback is on" in server.process.stdout.readline()
    for headers, status in [
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "agents.example"}, 401),
        ({"X-Real-IP": "192.0.2.1"}, 401),
        ({"Origin": "https://agents.example:8443", "Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "https://other.example", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Host": f"localhost:{server.port}"}, 200),
        ({"Host": "[::1]"}, 200),
        ({"Origin": server.url}, 200),
        ({"Origin": "https://app.example"}, 200),
    ]:
        assert server.http.get("/messages", headers=headers).status_code == status, headers


def test_any_other_address_needs_a_token(serve):
    assert (
        "needs a token" in cli("agent", "serve", "--host", "0.0.0.0", "--port", "0", code=1).stderr
    )
    secret = "an-admin-secret-for-a-container"
    server = serve("--host", "0.0.0.0", env={"PERDURE_ADMIN_TOKEN": secret})
    assert server.http.get("/health").status_code == 200
    assert server.http.get("/status").status_code == 401
    assert server.http.post("/api/v1/list_tokens", headers=bearer(secret)).status_code == 200


def test_on_another_address_listed_hosts_are_the_only_ones():
    policy = Policy(on_loopback=False, allowed_hosts=("Agents.example",))
    assert policy.role_without_token(Headers({"host": "agents.example:4040"})) is None
    with pytest.raises(HTTPException):
        policy.role_without_token(Headers({"host": "other.example"}))
