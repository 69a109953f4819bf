"""The official client against a real server."""

import asyncio
import signal
from pathlib import Path

import pytest
from a2a import types
from a2a.client import A2AClientError
from a2a.utils import errors

from tests.runtime.a2a.support import (
    RPC,
    SHOP,
    Reader,
    answer,
    connected,
    has_text,
    request,
    send,
    state,
    value,
)
from tests.runtime.adapters.conftest import on_asyncio
from tests.support import ROOT, Server

ADMIN = "a-long-enough-admin-token"
CARD = "/.well-known/agent-card.json"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a2a")
    (folder / "agent.toml").write_text("[agent]\nretry_delay = 0.001\npark_after = 0")
    server = Server(*SHOP, cwd=folder, env={"PERDURE_ADMIN_TOKEN": ADMIN})
    server.folder, server.support = folder, server.url + "/a2a/support"
    yield server
    server.kill()


@pytest.fixture(params=["JSONRPC", "HTTP+JSON"])
def binding(request):
    return request.param


def heard(server, agent):
    return server.api("read_log", agent=agent, log="heard")


def token(server, name, role):
    admin = {"Authorization": f"Bearer {ADMIN}"}
    made = server.http.post(
        "/api/v1/create_token", json={"name": name, "role": role}, headers=admin
    )
    return made.json()["result"]


def rpc(server, method, params, headers=RPC):
    call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return server.http.post("/a2a/support", json=call, headers=headers)


def test_each_kind_has_a_card_with_the_address_by_which_it_was_called(server):
    card = server.http.get(CARD).json()
    assert (card["name"], card["description"]) == ("support", "Answers questions about orders.")
    assert {each["url"] for each in card["supportedInterfaces"]} == {server.support}
    proxied = {
        "Authorization": f"Bearer {ADMIN}",
        "X-Forwarded-Proto": "https",
        "X-Forwarded-Host": "example.org, inner",
        "X-Forwarded-Prefix": "/ai/",
    }
    card = server.http.get("/a2a/back/office" + CARD, headers=proxied).json()
    assert card["supportedInterfaces"][0]["url"] == "https://example.org/ai/a2a/back/office"
    assert card["securitySchemes"]["token"]["httpAuthSecurityScheme"] == {"scheme": "Bearer"}
    unknown = server.http.get("/a2a/nobody" + CARD)
    assert (unknown.status_code, "'support'" in unknown.text) == (404, True)


@on_asyncio
async def test_a_context_is_an_agent_and_a_task_is_a_task(server, binding):
    async with connected(server.support, binding) as client:
        first = await send(client, "Grüße")
        assert (state(first), answer(first)) == ("completed", "Grüße")
        second = await send(client, {"order": 17}, context_id=first.context_id)
        assert answer(second) == {"order": 17}
        assert repr(heard(server, first.context_id)) == repr(["Grüße", {"order": 17}])
        assert server.api("get_task", task_id=first.id)["result"] == "Grüße"
        assert await client.get_task(types.GetTaskRequest(id=first.id)) == first
        assert [value(message.parts) for message in first.history] == ["Grüße"]
        brief = await client.get_task(types.GetTaskRequest(id=first.id, history_length=0))
        assert not brief.history

        failed = await send(client, "fail", context_id="customer/42")
        assert state(await client.get_task(types.GetTaskRequest(id=failed.id))) == "failed"
        assert "out of stock" in value(failed.status.message.parts)


@on_asyncio
async def test_a_repeated_message_runs_once(server, binding):
    async with connected(server.support, binding) as client:
        tasks = await asyncio.gather(*(send(client, "Hi", message_id=binding) for _ in range(8)))
        tasks.append(await send(client, "Hi", message_id=binding))
        assert all(task == tasks[0] for task in tasks)
        assert heard(server, tasks[0].context_id) == ["Hi"]
        with pytest.raises(errors.InvalidParamsError, match="another message"):
            await send(client, "Bye", message_id=binding)
    async with connected(server.support, binding, ADMIN) as client:
        assert (await send(client, "Hi", message_id=binding)).context_id != tasks[0].context_id


@on_asyncio
async def test_the_next_message_decides_an_approval_and_its_repeat_no_other(server, binding):
    name = "ann" + binding[0]
    async with connected(server.support, binding, token(server, name, "member")) as client:
        task = await send(client, "refund")
        asked = value(task.status.message.parts)
        assert (state(task), asked["request"]) == ("input_required", {"refund": 20})
        for _ in range(2):
            task = await send(client, "Yes.", task_id=task.id, message_id="first")
            assert value(task.status.message.parts)["request"] == {"refund": 200}
        for wrong in ({"approved": "no"}, {"value": 1}, [True]):
            with pytest.raises(errors.InvalidParamsError):
                await send(client, wrong, task_id=task.id)
        with pytest.raises(errors.InvalidParamsError, match="context"):
            await send(client, "yes", task_id=task.id, context_id="another")
        with pytest.raises(errors.UnsupportedOperationError, match="another approval"):
            await send(client, {"approved": True, "id": asked["id"]}, task_id=task.id)
        for _ in range(2):
            task = await send(client, "yes, but half", task_id=task.id, message_id="second")
            assert answer(task) == [[True, name, "", None], [False, name, "yes, but half", None]]
        assert [each.role for each in task.history] == [1, 2, 1, 2, 1]
        with pytest.raises(errors.UnsupportedOperationError, match="is over"):
            await send(client, "yes", task_id=task.id)


@on_asyncio
async def test_a_subscriber_stays_through_approvals_that_others_decide(server, binding):
    async with connected(server.support, binding, streaming=True) as client:
        task = await Reader(client.send_message(request("refund"))).until()
        assert (state(task), answer(task)) == ("input_required", "20? ")
        reader = Reader(client.subscribe(types.SubscribeToTaskRequest(id=task.id)))
        await reader.until(has_text)
        server.api("decide", id=value(task.status.message.parts)["id"], approved=False)
        await reader.until(lambda _: reader.notes)
        assert (state(reader.task), answer(reader.task)) == ("input_required", "20? 200? ")
        reply = request({"approved": True, "value": 3}, task_id=task.id)
        for each in (Reader(client.send_message(reply)), reader):
            task = await each.until()
            assert state(task) == "completed"
            assert answer(task) == [[False, None, "", None], [True, None, "", 3]]
        with pytest.raises(errors.UnsupportedOperationError):
            await Reader(client.subscribe(types.SubscribeToTaskRequest(id=task.id))).until()


@on_asyncio
async def test_the_text_of_a_failed_attempt_is_replaced(server, binding):
    async with connected(server.support, binding, streaming=True) as client:
        reader = Reader(client.send_message(request("stumble")))
        task = await reader.until(has_text)
        assert (state(task), answer(task)) == ("working", "Wrong ")
        (server.folder / f"{task.context_id}.open").touch()
        task = await reader.until()
        assert (state(task), answer(task)) == ("completed", "A poem")
        assert reader.notes == [{"type": "tool_call"}]
        assert answer(await client.get_task(types.GetTaskRequest(id=task.id))) == "A poem"


@on_asyncio
async def test_a_quick_turn_is_streamed_whole_even_where_protobuf_cannot_hold_it(server):
    async with connected(server.support, streaming=True) as client:
        for _ in range(2):
            reader = Reader(client.send_message(request("odd", message_id="odd")))
            assert state(await reader.until(lambda _: True)) == "submitted"
            assert (state(await reader.until()), answer(reader.task)) == ("completed", "Even")
            assert reader.notes == [str(10**400), "[" * 80 + "]" * 80, None]


@on_asyncio
async def test_a_subscriber_is_let_go_when_its_token_is_revoked(server):
    secret = token(server, "leaver", "member")
    async with connected(server.support, token=secret, streaming=True) as client:
        task = await Reader(client.send_message(request("refund"))).until()
        reader = Reader(client.subscribe(types.SubscribeToTaskRequest(id=task.id)))
        await reader.until(has_text)
        admin = {"Authorization": f"Bearer {ADMIN}"}
        server.http.post("/api/v1/revoke_token", json={"name": "leaver"}, headers=admin)
        await asyncio.sleep(1.1)
        server.api("decide", id=value(task.status.message.parts)["id"], approved=True)
        with pytest.raises(errors.InternalError, match="no longer valid"):
            await reader.until()
        assert answer(reader.task) == "20? "


@on_asyncio
async def test_a_task_is_cancelled_at_work_or_at_an_approval(server, binding):
    async with connected(server.support, binding, streaming=True) as client:
        reader = Reader(client.send_message(request("hang")))
        running = await reader.until(has_text)
        with pytest.raises(errors.UnsupportedOperationError, match="at work"):
            await send(client, "yes", task_id=running.id)
        asking = await Reader(client.send_message(request("refund"))).until()
        for task in (running, asking, asking):
            cancelled = await client.cancel_task(types.CancelTaskRequest(id=task.id))
            assert state(cancelled) == "canceled"
        assert (state(await reader.until()), answer(reader.task)) == ("canceled", "")
        assert server.api("list_approvals", agent=asking.context_id) == []
        done = await Reader(client.send_message(request("Hi"))).until()
        with pytest.raises(errors.TaskNotCancelableError):
            await client.cancel_task(types.CancelTaskRequest(id=done.id))


@on_asyncio
async def test_tasks_are_listed_newest_first_in_pages(server, binding):
    async with connected(server.support, binding) as client:

        async def listed(**filters):
            return await client.list_tasks(types.ListTasksRequest(context_id=binding, **filters))

        made = [await send(client, text, context_id=binding) for text in ("1", "refund", "3")]
        made.sort(key=lambda t: (t.status.timestamp.ToNanoseconds(), t.id), reverse=True)
        first = await listed(page_size=2)
        rest = await listed(page_token=first.next_page_token, include_artifacts=True)
        assert [task.id for task in (*first.tasks, *rest.tasks)] == [task.id for task in made]
        assert (first.total_size, rest.next_page_token, rest.tasks[0]) == (3, "", made[2])
        assert not first.tasks[0].artifacts
        [asking] = (await listed(status="TASK_STATE_INPUT_REQUIRED")).tasks
        assert value(asking.history[0].parts) == "refund"
        since = made[1].status.timestamp
        recent = [each for each in made if each.status.timestamp.ToDatetime() >= since.ToDatetime()]
        assert (await listed(status_timestamp_after=since)).total_size == len(recent)
        everywhere = await client.list_tasks(types.ListTasksRequest(page_size=100))
        assert {task.id for task in made} <= {task.id for task in everywhere.tasks}
        for wrong in ({"page_size": 0}, {"page_token": "x"}, {"history_length": -1}):
            with pytest.raises(errors.InvalidParamsError):
                await listed(**wrong)


@on_asyncio
async def test_no_other_kind_is_reached(server, binding):
    async with connected(server.url + "/a2a/back/office", binding) as office:
        theirs = await send(office, "Hi", context_id="ledger")
        assert answer(theirs) == "other"
    ref = server.api("get_task", task_id=theirs.id)["ref"]
    async with connected(server.url, binding) as client:
        for name in ("ledger", "shared"):
            with pytest.raises(errors.InvalidParamsError, match="not one of 'support'"):
                await send(client, "Hi", context_id=name)
        for task_id in (theirs.id, ref):
            for call in (
                client.get_task(types.GetTaskRequest(id=task_id)),
                client.cancel_task(types.CancelTaskRequest(id=task_id)),
                send(client, "yes", task_id=task_id),
            ):
                with pytest.raises(errors.TaskNotFoundError):
                    await call
        assert not (await client.list_tasks(types.ListTasksRequest(context_id="ledger"))).tasks


def test_tokens_and_limits_are_those_of_the_other_routes(server):
    message = {"message": {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Hi"}]}}
    reader, approver = (
        RPC | {"Authorization": f"Bearer {token(server, role, role)}"}
        for role in ("read-only", "approver")
    )
    for headers, to_read, to_write in (
        (RPC | {"X-Forwarded-For": "10.0.0.1"}, 401, 401),
        (approver, 403, 403),
        (reader, 200, 403),
    ):
        assert server.http.get(CARD, headers=headers).status_code == to_read
        assert rpc(server, "ListTasks", {}, headers).status_code == to_read
        for method in ("SendMessage", "SendStreamingMessage"):
            assert rpc(server, method, message, headers).status_code == to_write
        for path in ("message:send", "message:stream", "tasks/x:cancel"):
            sent = server.http.post(f"/a2a/support/{path}", json=message, headers=headers)
            assert sent.status_code == to_write
    assert server.http.post("/a2a/support", content="{}").status_code == 415
    assert server.http.post("/a2a/support", json=[0] * 2_000_000).status_code == 413
    message["message"]["parts"] = [{"text": "x" * 5_000_000}]
    assert "4 MiB" in rpc(server, "SendMessage", message).json()["error"]["message"]


def test_faulty_calls_get_the_protocols_errors(server):
    def code(method, **params):
        return rpc(server, method, params).json()["error"]["code"]

    def saying(*parts, **more):
        return {"messageId": "faulty", "role": "ROLE_USER", "parts": parts, **more}

    assert code("SendMessage", message=saying({"url": "file.png"})) == -32005
    for message in (saying(), saying({}), saying({"text": "Hi"}, contextId="x" * 5000)):
        assert code("SendMessage", message=message) == -32602
    assert code("CreateTaskPushNotificationConfig", taskId="t", url="u") == -32003
    assert code("GetExtendedAgentCard") == -32004
    assert code("SubscribeToTask", id="\0") == -32001
    cut = server.http.post(
        "/a2a/support", content="{", headers={"Content-Type": "application/json"}
    )
    assert cut.json()["error"]["code"] == -32700
    assert server.http.get("/a2a/support").status_code == 405


def test_a_client_of_version_0_3_is_answered(server):
    message = {"messageId": "old", "role": "user", "parts": [{"kind": "text", "text": "Hi"}]}
    task = rpc(server, "message/send", {"message": message}, {}).json()["result"]
    assert task["artifacts"][0]["parts"] == [{"kind": "text", "text": "Hi"}]
    assert server.http.get(CARD).json()["url"] == server.support


@on_asyncio
async def test_tasks_outlive_a_kill(serve):
    server = serve(*SHOP)
    async with connected(server.url, streaming=True) as client:
        asking = await Reader(client.send_message(request("refund"))).until()
        reader = Reader(client.send_message(first := request("hang", context_id="c1")))
        assert answer(await reader.until(has_text)) == f"Run of {server.process.pid} "
        server.kill()
        with pytest.raises(A2AClientError):
            await reader.until()
    server = serve(*SHOP)
    async with connected(server.url, streaming=True) as client:
        subscription = client.subscribe(types.SubscribeToTaskRequest(id=reader.task.id))
        readers = Reader(subscription), Reader(client.send_message(first))
        for each in readers:
            await each.until(lambda t: has_text(t) and answer(t) == f"Run of {server.process.pid} ")
        task = await Reader(client.send_message(request("yes", task_id=asking.id))).until()
        assert (state(task), answer(task)) == ("input_required", "20? 200? ")
        # A server that is told to stop lets its readers hear the open turns out.
        server.process.send_signal(signal.SIGTERM)
        while server.http.get("/ready").status_code == 200:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.6)
        waiting = Reader(client.subscribe(types.SubscribeToTaskRequest(id=asking.id)))
        await waiting.until(has_text)
        Path("c1.open").touch()
        for each in readers:
            task = await each.until()
            assert (state(task), answer(task)) == ("completed", f"Run of {server.process.pid} poem")
        with pytest.raises(errors.InternalError, match="stopping"):
            await waiting.until()
    assert server.process.wait(10) == 0


@on_asyncio
async def test_any_node_answers_for_a_durable_agents_task(serve, url):
    Path("pay.py").write_text(
        "from tests.runtime.adapters.durable.scripted import in_turn, pydantic_agent\n"
        "async def pay(amount: int) -> str: return f'paid {amount}'\n"
        "script = in_turn([('pay', {'amount': 5})])\n"
        "agent = pydantic_agent(script, [pay], ['pay'], description='Pays bills')\n"
    )
    Path("agent.toml").write_text("[agent]\nnode_lease = 2")
    one, two = (
        serve("--behavior", "pay.py", "--store", url, env={"PYTHONPATH": str(ROOT)}) for _ in "12"
    )
    assert two.http.get(CARD).json()["description"] == "Pays bills"
    async with connected(one.url) as first, connected(two.url, streaming=True) as second:
        tasks = [await send(first, "Pay") for _ in range(6)]
        assert (await second.list_tasks(types.ListTasksRequest())).total_size == 6
        one.kill()
        for task in tasks:
            task = await Reader(second.send_message(request("yes", task_id=task.id))).until()
            assert (state(task), answer(task)) == ("completed", "paid 5")
