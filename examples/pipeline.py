"""Three agents count the words of twenty documents. Kill this at any moment and run it again.

    python examples/pipeline.py

It goes on where it stopped, and every document is counted once. Delete pipeline.json to start over.
"""

import trio

import perdure

DOCUMENTS = 20


async def fetch(turn: perdure.Turn) -> None:
    async def download() -> str:
        await trio.sleep(0.1)
        return "word " * turn.body

    # Slow or paid work goes in `once`, so a turn that runs again does not repeat it.
    turn.send("counter", {"document": turn.body, "text": await turn.once("download", download)})


async def count(turn: perdure.Turn) -> None:
    turn.send(
        "reporter", {"document": turn.body["document"], "words": len(turn.body["text"].split())}
    )


async def report(turn: perdure.Turn) -> None:
    turn.remember("words", await turn.recall("words", 0) + turn.body["words"])
    turn.append("documents", turn.body["document"])
    print("counted document", turn.body["document"], flush=True)


async def main() -> None:
    behaviors = {"fetcher": fetch, "counter": count, "reporter": report}
    async with perdure.open_runtime("pipeline.json", behaviors=behaviors) as rt:
        for kind in behaviors:
            await rt.spawn(kind, kind=kind)
        for number in range(1, DOCUMENTS + 1):
            # With the key, a second run assigns only what the first did not.
            await rt.assign("fetcher", number, idempotency_key=f"document-{number}")
        await rt.idle()
        reporter = rt.agent("reporter")
        documents, words = await reporter.log("documents"), await reporter.recall("words")
        print(f"{len(documents)} documents, {words} words")


if __name__ == "__main__":
    trio.run(main)
