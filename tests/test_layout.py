"""What import-linter does not check of the tree."""

import ast
import graphlib
import subprocess
import sys

import pytest

from tests.support import ROOT

FOLDERS = {"runtime": "perdure", "actors": "perdure.actors", "persist": "perdure.persist"}
MODULES = {
    ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts]).removesuffix(
        ".__init__"
    ): path
    for folder, package in FOLDERS.items()
    for path in (ROOT / folder).rglob("*.py")
}


def imported(node):
    """At run time, inside functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            name = f"{node.module}.{alias.name}"
            yield name if name in MODULES else node.module
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported(child)


def test_no_module_is_in_an_import_cycle():
    graph = {name: {*imported(ast.parse(path.read_text()))} for name, path in MODULES.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= MODULES.keys()


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_top_folder_has_few_loose_files(folder):
    assert len([*(ROOT / folder).glob("*.py")]) <= 15


def test_each_folder_says_what_it_may_import():
    for folder in {path.parent for path in MODULES.values()}:
        said = ast.get_docstring(ast.parse((folder / "__init__.py").read_text()))
        assert "import" in said.lower(), folder


@pytest.mark.parametrize(
    ("code", "unloaded"),
    [
        ("import perdure", "trio cattrs"),
        ("import perdure.cli.zpm.tools", "starlette perdure.actors.catalog perdure.api.runtime"),
        ("from perdure import open_runtime", "starlette pydantic psycopg httpx2 janus_swi"),
    ],
)
def test_a_program_loads_only_what_it_needs(code, unloaded):
    shown = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    )
    assert not {*shown.decode().split()} & {*unloaded.split()}


def test_a_letter_and_a_former_name_are_found_before_their_modules_are_loaded():
    code = (
        "import pickle; from perdure.actors.core.operation import LETTERS\n"
        "print(LETTERS['copy'].__name__, pickle.loads(b'cperdure.actors.records\\nMessage\\n.'))"
    )
    shown = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert shown == "Copy <class 'perdure.Message'>\n"


def test_loading_the_public_names_keeps_one_that_a_program_has_replaced():
    code = "import perdure; perdure.connect = 'mine'; perdure.Turn; print(perdure.connect)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "mine\n"
