"""What words find, with nothing more installed."""

import dataclasses
import datetime as dt

import pytest

import perdure
from perdure.actors.search import scoring
from perdure.actors.search.texts import snippet_of
from tests.actors.search.support import places


@pytest.fixture
async def agent():
    async with perdure.open_runtime("memory:") as rt:
        yield await rt.spawn("ada")


@dataclasses.dataclass
class Pet:
    species: str
    born: dt.date


async def test_a_match_is_a_key_or_an_entry_with_its_value(agent):
    await agent.remember("hobby", {"what": ["firing kilns"], "since": (2019, b"x")})
    await agent.append("chat", "hello")
    await agent.append("chat", "The kiln is hot")
    found = await agent.search("kiln")
    assert {(m.key, m.log, m.index, str(m.value)) for m in found} == {
        ("hobby", None, None, "{'what': ['firing kilns'], 'since': (2019, b'x')}"),
        (None, "chat", 1, "The kiln is hot"),
    }
    assert found[0].score >= found[1].score > 0
    assert await agent.search("kiln", limit=1) == found[:1]
    assert await agent.search("kiln", limit=0) == []


async def test_text_is_found_at_any_depth_and_structure_is_not(agent):
    await agent.remember("favourite_colour", "teal")
    await agent.remember("a", {"allergy": {1: {"peanuts"}}, "order": 90210})
    await agent.remember("b", [Pet("axolotl", dt.date(2020, 5, 17))])
    await agent.remember("c", {"role": "user", "content": "lone \ud800 surrogate\0nul"})
    for query, key in {
        "colour": "favourite_colour",
        "allergies": "a",
        "peanut": "a",
        "90210": "a",
        "axolotl": "b",
        "2020-05-17": "b",
        "surrogate": "c",
        "nul": "c",
    }.items():
        assert await places(agent, query) == [key], query
    assert await places(agent, "perdure typed dict set date dataclass content role") == []


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Crème brûlée", "CREME"),
        ("Die Straße", "strasse"),
        ("Łódź", "lodz"),
        ("Đà Lạt", "da"),
        ("Tromsø", "tromso"),
        ("\u0131ş\u0131k", "IŞIK"),
        ("Donau\xaddampfer", "donaudampfer"),
        ("Mac™", "mac"),
        ("أحب القهوة", "قهوة"),
        ("قهوة", "بالقهوة"),
        ("הכלב שלי", "כלב"),
        ("Я люблю свою кошку", "Кошка"),
        ("Καλημέρα κόσμε", "καλημερα"),
        ("أَحَبَّ القهوة", "أحب"),
        ("मुझे किताब पसंद है", "किताब"),
        ("我去年养了一只猫", "我的猫叫什么名字"),
        ("東京タワーに行きました", "タワー"),
        ("서울에서 만나요", "서울은"),
        ("ฉันชอบภาษาไทยมาก", "ภาษาไทย"),
        ("ＡＢＣ ﬁsh", "abc fish"),
        ("so good🥰thanks ❤️love", "thanks love"),
        ("We bought kilnwork", "buy"),
        ("We bought kilnwork", "kiln"),
    ],
)
async def test_words_work_in_any_script(agent, text, query):
    for other in ("nothing here", "北京烤鸭", "कातिब", "Привет", "สวัสดี", "안녕"):
        await agent.append("other", other)
    await agent.remember("k", text)
    assert await places(agent, query) == ["k"]


@pytest.mark.parametrize(
    "value",
    [
        {"type": "phone_call", "call_id": "c1", "transcript": "café"},
        {"type": "job", "id": 1, "args": [], "name": "n", "note": "café"},
        {"type": "pdf", "annotations": [], "text": "", "title": "café"},
        {"framework": "django", "input": "café", "messages": []},
        {"$5 plan": "café"},
        {10**5000: "café"},
        {"tool_calls": [{"function": {"arguments": '{"q": "caf\\u00e9"}'}}]},
        {"arguments": "[" * 1020 + '"café"' + "]" * 1020},
    ],
)
async def test_no_shape_of_a_users_own_record_hides_its_text(agent, value):
    await agent.remember("k", value)
    assert await places(agent, "cafe") == ["k"]


async def test_a_function_word_counts_among_keywords_and_as_a_name(agent):
    for key, text in {"x": "vitamin C", "y": "Mornings suit vitamin D", "z": "vitamin B"}.items():
        await agent.remember(key, text)
    for query in ("vitamin d", "vitamin D dose", "When do I take vitamin D?"):
        assert (await places(agent, query))[0] == "y", query


async def test_rare_words_leave_no_place_of_the_limit_empty(agent, monkeypatch):
    monkeypatch.setattr(scoring, "_MATCHES_MAX", 120)
    for number in range(200):
        await agent.append("chat", "kiln glaze clay" if number < 60 else "clay")
    assert len(await places(agent, "kiln glaze clay", limit=100)) == 100


@pytest.mark.parametrize(
    ("asked", "query"), [("猫叫什么名字", "猫的名字\uff1f"), ("اسم قطتك", "ما اسم القطة؟")]
)
async def test_a_question_in_any_script_finds_the_reply(agent, asked, query):
    await agent.append("chat", asked), await agent.append("chat", "Biscuit")
    assert await places(agent, query) == [("chat", 0), ("chat", 1)]


@pytest.mark.parametrize(
    ("word", "query"),
    [
        ("Crème", "crème"),
        ("bought", "buy"),
        ("E", "e"),
        ("东京塔", "我去过东京吗"),
        ("서울에서", "서울은"),
    ],
)
def test_a_snippet_shows_what_was_found(word, query):
    assert word in snippet_of("Maße ﬁ " * 200 + word + " etc" * 300, query, 60)


async def test_a_query_is_never_syntax(agent):
    await agent.remember("k", "the kiln")
    for query in (
        '"kiln',
        "kiln*",
        "NOT kiln",
        "text:kiln",
        "(kiln AND",
        "^kiln -x",
        "kiln\0'; --",
    ):
        assert await places(agent, query) == ["k"], query
    for query in ("", " ", '"', "*", "NEAR(", "\u0301", "🥰", "_"):
        assert await places(agent, query) == [], query
    assert await places(agent, "kiln " + " ".join(f"w{n}" for n in range(9000))) == ["k"]
    assert await places(agent, "猫" * 60_000 + " kiln") == ["k"]


async def test_bad_arguments_and_an_unknown_agent_are_refused(agent):
    for options in ({"query": 7}, {"query": "a", "limit": -1}, {"query": "a", "logs": "chat"}):
        with pytest.raises(perdure.Invalid):
            await agent.search(**options)
    await agent.delete()
    with pytest.raises(perdure.NotFound):
        await agent.search("a")


async def test_logs_narrow_a_search(agent):
    await agent.remember("k", "kiln")
    await agent.append("a/b", "a long entry that names a kiln")
    for _ in range(300):
        await agent.append("a", "kiln")
    assert await places(agent, "kiln", logs=["a/b", "absent"]) == [("a/b", 0)]
    assert await places(agent, "kiln", logs=[]) == ["k"]
    assert await places(agent, "kiln", logs=["a/b"], memory=True) == ["k", ("a/b", 0)]
    assert len(await places(agent, "kiln", memory=False, limit=1000)) == 301


async def test_a_question_finds_the_reply_and_a_keyword_only_itself(agent):
    for text in ("Hi", "Hi", "Hi", "What is your greyhound called?", "Biscuit, after the food"):
        await agent.append("chat", text)
    await agent.append("chat2", "Unrelated")
    assert await places(agent, "greyhound") == [("chat", 3)]
    found = await places(agent, "What is the name of the greyhound?")
    assert found[:2] == [("chat", 3), ("chat", 4)] and ("chat2", 0) not in found


async def test_an_identifier_comes_before_its_parts(agent):
    for text in ("ORD-17 is late", "ORD-170", "17 ORD ORD 17 17"):
        await agent.append("orders", text)
    assert (await places(agent, "ord-17"))[0] in [("orders", 0), ("orders", 2)]
    assert await places(agent, "170") == [("orders", 1)]
