"""What was paid for survives the death of the process."""

import subprocess
import sys
from pathlib import Path

import perdure
from perdure.llm import model_agent
from tests.runtime.llm.fake_provider import HANG, calls
from tests.support import bodies

# Dies between the last write to evolve.md and the commit, unless it is killed before that.
PROGRAM = """
import os, signal, trio, perdure
from perdure.llm import model_agent

answer = model_agent()

async def dies(turn):
    await answer(turn)
    os.kill(os.getpid(), signal.SIGKILL)

async def main():
    async with perdure.open_runtime("state.json", behaviors={"ai": dies}, retry_delay=0.01) as rt:
        await rt.spawn("ada")
        await rt.spawn("ledger", kind="inbox")
        await rt.send("ada", "I moved to Oslo", sender="ledger", idempotency_key="once")
        await trio.sleep(60)

trio.run(main)
"""


async def test_kills_between_steps_and_before_the_commit_repay_nothing(openai):
    remember = calls("remember", key="city", value="Oslo")
    openai.script(remember, calls("send", to="ledger", body="moved"), HANG, "Noted.")
    with subprocess.Popen([sys.executable, "-c", PROGRAM]) as first:
        reached_third_request = openai.hanging.wait(60)
        first.kill()
    assert reached_third_request
    with subprocess.Popen([sys.executable, "-c", PROGRAM]) as second:
        assert second.wait() == -9
    written = Path("evolve.md").read_text(encoding="utf-8")
    assert written.count("**Agent:** Noted.") == 1

    behaviors = {"ai": model_agent()}
    async with perdure.open_runtime("state.json", behaviors=behaviors, retry_delay=0.01) as rt:
        await rt.idle()
        assert await rt.agent("ada").memory() == {"city": "Oslo"}
        assert len(await rt.agent("ada").log("conversation")) == 1
        assert bodies(await rt.agent("ledger").messages()) == ["moved", "Noted."]
    assert Path("evolve.md").read_text(encoding="utf-8") == written
    # Only the request that was cut off is made twice.
    assert [len(request.texts) for request in openai.requests] == [2, 4, 6, 6]
    assert openai.requests[3].body == openai.requests[2].body
