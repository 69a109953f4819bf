"""A store with some of everything, copied as a crash would leave it, and a use for all of it."""

import shutil
from pathlib import Path

import trio

import perdure
from perdure.actors.kb.snapshots import Dump
from perdure.actors.pages.surveys import ListProjects
from perdure.actors.queues.tasks import Assign
from perdure.actors.repair.reconcile import reconcile
from perdure.actors.structures.item_lists import PushItems, ReadItems
from perdure.persist.opening import read_backend
from perdure.persist.salvage.findings import Findings
from perdure.persist.values.codec import encode
from tests.support import running

AGENTS = ["ada", "bo", "c/*#é"]
SKIPPED = (".lock", ".sock", ".db-shm")


async def fill(rt, round, *, kb=False):
    for name in AGENTS:
        agent = await rt.spawn(name, kind="worker")
        await agent.subscribe("news")
        await agent.join("shared")
        for n in range(3):
            await agent.remember(f"k{round}{n}", (name, round, n), idempotency_key=f"{round}{n}")
            await agent.append("notes", [round, n])
            await rt.send(name, f"message {round}{n}")
            await rt._link.call(
                Assign(name, encode(f"task {round}{n}"), task_id=f"{name}{round}{n}")
            )
        await agent.remember(f"long{round}", f"{round} " * 3000)
        await agent.set_timer(f"t{round}", "ring", delay=1e6)
        async with agent.turn() as turn:
            turn.send("nobody", "lost")
    await rt.cancel(f"bo{round}1")
    await rt.assign("shared", "for anyone", priority="high")
    await rt.register_skill(perdure.Skill(name=f"skill{round}"))
    await rt._link.call(PushItems("ada", [encode(round), encode(round)]))
    pages = rt.pages("wiki")
    await pages.put("index.md", f"# Round {round}\n[a](dir/a{round}.md)", actor="ada")
    await pages.put(f"dir/a{round}.md", f"first {round}", actor="ada")
    await pages.put(f"dir/a{round}.md", f"second {round}", actor="ada")
    await pages.put("gone.md", f"soon gone {round}", actor="ada")
    await pages.delete("gone.md", actor="ada")
    if round == 1:
        await pages.purge("dir/a1.md")
    if kb:
        await rt.kb().add(f":- op(700, xfx, likes{round}).\nrule(X) :- X likes{round} b.")
        await rt.kb().save_snapshot(f"s{round}")
        await rt.kb().add(f"fact({round}).")


async def build(store, crashed, *, kb=False):
    """Leaves in the folder `crashed` a main file, and a log with turns that are under way."""
    async with perdure.open_runtime(store) as rt:
        await fill(rt, 0, kb=kb)
    async with perdure.open_runtime(store) as rt:
        for round in (1, 2):
            await fill(rt, round, kb=kb)
        lone = await rt.spawn("lone", kind="worker")
        await rt.assign("lone", "being worked on")
        async with rt.agent("ada").turn() as turn, lone.turn():
            await turn.once("answer", _answer)
            # In a process of its own, since closing a copy's source here would drop SQLite's locks.
            files = [f for f in store.parent.glob(store.name + "*") if f.suffix not in SKIPPED]
            crashed.mkdir()
            await trio.run_process([shutil.which("cp"), *files, crashed])
    return crashed / store.name


async def _answer():
    return 42


async def rows_of(store):
    async with read_backend(store) as opened:
        return dict(await opened.backend.scan(""))


async def needs_no_repair(rows):
    found = Findings(dict(rows))
    changed = {key: (dict(rows).get(key), found.rows.get(key)) for key in await reconcile(found, 0)}
    assert not (changed or found.lost), (changed, found.lost)


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).iterdir()}


async def put_to_work(backend):
    """Every part takes new writes on top of what it holds, and all waiting work gets done."""
    async with running(backend) as (rt, engine):
        await rt.spawn("ada")
        before = await rt.status()
        agents, messages = await rt.agents(), 0
        for agent in agents:
            messages += await _extend(rt, agent)
        assert before.messages_waiting == messages
        await _extend_pages(rt, engine)
        items = [*(await engine.call(ReadItems("ada"))).values()]
        await engine.call(PushItems("ada", [encode("new")]))
        assert [*(await engine.call(ReadItems("ada"))).values()] == [*items, encode("new")]
        await engine.call(Dump("default"))
        dead = await rt.dead_letters()
        assert len(dead) == before.dead_letters
        kinds = {(await agent.info()).kind for agent in agents}
        waiting = await rt.status()

    seen = []

    async def handle(turn):
        seen.append((turn.agent_name, turn.id))

    async with running(backend, dict.fromkeys(kinds, handle)) as (rt, engine):
        await rt.idle()
        after = await rt.status()
        assert after.messages_waiting == 0
        assert len(seen) == waiting.messages_waiting + waiting.tasks_waiting - after.tasks_waiting
        # Only a shared queue that has lost all its members keeps tasks.
        assert not any([await rt.agent(agent.name).tasks() for agent in agents])
        assert await rt.purge_dead_letters() == len(dead)
    await needs_no_repair(await backend.scan(""))


async def _extend(rt, agent):
    memory, notes = await agent.memory(), await agent.log("notes")
    messages, tasks, timers = await agent.messages(), await agent.tasks(), await agent.timers()
    await agent.remember("new", 1, idempotency_key="new")
    await agent.append("notes", "new")
    await agent.set_timer("new", "ring", delay=2e6)
    await rt.send(agent.name, "new")
    await rt.assign(agent.name, "new")
    assert await agent.memory() == memory | {"new": 1}
    assert await agent.log("notes") == [*notes, "new"]
    assert await agent.log("notes", last=2) == [*notes, "new"][-2:]
    assert (await agent.messages())[:-1] == messages
    assert (await agent.tasks())[:-1] == tasks
    assert len(await agent.timers()) == len(timers) + 1
    return len(messages)


async def _extend_pages(rt, engine):
    for project in await engine.call(ListProjects()):
        pages = rt.pages(project.name)
        for entry in await pages.list():
            history, page = await pages.history(entry.path), await pages.get(entry.path)
            await pages.backlinks(entry.path)
            await pages.put(entry.path, "new", if_version=page.version, actor="ada")
            assert [v.id for v in await pages.history(entry.path)][1:] == [v.id for v in history]
            assert (await pages.get(entry.path, version=page.version)).content == page.content
            await pages.delete(entry.path, actor="ada")
            await pages.purge(entry.path)
        assert await pages.list() == []
