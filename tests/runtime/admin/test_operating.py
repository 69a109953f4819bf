"""status, check, backup, restore and migrate, with and without a process that holds the store."""

import os
import stat
from pathlib import Path

import pytest
import trio

import perdure
from perdure.actors.scheduling import hints
from perdure.admin.restore import Restore
from perdure.persist.opening import open_backend
from perdure.server.control_socket import socket_path
from tests.persist.stores import wipe_page, write_store
from tests.support import SAMPLES, cli, cli_json, sample


async def remember(store, value):
    async with perdure.open_runtime(store) as rt:
        await (await rt.spawn("a")).remember("k", value)


async def recall(store):
    async with perdure.open_runtime(store) as rt:
        return await rt.agent("a").recall("k")


async def test_backup_and_restore_of_an_idle_store(store):
    await remember(store, "saved")
    assert cli_json("backup", "copy.bak", "--store", store)["rows"] == 2
    assert "exists" in cli("backup", "copy.bak", "--store", store, code=1).stderr
    cli("backup", "copy.bak", "--store", store, "--overwrite")
    await remember(store, "later")
    report = cli_json("restore", "copy.bak", "--store", store)
    assert (await recall(store), await recall(report["previous"])) == ("saved", "later")


def test_every_command_goes_through_a_running_server(serve, store):
    server = serve("a", "--store", store)
    server.api("remember", agent="a", key="k", value="saved")
    assert cli_json("status", "--store", store)["pid"] == server.process.pid
    assert "is sound" in cli("check", "--store", store).stdout
    cli("backup", "copy.bak", "--store", store)
    cli("migrate", store, "other.db")
    server.api("remember", agent="a", key="k", value="later")
    cli("restore", "copy.bak", "--store", store)
    assert server.api("recall", agent="a", key="k") == {"k": "saved"}
    server.api("remember", agent="a", key="new", value=1)
    server.kill()
    assert serve("--store", store).api("read_memory", agent="a") == {"k": "saved", "new": 1}
    assert trio.run(recall, "other.db") == "saved"


@pytest.mark.parametrize("folder", [".", "deep/" * 30])
async def test_an_embedded_runtime_answers_on_a_private_socket(folder):
    store = Path(folder, "state.json").absolute()
    async with perdure.open_runtime(store) as rt:
        await rt.spawn("a")
        status = await trio.to_thread.run_sync(cli_json, "status", "--store", store)
        assert stat.S_IMODE(socket_path(store).stat().st_mode) == 0o600
    assert (status["pid"], status["agents"]) == (os.getpid(), 1)
    assert not socket_path(store).exists()


async def test_migrate_goes_between_backends_and_from_dal_and_leaves_its_source():
    source = sample("dal/serve.json")
    cli("migrate", source, "one.db")
    cli("migrate", "one.db", "two.json")
    assert source.read_bytes() == (SAMPLES / "dal" / "serve.json").read_bytes()
    assert Path("one.db").read_bytes().startswith(b"SQLite")
    async with perdure.open_runtime("two.json") as rt:
        status = await rt.status()
    assert (status.backend, status.agents, status.tasks_waiting) == ("file", 3, 3)


async def test_check_finds_damage_and_restore_mends_it():
    await remember("state.json", "precious")
    cli("backup", "copy.json", "--store", "state.json")
    damaged = Path("state.json").read_text().replace("precious", "precioux")
    Path("state.json").write_text(damaged)
    assert cli_json("check", "--store", "state.json", code=1)["type"] == "StoreDamaged"

    Path("bad.json").write_text(damaged)
    assert "bad.json" in cli("restore", "bad.json", "--store", "state.json", code=1).stderr
    assert Path("state.json").read_text() == damaged
    cli("restore", "copy.json", "--store", "state.json")
    assert await recall("state.json") == "precious"


async def test_a_running_store_refuses_a_backup_that_check_rejects(store):
    await remember("backup.json", "saved")
    await write_store("backup.json", {"agents/a": b"7"})
    async with perdure.open_runtime(store) as rt:
        await (await rt.spawn("a")).remember("k", "present")
        with pytest.raises(perdure.StoreDamaged, match="'agents/a' is not what its owner expects"):
            await rt._link.call(Restore("backup.json"))
        assert await rt.agent("a").recall("k") == "present"


@pytest.mark.parametrize("command", [["status"], ["check"], ["backup", "x.json"], ["restore", "x"]])
def test_a_missing_store_is_named_and_not_created(command):
    assert "there is no store at" in cli(*command, code=1).stderr
    assert list(Path().iterdir()) == []


async def write_damaged_database(*, where):
    """Leaves state.db with pages that opening does not read wiped, and a sound copy.db."""
    async with perdure.open_runtime("state.db") as rt, trio.open_nursery() as nursery:

        async def fill(name):
            await (await rt.spawn(name)).remember("k", name * 50)
            await rt.send(name, "waiting")

        for name in ["a", *(f"agent-{number}" for number in range(200))]:
            nursery.start_soon(fill, name)
    async with perdure.open_runtime("state.db") as rt:
        await rt.backup("copy.db")
    wipe_page(Path("state.db"), where)
    return Path("state.db").read_bytes()


async def test_a_damaged_page_refuses_a_backup_and_gives_way_to_a_restore():
    damaged = await write_damaged_database(where=b"agent-77agent-77")
    good = Path("copy.db").read_bytes()
    for target in ("copy.db", "new.json"):
        refused = cli_json("backup", target, "--overwrite", "--store", "state.db", code=1)
        assert refused["type"] == "StoreDamaged"
    assert Path("copy.db").read_bytes() == good
    assert [*Path().glob("new.json*"), *Path().glob("*.draft")] == []

    cli("restore", "copy.db", "--store", "state.db")
    assert Path("state.db.damaged").read_bytes() == damaged
    async with perdure.open_runtime("state.db") as rt:
        assert await rt.agent("agent-77").recall("k") == "agent-77" * 50
        assert (await rt.status()).backend == "sqlite"


async def test_damage_that_only_the_boot_meets_is_raised_or_set_aside():
    damaged = await write_damaged_database(where=hints.AGENTS.encode() + b"agent-77")
    async with open_backend("state.db") as opened:
        assert opened.warnings == []
    with pytest.raises(perdure.StoreDamaged, match=r"state\.db"):
        await recall("state.db")
    assert Path("state.db").read_bytes() == damaged

    async with perdure.open_runtime("state.db", on_damage="set_aside") as rt:
        status = await rt.status()
    assert (status.backend, status.agents) == ("sqlite", 0)
    assert Path(status.set_aside[0]).read_bytes() == damaged


def test_strict_beats_on_damage():
    Path("agent.toml").write_text('[agent]\non_damage = "set_aside"')
    Path("state.json").write_text("{ damaged")
    failed = cli("agent", "serve", "--port", "0", "--strict", "--store", "state.json", code=1)
    assert "state.json is damaged" in failed.stderr
    assert Path("state.json").read_text() == "{ damaged"


async def test_a_degraded_server_refuses_to_restore_or_to_overwrite_a_backup(serve):
    await remember("copy.json", "saved")
    good = Path("copy.json").read_bytes()
    Path("state.json").write_text('{"version": 99}')
    serve("--store", "state.json")
    for command in (["restore", "copy.json"], ["backup", "copy.json", "--overwrite"]):
        assert "not in use" in cli(*command, "--store", "state.json", code=1).stderr
    assert Path("state.json").read_text() == '{"version": 99}'
    assert Path("copy.json").read_bytes() == good


async def test_a_tilde_is_the_home_folder():
    async with perdure.open_runtime("state.json") as rt:
        await (await rt.spawn("a")).remember("k", "saved")
        await rt.backup("~/library.json")
    cli("backup", "~/command.json", "--store", "state.json")
    cli("restore", "~/command.json", "--store", "other.json")
    assert await recall(Path.home() / "library.json") == await recall("other.json") == "saved"
    assert (Path.home() / "command.json").exists()
    assert not Path("~").exists()
