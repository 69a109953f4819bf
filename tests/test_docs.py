"""The tutorial does what it shows, and the docs point at what exists."""

import os
import re
import select
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
DONE = "the command has ended"

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@contextmanager
def open_shell():
    """In a process group of its own, so that no job of its outlives the test."""
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONUNBUFFERED": "1",
        "no_proxy": "*",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(["bash"], env=env, start_new_session=True, **pipes) as shell:
        try:
            yield shell
        finally:
            os.killpg(shell.pid, signal.SIGKILL)


def next_line(shell):
    assert select.select([shell.stdout], [], [], 60)[0], "nothing more was printed"
    line = shell.stdout.readline()
    assert line, "the shell has ended"
    return line.decode().removesuffix("\n")


def check_command(shell, command, shown):
    shell.stdin.write(f"{command}\n".encode())
    if command.endswith("&"):
        printed = [next_line(shell) for _ in shown]
    else:
        shell.stdin.write(f"echo $? {DONE}\n".encode())
        printed = []
        while not (line := next_line(shell)).endswith(DONE):
            printed.append(line)
        status = 128 + signal.SIGKILL if command.startswith("kill -9") else 0
        assert line == f"{status} {DONE}", (command, printed)
    pattern = ".*".join(map(re.escape, "\n".join(shown).split("…")))
    assert re.fullmatch(pattern, "\n".join(printed)), (command, printed)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_the_tutorial_prints_what_it_shows():
    page = (DOCS / "tutorial.md").read_text(encoding="utf-8").replace("4040", str(free_port()))
    kills = 0
    with open_shell() as shell:
        for language, text in BLOCK.findall(page):
            if language == "python":
                Path(re.match(r"# (\w+\.py)\n", text)[1]).write_text(text, encoding="utf-8")
            elif language == "console":
                for step in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.M)[1:]:
                    command, *shown = step.splitlines()
                    check_command(shell, command, shown)
                    kills += command.startswith("kill -9")
    assert kills


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if not re.match(r"\w+:", link):
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@every_page
def test_every_relative_link_resolves(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), target


def test_the_index_links_every_page():
    index = DOCS / "README.md"
    linked = {target for target, _ in links(index)}
    assert {page.resolve() for page in DOCS.rglob("*.md") if page != index} <= linked


@every_page
def test_every_source_path_exists(page):
    paths = re.findall(r"`((?:runtime|actors|persist|tests|examples|\.ci)/[\w./-]*)`", prose(page))
    assert [path for path in paths if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("folder", ["runtime", "actors", "persist"])
def test_the_architecture_lists_what_a_top_folder_holds(folder):
    table = prose(DOCS / "architecture.md").partition(f"### {folder}/\n")[2].partition("\n#")[0]
    layers = " ".join(re.findall(r"^\| (`.*?) \|", table, re.M))
    modules = {path.name for path in (ROOT / folder).glob("[!_]*.py")}
    packages = {f"{path.parent.name}/" for path in (ROOT / folder).glob("*/__init__.py")}
    assert set(re.findall(r"`(.*?)`", layers)) == modules | packages
