"""The behaviors that the console's tests look at."""

import anyio

import perdure


async def support(turn):
    """Refunds an order, once a person approves."""
    order = await turn.ask(f"{turn.agent_name}/orders", turn.body["order"], kind="orders")
    turn.remember("status", "in review")
    decision = await turn.approval(
        {"refund": order["total"]}, timeout=turn.body.get("within", 3600)
    )
    turn.remember("status", "refunded" if decision.approved else "refused")
    if decision.approved:
        await turn.once("refund", pay, order["total"])
        turn.spend(usd=0.25)
        turn.remember("refunded", await turn.recall("refunded", 0) + order["total"])
        turn.append("refunds", order)
    return {"approved": decision.approved, "by": decision.by, "note": decision.note}


async def pay(total):
    return f"paid {total}"


async def orders(turn):
    turn.spend(tokens=120)
    return {"id": turn.body, "total": turn.body * 2}


async def planner(turn):
    """Fails on a body with no plan."""
    turn.remember("plan", turn.body["plan"])
    turn.append("plans", turn.body["plan"])
    turn.evolve({"latest": turn.body["plan"]})
    return f"planned {turn.body['plan']}"


async def listener(turn):
    return await turn.wait_for("paid", timeout=3600)


async def talker(turn):
    """Each attempt says some words, and then goes on once the agent `to` remembers the attempt."""

    async def told(key):
        while not await runtime.agent(turn.body["to"]).recall(key, False):
            await anyio.sleep(0.02)

    turn.emit({"type": "tool_call", "id": "1", "tool": "weather", "arguments": {"city": "Oslo"}})
    for word in ("It ", "is ", "<b>sunny</b>" if turn.attempt == 1 else "rain"):
        turn.emit(word)
    await told(f"attempt {turn.attempt}")
    if turn.attempt == 1:
        raise ConnectionError("the model went away")
    turn.emit("ing")
    return "It is raining"


async def replier(turn):
    turn.reply("One moment.")
    turn.reply(f"You said {turn.body}.")
    return 42


async def setup(opened):
    global runtime
    runtime = opened


async def worker(turn):
    return turn.body


TWICE = perdure.Retry(attempts=2, delay=0.01)
behaviors = {
    each.__name__: perdure.Behavior(each, retry=TWICE)
    for each in (worker, support, orders, planner, listener, talker, replier)
}
