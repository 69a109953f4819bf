"""A chat on the OpenAI Agents SDK that remembers earlier runs. It needs no API key.

pip install '.[openai-agents]'
python examples/openai_agents_chat.py "I am Ada"
python examples/openai_agents_chat.py "Who am I?"
"""

import asyncio
import sys

from agents import Agent, RunConfig, Runner
from agents.testing import ScriptedModel, assistant_message

import perdure
from perdure.adapters.openai_agents import PerdureSession


async def main(prompt: str) -> None:
    # Leave the model out to use OpenAI's.
    agent = Agent(name="assistant", model=ScriptedModel([[assistant_message("Noted.")]]))
    async with perdure.open_runtime("chat.db") as rt:
        session = PerdureSession(rt, "ada")
        result = await Runner.run(
            agent, prompt, session=session, run_config=RunConfig(tracing_disabled=True)
        )
        said = [item["content"] for item in await session.get_items() if item.get("role") == "user"]
        print(f"{result.final_output} So far you said: {said}")


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:]) or "Hello"))
