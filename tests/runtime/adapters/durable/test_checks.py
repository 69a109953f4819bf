"""A verdict on a tool's call stands when the run resumes, whatever has changed since."""

import agents
import pydantic_ai
import pytest
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import perdure
from perdure.adapters import openai_agents
from perdure.adapters.durable.run import Run
from perdure.adapters.pydantic_ai import durable
from tests.runtime.adapters.conftest import on_asyncio
from tests.runtime.adapters.durable.conftest import next_approval, opened
from tests.runtime.adapters.durable.scripted import in_turn, openai_agent, scripted

CALLS = ["refund", "look", "refund", "end"]


class Shop:
    """A refund is due only after a look, and only once. The run then waits, or fails once."""

    def __init__(self, waits):
        self.done, self.waits, self.failures = [], waits, [OSError("down")]

    def is_due(self):
        return self.done == ["look"]

    def tools(self):
        async def look() -> str:
            self.done.append("look")
            return "found"

        async def refund() -> str:
            self.done.append("refund")
            return "refunded"

        async def end() -> str:
            if self.waits:
                await perdure.current_turn().sleep(0.001)
            elif self.failures:
                raise self.failures.pop()
            return "over"

        return look, refund, end


def with_a_validator(shop):
    def validate(ctx):
        if not shop.is_due():
            raise pydantic_ai.ModelRetry("no")

    def answer(messages, info):
        told = [str(each.parts[0].content) for each in messages[2::2]]
        if len(told) == len(CALLS):
            return ModelResponse([TextPart(" ".join(told))])
        return ModelResponse([ToolCallPart(CALLS[len(told)], {}, "always the same id")])

    look, refund, end = shop.tools()
    tools = [look, pydantic_ai.Tool(refund, args_validator=validate), end]
    return durable(pydantic_ai.Agent(FunctionModel(answer), tools=tools))


def with_a_guardrail(shop):
    @agents.tool_input_guardrail
    def validate(data):
        verdict = agents.ToolGuardrailFunctionOutput
        return verdict.allow() if shop.is_due() else verdict.reject_content("no")

    async def is_unusual(*_):
        return "refund" in shop.done

    look, refund, end = shop.tools()
    tools = [
        look,
        agents.function_tool(refund, tool_input_guardrails=[validate], needs_approval=is_unusual),
        agents.function_tool(end, failure_error_function=None),
    ]
    agent = openai_agent(in_turn(*[[(name, {})] for name in CALLS]), tools)
    return openai_agents.durable(agent, run_config={"tracing_disabled": True})


@pytest.mark.parametrize("waits", [True, False])
@pytest.mark.parametrize("build", [with_a_validator, with_a_guardrail])
@on_asyncio
async def test_a_check_is_not_overturned_by_what_the_run_has_done_since(build, waits):
    shop = Shop(waits)
    async with opened(build(shop)) as rt:
        assert await rt.ask("c1", "Go", kind="ai", timeout=10) == "no found refunded over"
    assert shop.done == ["look", "refund"]


async def look(item: str) -> str:
    return "found"


async def pay(amount: int) -> str:
    return "paid"


OLD_LOOK, OLD_PAY = look, pay
SCRIPT = in_turn([("look", {"item": "hat"})], [("pay", {"amount": 2})])


@on_asyncio
async def test_a_parked_run_outlives_a_new_signature_of_a_tool_that_it_has_called(framework):
    old = scripted(framework, SCRIPT, [OLD_LOOK, pay], guarded=["pay"])
    async with opened(old, store="state.db") as rt:
        sent = await rt.send("c1", "Go", kind="ai")
        approval = await next_approval(rt)

    async def look(item: str, size: int) -> str:
        return "found again"

    new = scripted(framework, SCRIPT, [look, pay], guarded=["pay"])
    async with opened(new, store="state.db") as rt:
        await rt.decide(approval.id, True)
        assert await rt.result(sent, to="c1", timeout=10) == "found paid"


@on_asyncio
async def test_an_approved_call_that_no_longer_fits_its_tool_goes_back_to_the_model():
    old = scripted("pydantic_ai", SCRIPT, [look, OLD_PAY], guarded=["pay"])
    async with opened(old, store="state.db") as rt:
        sent = await rt.send("c1", "Go", kind="ai")
        approval = await next_approval(rt)

    async def pay(amount: int, currency: str) -> str:
        return "paid"

    new = scripted("pydantic_ai", lambda _: "Which currency?", [look, pay], guarded=["pay"])
    async with opened(new, store="state.db") as rt:
        await rt.decide(approval.id, True)
        assert await rt.result(sent, to="c1", timeout=10) == "Which currency?"
        assert "Field required" in str(await rt.agent("c1").log("conversation"))


@on_asyncio
async def test_a_run_that_was_parked_with_no_saved_verdict_goes_on(monkeypatch):
    behavior = scripted("pydantic_ai", SCRIPT, [look, pay], guarded=["pay"])
    async with opened(behavior) as rt:
        with monkeypatch.context() as patch:
            patch.setattr(Run, "check", lambda run, judge, *key: judge())
            sent = await rt.send("c1", "Go", kind="ai")
            approval = await next_approval(rt)
        await rt.decide(approval.id, True)
        assert await rt.result(sent, to="c1", timeout=10) == "found paid"
