"""A hosted chat agent: the model answers, except for one command that plain code handles.

    export OPENAI_API_KEY=...    # or any provider in docs/guides/model.md
    perdure agent serve --behavior examples/chat.py
    curl localhost:4040/message --json '{"sender_id": "me", "content": "I am Ada", "wait": true}'

Kill the server and start it again. The agent still has the conversation, and the message
"/memory" lists what it chose to remember.
"""

from typing import Any

import perdure
from perdure.llm import model_agent

ask_model = model_agent()


async def chat(turn: perdure.Turn) -> dict[str, Any]:
    if turn.body != "/memory":
        return await ask_model(turn)
    memory = await turn.memory()
    text = "\n".join(f"{key}: {value}" for key, value in memory.items()) or "Nothing yet."
    if turn.sender is not None:
        turn.reply(text, type="assistant")
    return {"final_text": text, "steps_used": 0, "max_steps_reached": False, "is_ask_user": False}


behaviors = {"ai": chat}
