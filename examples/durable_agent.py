"""An ordinary pydantic-ai agent that is killed in the middle of a tool, and still answers.

Run it twice. It needs no key, since its model is a script.
"""

import asyncio
import os
import signal

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import perdure
from perdure.adapters.pydantic_ai import durable

SCRIPT = [ToolCallPart("charge"), ToolCallPart("ship"), TextPart("Paid and shipped.")]
agent = Agent(FunctionModel(lambda messages, _: ModelResponse([SCRIPT[len(messages) // 2]])))


@agent.tool_plain
def charge() -> str:
    print("charging the card", flush=True)
    return "charged"


@agent.tool_plain
def ship() -> str:
    print("shipping", flush=True)
    if perdure.current_turn().attempt == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return "shipped"


async def main() -> None:
    async with perdure.open_runtime("shop.db", behaviors={"shop": durable(agent)}) as rt:
        print(await rt.ask("ada", "Buy the hat", kind="shop", idempotency_key="order-1"))


asyncio.run(main())
