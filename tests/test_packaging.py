"""The wheel and a git URL, installed away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests import support
from tests.support import ROOT

FOLDERS = {"runtime": "perdure", "actors": "perdure/actors", "persist": "perdure/persist"}


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_has_every_module_and_runs(tmp_path, origin, serve, monkeypatch):
    source, site, pip = tmp_path / "source", tmp_path / "site", [sys.executable, "-m", "pip"]
    for folder in FOLDERS:
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if origin == "wheel":
        run(*pip, "wheel", *offline, source)
        [package] = Path().glob("*.whl")
    else:
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "source"]):
            run(*git, *command)
        package = f"git+{source.as_uri()}"
    run(*pip, "install", *offline, "--target", site, package)

    modules = [
        f"{package}/{path.relative_to(ROOT / folder).with_suffix('')}".replace("/", ".")
        for folder, package in FOLDERS.items()
        for path in (ROOT / folder).rglob("*.py")
    ]
    # -S keeps the editable install out of reach, while its dependencies stay on the path.
    env = {"PYTHONPATH": f"{site}:{sysconfig.get_path('purelib')}"}
    code = f"import {', '.join(modules)}; print(perdure.__file__)"
    assert run(sys.executable, "-S", "-c", code, env=env).startswith(str(site))
    assert run(sys.executable, "-S", site / "bin" / "perdure", "token", "create", "t", env=env)
    assert (site / "perdure" / "py.typed").exists()
    assert (site / "perdure" / "sync" / "handles.pyi").exists()

    monkeypatch.setattr(support, "PERDURE", [sys.executable, "-S", site / "bin" / "perdure"])
    server = serve("--store", "served.json", env=env)
    assert server.api("spawn", agent="a")["name"] == "a"
    assert server.http.get(server.sign_in_link, follow_redirects=True).status_code == 200
