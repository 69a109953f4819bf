"""A worker in a process of its own. Start as many as you like, and kill them or the server.

    perdure agent serve
    python examples/remote_worker.py http://127.0.0.1:4040

It takes the turns of every agent of kind `shouter`, until Ctrl-C.
"""

import asyncio
import os
import sys
from contextlib import suppress

import perdure


async def shout(turn: perdure.Turn) -> str:
    turn.append("heard", turn.body)
    return str(turn.body).upper()


async def main(url: str) -> None:
    token = os.environ.get("PERDURE_TOKEN")
    async with perdure.connect(url, token=token, behaviors={"shouter": shout}):
        print("working for", url, flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(main(sys.argv[1]))
