"""A LangGraph chat that remembers. Run it twice: python langgraph_chat.py "Hello" """

import asyncio
import sys

from langgraph.graph import START, MessagesState, StateGraph

import perdure
from perdure.adapters.langgraph import PerdureSaver


def reply(state: MessagesState) -> dict:
    """A model would be called here."""
    said = [message.content for message in state["messages"] if message.type == "human"]
    return {"messages": [("ai", f"So far you have said: {', '.join(said)}")]}


async def main(text: str) -> None:
    builder = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")
    async with perdure.open_runtime("chat.db") as rt:
        graph = builder.compile(checkpointer=PerdureSaver(rt, keep_last=100))
        config = {"configurable": {"thread_id": "ada"}}
        state = await graph.ainvoke({"messages": [("user", text)]}, config)
        print(state["messages"][-1].content)


asyncio.run(main(" ".join(sys.argv[1:]) or "Hello"))
