"""Editors who put and purge pages until they are killed: python -m tests.chaos.editors STORE"""

import os
import random
import sys

import trio

import perdure


async def edit(store):
    async def editor(path):
        chance = random.Random(f"{path} {len(await wiki.history(path))}")
        while True:
            # There are few contents, so the pages share some.
            page = await wiki.put(path, str(chance.randrange(60)) * 500, actor="editor")
            os.write(1, f"put {path} {page.version}\n".encode())
            if chance.random() < 0.2:
                await wiki.purge(path)
                os.write(1, f"purge {path} -\n".encode())

    async with perdure.open_runtime(store) as rt, trio.open_nursery() as nursery:
        wiki = rt.pages("wiki")
        for n in range(8):
            nursery.start_soon(editor, f"d/{n}.md")


if __name__ == "__main__":
    trio.run(edit, sys.argv[1])
