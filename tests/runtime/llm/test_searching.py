"""What the model is told of its past, and how it searches that."""

from tests.runtime.llm.fake_provider import calls
from tests.runtime.llm.test_agent import running


async def test_the_model_is_given_matches_from_beyond_its_window_and_can_search(openai, setenv):
    setenv({"DAL_EVOLVE_PROMPT_MAX_TURNS": "2"})
    openai.script("Lovely.", "Good.", "Hot.", calls("search_memory", query="shed"), "Done.")
    async with running() as (rt, _):
        for said in ("My kiln is in the shed", "I keep bees", "The kiln is on", "Kiln?"):
            await rt.ask("ada", said)
    assert "Earlier exchanges" not in openai.requests[2].texts[0]
    told, *_, found = openai.requests[-1].texts
    assert told.endswith("Input: My kiln is in the shed | You: Lovely.")
    assert "is on" not in told and "bees" not in told
    assert found.startswith("conversation[0]: ") and found.endswith("in the shed Lovely.")
