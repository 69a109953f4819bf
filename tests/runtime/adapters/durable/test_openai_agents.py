import asyncio
import sys
from pathlib import Path
from types import SimpleNamespace

import agents
import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    RunConfig,
    RunContextWrapper,
    function_tool,
    handoff,
    input_guardrail,
)
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel, assistant_message
from openai.types import responses
from pydantic import BaseModel

import perdure
from perdure.adapters.openai_agents import durable
from tests.runtime.adapters.conftest import on_asyncio
from tests.runtime.adapters.durable import shop_server
from tests.runtime.adapters.durable.conftest import next_approval, opened
from tests.runtime.adapters.durable.scripted import in_turn, openai_agent, openai_model, standing


class Quote(BaseModel):
    price: int


async def confirm() -> str:
    return "confirmed"


async def approved(behavior):
    """The result of a run that is parked once, and so runs again from the top."""
    async with opened(behavior) as rt:
        sent = await rt.send("c1", "Go", kind="ai")
        await rt.decide((await next_approval(rt)).id, True)
        return await rt.result(sent, to="c1"), (await rt.agent("c1").spent())["requests"]


@on_asyncio
async def test_structured_output_comes_back_as_its_class():
    model = ScriptedModel([[assistant_message('{"price": 3}')]])
    async with opened(durable(Agent("seller", model=model, output_type=Quote))) as rt:
        assert await rt.ask("c1", "How much?", kind="ai", as_type=Quote) == Quote(price=3)


@pytest.mark.parametrize("wrap", [lambda agent: agent, handoff], ids=["agent", "handoff"])
@on_asyncio
async def test_the_agent_that_is_handed_a_run_is_durable_too(wrap):
    calls = []

    async def look(ctx: RunContextWrapper) -> Quote:
        calls.append(ctx.context)
        return Quote(price=3)

    def bill(asked):
        calls.append("billing")
        names = ["look", "confirm"][len(asked.results) - 1 :]
        return [(names[0], {})] if names else " ".join(asked.results[1:])

    billing = openai_agent(bill, [look, confirm], ["confirm"], name="billing")
    triage = openai_agent(in_turn([("transfer_to_billing", {})]), handoffs=[wrap(billing)])
    billing.handoffs.append(triage)
    tools = [*billing.tools]
    assert await approved(durable(triage, deps="context")) == ("price=3 confirmed", 4)
    assert calls == ["billing", "context", "billing", "billing"]
    assert billing.tools == tools


@on_asyncio
async def test_a_model_that_is_named_or_cannot_stream_is_saved():
    asked = []
    model = openai_model(lambda a: asked.append(1) or in_turn([("confirm", {})])(a))

    class Provider:
        def get_model(self, name):
            return model

    def no_stream(*_, **more):
        raise NotImplementedError

    model.stream_response = no_stream
    agent = Agent("named", model="some-model", tools=[function_tool(confirm, needs_approval=True)])
    behavior = durable(agent, run_config=RunConfig(model_provider=Provider()))
    async with opened(behavior) as rt:
        sent = await rt.send("c1", "Go", kind="ai")
        await rt.decide((await next_approval(rt)).id, True)
        assert (await standing(rt, "c1", sent))[-1] == "confirmed"
    assert len(asked) == 2


@on_asyncio
async def test_an_agent_that_is_a_tool_has_its_approvals_and_its_usage():
    inner = openai_agent(in_turn([("confirm", {})]), [confirm], ["confirm"], name="inner")
    outer = openai_agent(in_turn([("inner", {"input": "Go"})]), [inner.as_tool("inner", "Helps")])
    assert await approved(durable(outer)) == ("confirmed", 4)


@on_asyncio
async def test_a_guardrail_and_a_timeout_are_saved():
    calls = []

    @input_guardrail
    def screen(context, agent, prompt):
        calls.append("screen")
        return GuardrailFunctionOutput(None, "Bad" in str(prompt))

    @function_tool(timeout=0.01)
    async def slow() -> str:
        calls.append("slow")
        await asyncio.sleep(60)

    script = in_turn([("slow", {})], [("confirm", {})])
    behavior = durable(
        openai_agent(script, [slow, confirm], ["confirm"], input_guardrails=[screen])
    )
    assert "timed out" in (await approved(behavior))[0]
    assert calls == ["screen", "slow"]
    async with opened(behavior) as rt:
        with pytest.raises(perdure.TaskFailed, match="Tripwire"):
            await rt.ask("c1", "Bad", kind="ai")
        assert len(await rt.failures()) == 1


@on_asyncio
async def test_an_error_that_a_tool_lets_out_keeps_its_class():
    @function_tool(failure_error_function=None)
    async def refuse() -> str:
        raise PermissionError("never")

    agent = openai_agent(in_turn([("refuse", {})]), [refuse])
    async with opened(durable(agent, retry=perdure.Retry(give_up_on=PermissionError))) as rt:
        with pytest.raises(perdure.TaskFailed, match="PermissionError: never"):
            await rt.ask("c1", "Go", kind="ai")
        assert len(await rt.failures()) == 1


@on_asyncio
async def test_an_approval_policy_is_not_passed_by_arguments_that_the_tool_would_convert():
    async def is_large(context, arguments, call_id):
        return arguments["amount"] == 5000

    @function_tool(needs_approval=is_large)
    async def pay(amount: int) -> str:
        return f"paid {amount}"

    script = in_turn([("pay", {"amount": 1})], [("pay", {"amount": "5000"})])
    assert await approved(durable(openai_agent(script, [pay]))) == ("paid 1 paid 5000", 3)


@on_asyncio
async def test_the_tools_of_an_mcp_server_are_steps(tmp_path):
    command = {"command": sys.executable, "args": [shop_server.__file__, str(tmp_path / "calls")]}
    async with MCPServerStdio(
        command, require_approval={"order": "always"}, client_session_timeout_seconds=60
    ) as shop:
        script = in_turn([("stock", {"item": "hat"})], [("order", {"item": "hat"})])
        answer, _ = await approved(durable(openai_agent(script, mcp_servers=[shop])))
    assert "3 of hat" in answer and "ordered hat" in answer
    assert Path("calls").read_text() == "stock hat\norder hat\n"


SHELL = {"commands": ["rm old"]}
PATCH = {"type": "update_file", "path": "old", "diff": "-a\n+b"}


def other_tool(sort, act):
    """A tool that is no function, and a model's call of it."""
    ids = {"id": "i", "call_id": "c", "status": "completed"}
    if sort == "shell":
        outcome = agents.ShellCallOutcome("exit", 0)
        tool = agents.ShellTool(
            executor=lambda _: agents.ShellResult([agents.ShellCommandOutput(act(), "", outcome)]),
            needs_approval=True,
        )
        return tool, responses.ResponseFunctionShellToolCall(type="shell_call", action=SHELL, **ids)
    if sort == "patch":
        editor = SimpleNamespace(update_file=lambda _: agents.ApplyPatchResult(output=act()))
        call = responses.ResponseApplyPatchToolCall(type="apply_patch_call", operation=PATCH, **ids)
        return agents.ApplyPatchTool(editor, needs_approval=True), call
    tool = agents.CustomTool("sql", "Runs SQL", lambda *_: act(), needs_approval=True)
    return tool, responses.ResponseCustomToolCall(
        type="custom_tool_call", name="sql", input="drop old", call_id="c"
    )


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("sort", ["shell", "patch", "custom"])
@on_asyncio
async def test_other_tools_show_what_is_approved_and_act_once(sort, fails):
    acts, heard = [], []

    def act():
        acts.append(1)
        if fails:
            raise OSError("half done")
        return "all done"

    tool, call = other_tool(sort, act)

    class Calling(agents.Model):
        stream_response = None

        async def get_response(self, system_instructions, input, *_, **more):
            if len(input) == 1:
                return agents.ModelResponse([call], agents.Usage(), None)
            heard.append(input[-1])
            if len(heard) == 1:
                raise ConnectionError("gone")
            return agents.ModelResponse([assistant_message("Over")], agents.Usage(), None)

    async with opened(durable(Agent("a", model=Calling(), tools=[tool]), stream=False)) as rt:
        sent = await rt.send("c1", "Go", kind="ai")
        approval = await next_approval(rt)
        shown = {"shell": {"action": SHELL}, "patch": {"operation": PATCH}, "custom": "drop old"}
        assert approval.request == {"tool": tool.name, "arguments": shown[sort]}
        await rt.decide(approval.id, True)
        assert await rt.result(sent, to="c1") == "Over"
        began, ended, _ = await standing(rt, "c1", sent)
    assert (acts, heard[0]) == ([1], heard[1])
    assert ("half done" if fails else "all done") in str(heard[1])
    assert "old" in str(began["arguments"])
    assert ended["type"] == ("tool_error" if fails else "tool_result")
