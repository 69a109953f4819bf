import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, ApprovalRequired, CallDeferred, ModelRetry, RunContext, ToolReturn
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.usage import UsageLimits

import perdure
from perdure.adapters.pydantic_ai import durable
from tests.runtime.adapters.conftest import on_asyncio
from tests.runtime.adapters.durable import shop_server
from tests.runtime.adapters.durable.conftest import next_approval, opened
from tests.runtime.adapters.durable.scripted import in_turn, pydantic_agent, standing


class Quote(BaseModel):
    price: int
    until: date


@dataclass
class Parcel:
    label: bytes
    sizes: tuple[int, int]


async def confirm() -> str:
    return "confirmed"


async def approved(behavior, **decision):
    """The result of a run that is parked once, and so runs again from the top."""
    async with opened(behavior) as rt:
        sent = await rt.send("c1", "Go", kind="ai")
        await rt.decide((await next_approval(rt)).id, True, **decision)
        return await rt.result(sent, to="c1")


@on_asyncio
async def test_structured_output_comes_back_as_its_class():
    model = TestModel(custom_output_args={"price": 3, "until": "2030-01-02"})
    async with opened(durable(Agent(model, output_type=Quote))) as rt:
        for _ in range(2):
            quote = await rt.ask("c1", {"item": 7}, kind="ai", as_type=Quote)
            assert quote == Quote(price=3, until=date(2030, 1, 2))


@on_asyncio
async def test_a_model_that_cannot_stream_sees_what_its_tools_returned_in_later_runs_too():
    parcel, seen = Parcel(b"\xff", (1, 2)), []

    def reply(messages, info):
        parts = [part for message in messages for part in message.parts]
        seen[:] = [part for part in parts if part.part_kind == "tool-return"]
        calls = [ToolCallPart(name) for name in ("pack", "describe", "confirm")][len(seen) :]
        return ModelResponse(calls[:1] or [TextPart("All done")])

    agent = Agent(FunctionModel(reply))
    agent.tool_plain(name="pack")(lambda: parcel)
    agent.tool_plain(name="describe")(lambda: ToolReturn([1.5], metadata={"on": date(2030, 1, 2)}))
    agent.tool_plain(requires_approval=True)(confirm)
    async with opened(durable(agent)) as rt:
        sent = await rt.send("c1", "Go", kind="ai")
        await rt.decide((await next_approval(rt)).id, True)
        assert (await standing(rt, "c1", sent))[-1] == "All done"
        await rt.ask("c1", "Again")
    assert [part.content for part in seen] == [parcel, [1.5], "confirmed"]
    assert seen[1].metadata == {"on": date(2030, 1, 2)}


@on_asyncio
async def test_what_a_tool_raises_and_enqueues_is_saved_with_it():
    calls, prompts = [], []

    async def picky() -> str:
        calls.append("picky")
        raise ModelRetry("Try another")

    async def broken() -> str:
        calls.append("broken")
        raise OSError("down")

    async def chatty(ctx: RunContext) -> str:
        calls.append("chatty")
        ctx.enqueue("By the way")
        return "said"

    class Forgiving(AbstractCapability):
        async def on_tool_execute_error(self, ctx, *, error, **_):
            return f"forgave {error}"

    def script(asked):
        prompts[:] = asked.prompts
        names = ["picky", "broken", "chatty", "confirm"][len(asked.call_ids) :]
        if not names and calls[-1] != "failed":
            calls.append("failed")
            raise ConnectionError
        return [(names[0], {})] if names else "Done"

    tools = [picky, broken, chatty, confirm]
    agent = pydantic_agent(script, tools, ["confirm"], capabilities=[Forgiving()])
    assert await approved(durable(agent)) == "Done"
    assert calls == ["picky", "broken", "chatty", "failed"]
    assert "By the way" in prompts


@on_asyncio
async def test_a_tool_may_ask_for_approval_itself_or_leave_its_result_to_a_person():
    async def refund(ctx: RunContext, amount: int) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired({"why": "large"})
        return f"refunded {amount} for {ctx.deps}"

    async def phone() -> str:
        raise CallDeferred

    agent = pydantic_agent(in_turn([("refund", {"amount": 9})]), [refund])
    assert await approved(durable(agent, deps=lambda turn: turn.agent_name)) == "refunded 9 for c1"
    agent = pydantic_agent(in_turn([("phone", {})]), [phone])
    assert await approved(durable(agent), value="no answer") == "no answer"


@on_asyncio
async def test_a_fallback_is_not_asked_again_nor_the_model_that_failed():
    asked = []

    def down(messages, info):
        asked.append("down")
        raise ModelHTTPError(503, "down")

    def spare(messages, info):
        asked.append("spare")
        return ModelResponse([TextPart("Done") if messages[1:] else ToolCallPart("confirm")])

    agent = Agent(FallbackModel(FunctionModel(down), FunctionModel(spare)))
    agent.tool_plain(requires_approval=True)(confirm)
    assert await approved(durable(agent)) == "Done"
    assert asked == ["down", "spare"] * 2


@on_asyncio
async def test_an_agent_that_a_tool_runs_counts_towards_the_usage_and_listeners_still_hear():
    inner, heard = Agent(TestModel(custom_output_text="inner")), []

    async def delegate(ctx: RunContext) -> str:
        return (await inner.run("Help", usage=ctx.usage)).output + ctx.deps

    async def listen(ctx, events):
        heard.extend([event.event_kind async for event in events])

    agent = pydantic_agent(in_turn([("delegate", {})]), [delegate])
    async with opened(durable(agent, event_stream_handler=listen), deps="!") as rt:
        assert await rt.ask("c1", "Go", kind="ai") == "inner!"
        assert (await rt.agent("c1").spent())["requests"] == 3
    assert {"part_start", "function_tool_call", "final_result"} <= set(heard)


@on_asyncio
async def test_a_limit_of_the_run_makes_a_dead_letter_at_once():
    agent = pydantic_agent(lambda asked: [("confirm", {})], [confirm])
    async with opened(durable(agent, usage_limits=UsageLimits(request_limit=2))) as rt:
        with pytest.raises(perdure.TaskFailed, match="request_limit"):
            await rt.ask("c1", "Go", kind="ai")
        assert len(await rt.failures()) == 1


@on_asyncio
@pytest.mark.slow
async def test_the_tools_of_an_mcp_server_are_steps(tmp_path):
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset

    transport = StdioTransport(sys.executable, [shop_server.__file__, str(tmp_path / "calls")])
    shop = MCPToolset(transport).approval_required(lambda ctx, tool, args: tool.name == "order")
    script = in_turn([("stock", {"item": "hat"})], [("order", {"item": "hat"})])
    assert (
        await approved(durable(pydantic_agent(script, toolsets=[shop]))) == "3 of hat ordered hat"
    )
    assert Path("calls").read_text() == "stock hat\norder hat\n"


@on_asyncio
async def test_a_large_integer_is_not_rounded():
    async def double(n: int) -> int:
        return 2 * n

    script = in_turn([("double", {"n": 2**70})], [("pay", {"amount": 1})])

    async def pay(amount: int) -> str:
        return "paid"

    async with opened(durable(pydantic_agent(script, [double, pay], ["pay"]))) as rt:
        sent = await rt.send("c1", "Go", kind="ai")
        await rt.decide((await next_approval(rt)).id, True)
        assert await rt.result(sent, to="c1") == f"{2**71} paid"
