"""Writes the types of the blocking handles, whose members exist only at run time."""

import ast
import inspect
import re
import subprocess
import sys

from perdure.sync import handles
from perdure.sync.deriving import HANDLES
from tests.support import ROOT

STUB = ROOT / "runtime" / "sync" / "handles.pyi"
BLOCKING = {"AsyncIterator": "Iterator", "AbstractAsyncContextManager": "AbstractContextManager"}
HEAD = """# Written by `make surface`.
from collections.abc import Iterator
from contextlib import AbstractContextManager
"""


def classes_of(tree):
    return {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}


def imports_of(module, tree):
    """All that its annotations could name, but for the handles. ruff drops the rest."""
    hidden = {cls.__name__ for cls in HANDLES}
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            node.names = [n for n in node.names if (n.asname or n.name) not in hidden]
            yield from [ast.unparse(node)] * bool(node.names)
        elif isinstance(node, ast.Assign) and module is not handles:
            yield f"from {module.__name__} import {ast.unparse(node.targets[0])}"


def signature_of(method):
    returns = ast.unparse(method.returns)
    returns = re.sub(r"^Awaitable\[(.*)\]$", r"\1", returns)
    returns = re.sub(r"^\w+", lambda found: BLOCKING.get(found[0], found[0]), returns)
    decorator = "@property\n    " * any(ast.unparse(d) == "property" for d in method.decorator_list)
    return f"    {decorator}def {method.name}({ast.unparse(method.args)}) -> {returns}: ..."


def methods_of(cls):
    return {n.name: n for n in cls.body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)}


def stub():
    tree = ast.parse(inspect.getsource(handles))
    imports, classes = dict.fromkeys(imports_of(handles, tree)), []
    for original, blocking in HANDLES.items():
        methods = {}
        for base in reversed(original.__mro__[:-1]):
            source = ast.parse(inspect.getsource(module := inspect.getmodule(base)))
            imports |= dict.fromkeys(imports_of(module, source))
            methods |= methods_of(classes_of(source)[base.__name__])
        methods = {name: method for name, method in methods.items() if not name.startswith("_")}
        methods |= methods_of(classes_of(tree)[blocking.__name__])
        classes += [f"class {blocking.__name__}(Handle):", *map(signature_of, methods.values())]
    text = "\n".join([HEAD, *imports, *classes])
    for command in (["check", "--fix-only", "--unsafe-fixes", "--select", "F,I"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--quiet", "--stdin-filename", STUB, "-"]
        text = subprocess.check_output(ruff, input=text, text=True, cwd=ROOT)
    return text
