"""A chat on pydantic-ai that remembers earlier runs. It needs no API key.

pip install '.[pydantic-ai]'
python examples/pydantic_ai_chat.py "I am Ada"
python examples/pydantic_ai_chat.py "Who am I?"
"""

import asyncio
import sys

from pydantic_ai import Agent
from pydantic_ai.conversation import Conversation
from pydantic_ai.models.test import TestModel

import perdure
from perdure.adapters.pydantic_ai import PerdureConversationStore

# Name a model, as in Agent("openai:gpt-5"), to use a real one.
agent = Agent(TestModel(custom_output_text="Noted."))


async def main(prompt: str) -> None:
    async with perdure.open_runtime("chat.db") as rt:
        store = PerdureConversationStore(rt)
        conversation = await store.load("ada") or Conversation(conversation_id="ada")
        result = await agent.run(prompt, conversation=conversation)
        await store.save(result)
        said = [m.parts[-1].content for m in result.all_messages() if m.kind == "request"]
        print(f"{result.output} So far you said: {said}")


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:]) or "Hello"))
