"""Named memories: their mounts, their isolation, and what crosses between them."""

import os

from perdure.actors.kb.changes import Add
from tests.runtime.compat.zpm.support import Client, new_project, opened

DEFAULT = "default (scope=project, mode=rw, mounted=true)"


async def test_a_new_memory_is_mounted_for_every_client_and_isolated(zpm):
    assert await zpm("create_memory", name="work") == "Memory created: work"
    other = Client(zpm.link)
    assert await other("list_memories") == f"{DEFAULT}, work (scope=project, mode=rw, mounted=true)"
    await other.remember("task(report)", memory="work")
    await zpm("define_rule", head="todo(T)", body="work:task(T)")
    assert await zpm.values("task(T)") == await zpm.values("todo(T)") == []
    assert (
        await zpm.values("work:task(T)") == await zpm.values("task(T)", memory="work") == ["report"]
    )
    assert (await zpm.json("explain_why", fact="work:task(report)"))["proven"]
    assert await zpm.error("query_logic", goal="play:task(T)") == "Query execution failed"
    assert os.listdir() == []


async def test_mounting_has_zpms_texts(zpm):
    await zpm("create_memory", name="work")
    for tool, arguments, text in [
        ("create_memory", {"name": "../up"}, "Invalid memory name: ../up"),
        ("create_memory", {"name": "a", "scope": "team"}, "Invalid scope: team"),
        ("create_memory", {"name": "work"}, "Memory already exists: work"),
        ("create_memory", {"name": "work", "scope": "global"}, "Memory already exists: work"),
        ("create_memory", {"name": "default"}, "Memory already exists: default"),
        ("mount_memory", {"name": "play"}, "Memory directory not found: play"),
        ("mount_memory", {"name": "work", "mode": "readonly"}, "Failed to mount memory: work"),
        ("mount_memory", {"name": "work", "scope": "team"}, "Invalid scope: team"),
        ("unmount_memory", {"name": "play"}, "Memory not mounted: play"),
        ("unmount_memory", {"name": "default"}, "Cannot unmount the default memory"),
    ]:
        assert await zpm.error(tool, **arguments) == text
    assert await zpm("mount_memory", name="work", mode="ro") == "Memory mounted: work (rw)"
    assert await zpm("unmount_memory", name="work") == "Memory unmounted: work"
    assert await zpm("list_memories") == DEFAULT
    assert await zpm.error("remember_fact", fact="a", memory="work") == "Memory not mounted: work"


async def test_any_knowledge_base_of_the_store_can_be_mounted(zpm):
    await zpm.link.call(Add("policy", "may(ines)."))
    assert await zpm("mount_memory", name="policy") == "Memory mounted: policy (rw)"
    assert await zpm.values("policy:may(Who)") == ["ines"]


async def test_a_read_only_mount_survives_a_restart_and_refuses_every_write():
    async with opened(project := new_project()) as zpm:
        await zpm("create_memory", name="law")
        await zpm.remember("rule(1)", memory="law")
        await zpm("unmount_memory", name="law")
        assert await zpm("mount_memory", name="law", mode="ro") == "Memory mounted: law (ro)"
    assert (project.path / "kb/law/knowledge.pl").exists()
    texts = ("fact", "head", "body", "category", "old_fact", "new_fact", "assumption", "pattern")
    arguments = dict.fromkeys((*texts, "name", "old_functor", "new_functor"), "a")
    async with opened(project) as zpm:
        for tool in (
            *("remember_fact", "define_rule", "forget_fact", "clear_context", "update_fact"),
            *("upsert_fact", "assume_fact", "retract_assumption", "retract_assumptions"),
            *("save_snapshot", "restore_snapshot", "rename_predicate"),
        ):
            assert await zpm.error(tool, **arguments, memory="law") == "Memory is read-only"
        assert await zpm.values("law:rule(N)") == [1]


async def test_projects_share_a_global_memory(data_home):
    async with opened(new_project(folder="a")) as a, opened(new_project(folder="b")) as b:
        await a("create_memory", name="me", scope="global")
        await a.remember("likes(tea)", memory="me")
        assert (
            await b.error("create_memory", name="me", scope="global") == "Memory already exists: me"
        )
        await b("mount_memory", name="me", scope="global")
        assert "me (scope=global, mode=rw, mounted=true)" in await b("list_memories")
        assert await b.values("me:likes(X)") == ["tea"]
        await b("save_snapshot", name="now", memory="me")
    assert "likes(tea)." in (data_home / "zpm/kb/me/now.pl").read_text()


async def with_callers(zpm):
    await zpm.remember("f(1)", "g(X, _) :- \\+ f(X)")
    await zpm("assume_fact", fact="f(2)", assumption="guess")
    for name in ("open", "shut"):
        await zpm("create_memory", name=name)
        await zpm.remember("h(X) :- default:f(X)", memory=name)
    await zpm("unmount_memory", name="shut")
    await zpm("mount_memory", name="shut", mode="ro")


async def test_references_are_found_in_every_memory(zpm):
    await with_callers(zpm)
    found = await zpm.json("find_predicate_references", functor="f", arity=1)
    assert (found["target"], found["memory"], found["direct_facts_count"]) == ("f/1", "default", 2)
    assert [(rule["head"], rule["memory"]) for rule in found["rules"]] == [("g(_,_)", "default")]
    assumed = {"assumption": "guess", "fact": "f(2)", "memory": "default"}
    assert found["facts_referenced_in_assumptions"] == [assumed]
    crossing = [(rule["memory"], rule["qualifier"]) for rule in found["cross_memory_refs"]]
    assert crossing == [("open", "default"), ("shut", "default")]
    arguments = {"functor": "f", "memory": "__all__", "include_cross_memory_refs": "false"}
    everywhere = await zpm.json("find_predicate_references", **arguments)
    assert everywhere == found | {"target": "f", "memory": "__all__", "cross_memory_refs": []}
    refused = await zpm.error("find_predicate_references", functor="f", memory="gone")
    assert refused == "Memory not mounted: gone"


async def test_a_rename_rewrites_callers_and_spares_read_only_memories(zpm):
    await with_callers(zpm)
    names = {"old_functor": "f", "new_functor": "e"}
    planned = await zpm.json("rename_predicate", **names, dry_run="true")
    assert [(w["memory"], w["refs"]) for w in planned["warnings"]] == [("open", 1), ("shut", 1)]
    assert await zpm.values("f(N)") == [1, 2]

    done = await zpm.json("rename_predicate", **names, propagate_cross_memory_refs=True)
    impact = {"cross_memory_impact": {"rewritten": ["open"]}, "skipped_readonly": ["shut"]}
    assert done == planned | impact | {"dry_run": False, "warnings": []}
    assert (done["arity"], done["renamed_facts"], done["preserved_assumptions"]) == (1, 2, 1)
    assert done["affected_rule_ids"] == ["g(_,_)"]
    assert await zpm.values("e(N)") == [1, 2]
    assert await zpm("query_logic", goal="g(1, x)") == "[]"
    assert await zpm("get_justification", assumption="guess") == '["e(2)"]'
    for functor, memory in [("e", "open"), ("f", "shut")]:
        found = await zpm.json("find_predicate_references", functor=functor)
        assert [rule["memory"] for rule in found["cross_memory_refs"]] == [memory]


async def test_a_rename_is_refused_with_zpms_texts(zpm):
    await zpm.remember("f(1)", "g(1)", "two(1)", "two(1, 2)")
    for old, new, text in [
        ("f", "f", "old_functor and new_functor are identical: self-rename is a no-op"),
        ("two", "h", "old_functor exists with multiple arities; specify arity explicitly"),
        (
            "f",
            "g",
            "new_functor already has clauses in target memory: rename would cause collision",
        ),
        ("is", "h", "old_functor is an ISO standard operator and cannot be renamed"),
        (
            "f",
            "is",
            "new_functor is an ISO standard operator and cannot be used as a rename target",
        ),
    ]:
        assert await zpm.error("rename_predicate", old_functor=old, new_functor=new) == text
    assert "arity" not in await zpm.json("rename_predicate", old_functor="none", new_functor="h")
