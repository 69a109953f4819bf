"""Which files `knowledge_base_load` takes, and what it makes of them."""

import json
import os
from pathlib import Path

import pytest

from perdure.compat.swipl import roots
from tests.runtime.compat.swipl.test_tools import Caller, connected, prolog_error, untimed


class Offering:
    def __init__(self, *uris):
        self.uris = uris

    async def roots(self):
        return [(uri, "offered") for uri in self.uris]


@pytest.fixture(autouse=True)
def no_configured_roots(monkeypatch):
    monkeypatch.delenv(roots.VARIABLE, raising=False)


def write(path, text="p(1)."):
    path = Path(path).expanduser().absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
async def swipl(tmp_path):
    async with connected(client=Offering((tmp_path / "my root").as_uri())) as caller:
        yield caller


async def load(swipl, text):
    write("my root/a.pl", text)
    return await swipl.run("knowledge_base_load", filename="my root/a.pl")


async def code_for(swipl, filename):
    reply = await swipl.run("knowledge_base_load", filename=str(filename))
    return reply.structured["error_code"] if reply.is_error else "ok"


async def listed(caller):
    found = json.loads((await caller.ok("roots_list")).texts[0])
    assert found["success"] and found["count"] == len(found["roots"])
    assert all(Path(root["path"]).as_uri() == root["uri"] for root in found["roots"])
    return [Path(root["path"]) for root in found["roots"]]


async def test_a_file_may_have_directives_and_grammar_rules(swipl):
    program = """
        :- module(birds, [reach/2]).
        :- use_module(library(lists)).
        :- op(700, xfx, joins).
        :- dynamic seen/1.
        :- discontiguous (joins)/2.
        :- table reach/2.
        a joins b.
        reach(X, Y) :- reach(X, Z), Z joins Y.
        reach(X, Y) :- X joins Y.
        b joins c.
        song --> [la], ([] ; song).
    """
    assert untimed(await load(swipl, program)) == (
        "Successfully consulted file: my root/a.pl\nResult: ok",
        {"file": "my root/a.pl", "result": "ok"},
    )
    assert sorted(await swipl.solutions("reach(a, X)")) == ["[X=b]", "[X=c]"]
    assert await swipl.solutions("phrase(song, [la, la])") == ["true"]


async def test_a_second_load_replaces_and_a_failed_one_changes_nothing(swipl):
    await load(swipl, "p(1). p(2).")
    await load(swipl, "p(2). p(3).")
    kind, message = prolog_error((await load(swipl, "p(4).\np(a b).")).structured)
    assert kind == "syntax_error" and "line 2" in message
    assert (await load(swipl, "p(7).\n:- shell('touch made').")).is_error
    assert await swipl.solutions("p(X)") == ["[X=2]", "[X=3]"]


async def test_dumps_load_again_quoted_or_not(swipl):
    assert not (await load(swipl, "'% No clauses in knowledge base'")).is_error
    quoted = r"'p(\'a b\').\np(''c\\\\d'').\nq(A):-p(A).'" + "\n"
    assert not (await load(swipl, quoted)).is_error
    expected = ["[X='a b']", r"[X='c\\d']"]
    assert await swipl.solutions("q(X)") == expected
    dump = (await swipl.ok("knowledge_base_dump")).structured["dump"]
    await swipl.ok("knowledge_base_clear")
    assert not (await load(swipl, dump)).is_error
    assert await swipl.solutions("q(X)") == expected
    await load(swipl, "'just a fact'.")
    assert await swipl.solutions("'just a fact'") == ["true"]


async def test_no_path_leads_out_of_a_root(swipl, tmp_path):
    inside, outside = write("my root/in.pl"), write("my root 2/out.pl")
    Path("my root/file.pl").symlink_to(outside)
    Path("my root/folder").symlink_to(outside.parent)
    for name in (outside, "my root/file.pl", "my root/folder/out.pl", "my root/../absent.pl"):
        fields = await swipl.refused("knowledge_base_load", filename=str(name))
        assert fields["error"].startswith("Security Error: ")
        assert (fields["error_code"], fields["blocked_path"]) == ("file_path_violation", str(name))
    Path("link.pl").symlink_to(inside)
    assert await code_for(swipl, "link.pl") == "ok"
    write("~/.swipl-mcp-server/b.pl")
    assert await code_for(swipl, "~/.swipl-mcp-server/b.pl") == "ok"


async def test_what_is_no_program_is_named(swipl):
    write("my root/binary.pl").write_bytes(b"\xff\xfe")
    os.mkfifo("my root/pipe.pl")
    Path("my root/loop.pl").symlink_to("loop.pl")
    assert await code_for(swipl, "my root/absent.pl") == "file_not_found"
    assert await code_for(swipl, "my root") == "is_directory"
    for name in ("binary.pl", "pipe.pl", "loop.pl", "x" * 500):
        assert await code_for(swipl, f"my root/{name}") == "file_error"


async def test_an_unreadable_file_is_named(swipl, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    file = write("my root/a.pl")
    # File modes would not stop the superuser.
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", refuse)
        assert await code_for(swipl, file) == "permission_denied"


async def test_whose_roots_count(tmp_path, monkeypatch):
    default = Path.home() / ".swipl-mcp-server"
    client = Offering(tmp_path.as_uri(), "https://example.org/x", "file://elsewhere/x")
    local, remote = Caller(client=client), Caller(client=client, local=False)
    assert await listed(local) == [tmp_path, default]
    assert await listed(remote) == await listed(Caller()) == [default]
    assert await code_for(remote, write("a.pl")) == "file_path_violation"

    Path("link").symlink_to("b")
    monkeypatch.setenv(roots.VARIABLE, f"{tmp_path}/a, relative,,{tmp_path}/link")
    assert await listed(local) == await listed(remote) == [tmp_path / "a", tmp_path / "b"]


async def test_a_system_directory_opens_only_to_a_root_inside_it(swipl, tmp_path, monkeypatch):
    monkeypatch.setattr(roots, "SYSTEM_FOLDERS", [str(tmp_path / "system")])
    file = write("system/app/a.pl")
    for root in (tmp_path, tmp_path / "system"):
        monkeypatch.setenv(roots.VARIABLE, str(root))
        assert await code_for(swipl, file) == "file_path_violation"
    monkeypatch.setenv(roots.VARIABLE, f"{tmp_path},{file.parent}")
    assert await code_for(swipl, file) == "ok"
