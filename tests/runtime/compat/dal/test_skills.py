"""Skill files, and which skill wins."""

from pathlib import Path

import pytest

import perdure
from perdure import Skill
from perdure.actors.registry.skills import BUILT_IN, skills_of
from perdure.compat.dal import skill_files
from tests.support import ROOT, SAMPLES, cli, sample

EDGE_CASES = SAMPLES / "dal" / "edge-cases.skill.dal"


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def define(path, **descriptions):
    write(path, "".join(f'skill "{k}" {{ description "{v}" }}\n' for k, v in descriptions.items()))


async def described(rt):
    return {skill.name: skill.description for skill in await rt.skills() if skill not in BUILT_IN}


def test_dals_samples_read_as_its_grammar_says():
    skills, warnings = skill_files.load(SAMPLES / "dal")
    assert warnings == []
    assert [(skill.name, skill.category, skill.tools) for skill in skills] == [
        ("bank_matching", "office", ("read_file", "search")),
        ("reminder_letters", "creative", ()),
        ("one_line", "development", ("run",)),
        ("météo", None, ("fetch_url", "barometer", "search")),
        ("bare", None, ()),
        ("office", None, ()),
    ]
    assert [skill.description for skill in skills[2:5]] == [
        'Says "hi",\n\tthen C:\\tmp and \\d+.',
        "Prévisions locales # not a comment",
        "",
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, newline):
    path = Path("x.skill.dal")
    text = 'skill "天気" {\n description "پیش\u200cبینی\nπρόγνωση 🌦"\n}\n' + EDGE_CASES.read_text()
    path.write_text(text, encoding, newline=newline)
    first = Skill(name="天気", description="پیش\u200cبینی\nπρόγνωση 🌦")
    assert skill_files.load(path) == ([first, *skill_files.load(EDGE_CASES)[0]], [])


def test_joined_files_with_byte_order_marks_lose_no_skill():
    assert [s.name for s in skill_files.parse('skill "a" {}\n\ufeffskill "b" {}')] == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (b"skill {}", "line 2: expected the skill's name"),
        (b'skill "x"\n\ncategory', "line 4: expected {"),
        (b'skill "x" {\n', "line 3: expected a field of 'x', or }, and found the end"),
        (b'skill "x" {\r\n tools "a", "b"\r\n}', "line 3: expected a field of 'x', or }"),
        (b'skill "x" {\n description = "a"\n}', "line 3: expected the description"),
        ('skill "x" {\n description “a”\n}'.encode(), "in straight double quotes"),
        (b'skill "x" {\n description "a\n}', "line 3: the description has no closing quote"),
        (b'skill "x" {\n description "a\n}\nskill "y" {\n}', "line 3: the description has no"),
        (b'\nskill "caf\xe9" {}', "line 3: not UTF-8"),
        (b'\nskill "\0" {}', "line 3: not UTF-8"),
        (b'skill "%b" {}' % (b"x" * 2000), "line 2: name is 2,000 characters long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named_with_its_line_and_the_others_load(text, problem):
    define("a.skill.dal", a="")
    Path("b.skill.dal").write_bytes(b'skill "before the mistake" {}\n' + text)
    define("c.skill.dal", c="")
    skills, [warning] = skill_files.load(Path())
    assert [skill.name for skill in skills] == ["a", "c"]
    assert "b.skill.dal" in warning
    assert problem in warning


def test_only_skill_files_directly_in_the_folder_load():
    others = ["a.dal", "a.skill.dal.bak", "a.skill.modal", "._a.skill.dal", "deep/a.skill.dal"]
    for name in ["b.skill.v2.dal", "a.skill.dal", *others]:
        define(name, **{name: ""})
    skills, warnings = skill_files.load(Path())
    assert ([skill.name for skill in skills], warnings) == (["a.skill.dal", "b.skill.v2.dal"], [])


async def test_built_in_beats_registered_which_beats_a_later_file_and_then_an_earlier(store):
    define(".dal/1.skill.dal", a="earlier", b="earlier", c="earlier", office="earlier")
    define(".dal/2.skill.dal", b="later", c="later")
    async with perdure.open_runtime(store) as rt:
        await rt.register_skill(Skill(name="c", description="registered"))
        with pytest.raises(perdure.Conflict, match="built-in"):
            await rt.register_skill(Skill(name="office"))
        assert await described(rt) == {"a": "earlier", "b": "later", "c": "registered"}
        assert set(BUILT_IN) <= set(await rt.skills())
    async with perdure.open_runtime(store, skills_path=".dal/2.skill.dal") as rt:
        assert await described(rt) == {"b": "later", "c": "registered"}


async def test_registering_again_replaces_a_skill_for_good(store):
    sample("dal/serve.json", store)
    for description in ("second", "third"):
        skill = Skill(name="invoice_triage", description=description, tools=["search"])
        async with perdure.open_runtime(store) as rt:
            await rt.register_skill(skill)
        async with perdure.open_runtime(store) as rt:
            assert [each for each in await rt.skills() if each.name == skill.name] == [skill]


async def test_a_missing_path_falls_through_and_the_status_has_the_warnings(monkeypatch):
    monkeypatch.setenv("DAL_SKILLS_PATH", "nowhere")
    define(".dal/a.skill.dal", a="usual")
    write(".dal/b.skill.dal", "skill")
    async with perdure.open_runtime("memory:") as rt:
        assert await described(rt) == {"a": "usual"}
        missing, broken = (await rt.status()).warnings
    assert "nowhere" in missing
    assert "b.skill.dal" in broken


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ([], ["project_init", "development", "creative", "office", "home"]),
        (["home", "unknown", "home"], ["project_init", "home"]),
        (["home", "project_init"], ["home", "project_init"]),
    ],
)
def test_the_skills_of_an_agent(names, expected):
    assert [skill.name for skill in skills_of(names, list(BUILT_IN))] == expected


def test_the_command_lists_the_example_and_reports_a_broken_file_with_no_store():
    write(".dal/support.skill.dal", (ROOT / "configs" / "support.skill.dal").read_text())
    write(".dal/broken.skill.dal", "\nskill oops")
    sample("dal/edge-cases.skill.dal", ".dal")
    done = cli(
        "agent", "skills", env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    )
    assert {"triage", "replies", "home", "météo"} <= set(done.stdout.split())
    assert "broken.skill.dal are not loaded: line 2" in done.stderr
    assert list(Path(".dal").glob("agent_runtime*")) == []
