import tomllib
from pathlib import Path

import pytest

import perdure
from perdure.settings import Settings, load_settings
from tests.support import ROOT, cli, sample


def test_flags_beat_variables_which_beat_agent_toml_which_beats_dal_toml(monkeypatch):
    assert load_settings({}).location == ".dal/agent_runtime.json"
    Path("dal.toml").write_text('[agent]\nruntime_path = "dal.json"\nport = 1')
    assert load_settings({}).location == "dal.json"
    Path("agent.toml").write_text('[agent]\nruntime_path = "agent.json"')
    assert (load_settings({}).location, load_settings({}).port) == ("agent.json", 1)
    monkeypatch.setenv("DAL_AGENT_RUNTIME_PATH", "variable.json")
    assert load_settings({}).location == "variable.json"
    assert load_settings({"runtime_path": Path("flag.json")}).location == "flag.json"


@pytest.mark.parametrize(
    ("variables", "key", "given", "location"),
    [
        ({"PERSIST": "0"}, "", {}, "memory:"),
        ({"PERSIST": " False "}, "", {}, "memory:"),
        ({"PERSIST": ""}, 'runtime_persist = "false"', {}, "memory:"),
        ({"PERSIST": "1"}, "runtime_persist = false", {}, ".dal/agent_runtime.json"),
        ({"PATH": "x.json"}, "runtime_persist = false", {}, "memory:"),
        ({"PERSIST": "0"}, "", {"runtime_path": "x.json"}, "x.json"),
        ({"BACKEND": "off"}, "", {"runtime_path": "x.json"}, "x.json"),
        ({}, 'runtime_backend = "off"', {}, "memory:"),
        ({}, 'runtime_backend = "off"\nruntime_persist = true', {}, "memory:"),
        ({"PERSIST": "1"}, 'runtime_backend = "off"', {}, ".dal/agent_runtime.json"),
        ({}, 'runtime_backend = "off"', {"persist": True}, ".dal/agent_runtime.json"),
        ({"BACKEND": "sqlite"}, 'runtime_backend = "off"', {}, ".dal/agent_runtime.db"),
        ({"BACKEND": "off"}, "runtime_persist = true", {}, "memory:"),
        ({"BACKEND": "Disabled"}, "", {}, "memory:"),
        ({"BACKEND": "SQLite"}, "", {}, ".dal/agent_runtime.db"),
        ({}, 'runtime_backend = "sqlite"', {}, ".dal/agent_runtime.db"),
        ({}, "", {"persist": False, "runtime_path": "x.json"}, "memory:"),
    ],
)
def test_where_the_store_is(monkeypatch, variables, key, given, location):
    for name, value in variables.items():
        monkeypatch.setenv(f"DAL_AGENT_RUNTIME_{name}", value)
    Path("agent.toml").write_text(f"[agent]\n{key}")
    assert load_settings(given).location == location


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[agent]\nport = "4040"', "port in agent.toml must be a whole number"),
        ("[agent]\nqueue_cap = 0", "queue_cap in agent.toml must be a whole number above 0"),
        ("[agent]\nqueue_cap = true", "queue_cap in agent.toml"),
        (
            '[agent]\noverflow = "spill"',
            "overflow in agent.toml must be one of evict, reject, drop",
        ),
        (
            '[agent]\nruntime_persist = "maybe"',
            "runtime_persist in agent.toml must be true or false",
        ),
        ("[agent]\nruntime_path = 3", "runtime_path in agent.toml must be text"),
        ('[agent]\nruntime_pth = "x"', "did you mean runtime_path"),
        ('[agent]\nbackend = "sqlite"', "did you mean runtime_backend"),
        ('runtime_path = "x"', r"belongs directly under \[agent\]"),
        ('[agent.sh]\nruntime_path = "x"', r"belongs directly under \[agent\]"),
        ("[agent]\nport = ", "agent.toml cannot be read"),
    ],
)
def test_a_mistake_in_a_file_names_the_key_and_the_file(text, message):
    Path("agent.toml").write_text(text)
    with pytest.raises(perdure.Invalid, match=message):
        load_settings({})


def test_a_mistake_in_a_variable_flag_or_argument_names_it():
    failed = cli("agent", "serve", env={"DAL_AGENT_RUNTIME_BACKEND": "sqlit"}, code=1)
    assert (
        "DAL_AGENT_RUNTIME_BACKEND (runtime_backend) must be one of file, sqlite" in failed.stderr
    )
    assert "--port must be" in cli("agent", "serve", "--port", "70000", code=1).stderr
    with pytest.raises(perdure.Invalid, match="the argument overflw is not a setting"):
        load_settings({"overflw": "drop"})
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_dals_file_reads_the_same_however_it_was_saved(encoding, newline):
    path = sample("dal/agent.toml")
    path.write_text(path.read_text().replace("serve", "状態"), encoding, newline=newline)
    assert load_settings({}).location == "状態.json"


def test_a_file_that_is_not_utf_8_is_named():
    Path("agent.toml").write_text("[agent]", "utf-16")
    with pytest.raises(perdure.Invalid, match=r"agent\.toml is not UTF-8"):
        load_settings({})


def test_the_commented_example_gives_every_setting_with_its_default(monkeypatch):
    monkeypatch.delenv("PERDURE_RECALL_MODEL")
    text = (ROOT / "configs" / "agent.toml").read_text()
    Path("agent.toml").write_text(text)
    assert tomllib.loads(text)["agent"].keys() == vars(Settings()).keys() - {
        "behavior",
        "embed",
        "prolog_processes",
        "public_url",
        "recall_model",
        "rerank_model",
        "shutdown_grace",
    }
    loaded = load_settings({})
    assert loaded.location == Settings().location
    assert loaded == Settings(runtime_backend="file", runtime_path=loaded.location)


@pytest.mark.parametrize("example", sorted((ROOT / "configs").glob("*.toml")), ids=lambda p: p.name)
def test_each_example_loads(example):
    Path("agent.toml").write_text(example.read_text())
    assert load_settings({}) != Settings()
