"""The behaviors that the tests serve."""

import asyncio
import json
import os
from pathlib import Path

import perdure


async def support(turn):
    """Answers questions about orders."""
    body = turn.body
    turn.append("heard", body)
    if body == "fail":
        raise perdure.GiveUp("out of stock")
    if body == "refund":
        said = []
        for amount in (20, 200):
            turn.emit(f"{amount}? ")
            decision = await turn.approval({"refund": amount})
            said.append([decision.approved, decision.by, decision.note, decision.value])
        return said
    if body in ("stumble", "hang"):
        is_first = not Path(turn.id).exists()
        turn.emit(f"Run of {os.getpid()} " if body == "hang" else "Wrong " if is_first else "A ")
        Path(turn.id).touch()
        await gate(f"{turn.agent_name}.open")
        if body == "stumble" and is_first:
            raise OSError("down")
        turn.emit({"type": "tool_call"})
        turn.emit("poem")
        return None
    if body == "odd":
        for odd in (10**400, json.loads("[" * 80 + "]" * 80), None, "\ud800"):
            turn.emit(odd)
        return {"final_text": "Even", "steps_used": 0}
    turn.emit("Let me see. ")
    return body


async def gate(name):
    while not Path(name).exists():
        await asyncio.sleep(0.01)


async def other(turn):
    return "other"


async def setup(rt):
    await rt.spawn("ledger", kind="back/office")
    await rt.agent("ledger").join("shared")


behaviors = {"support": support, "back/office": other}
