"""`perdure mcp --tools swipl` as a real process."""

from mcp import types

from tests.runtime.mcp.support import answers, over_stdio, texts, tool_call

COMMAND = ("mcp", "--tools", "swipl", "--store", "state.json")


async def test_the_official_client_with_roots_and_sampling(tmp_path, monkeypatch):
    monkeypatch.delenv("SWI_MCP_ALLOWED_ROOTS", raising=False)
    (tmp_path / "birds.pl").write_text("bird(heron).\n")

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=tmp_path.as_uri())])

    async def sample(context, params):
        said = types.TextContent(text="It ran too long.")
        return types.CreateMessageResult(role="assistant", content=said, model="test")

    async with over_stdio(*COMMAND, list_roots_callback=roots, sampling_callback=sample) as client:
        schemas = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
        assert len(schemas) == 18
        assert schemas["knowledge_base_assert_many"]["required"] == ["facts"]
        assert len((await client.list_resources()).resources) == 6
        assert len((await client.list_prompts()).prompts) == 9

        loaded = await client.call_tool("knowledge_base_load", {"filename": "birds.pl"})
        assert not loaded.is_error, texts(loaded)
        await client.call_tool("query_start", {"query": "bird(X)"})
        found = await client.call_tool("query_next", {})
        assert found.structured_content["solution"] == "[X=heron]"
        predicates = await client.read_resource("prolog://knowledge_base/predicates")
        assert predicates.contents[0].text == "bird/1"
        prompt = await client.get_prompt("puzzle", {"puzzle": ""})
        assert "Suggest three puzzles" in prompt.messages[0].content.text
        error = {"kind": "timeout", "message": "stopped"}
        explained = await client.call_tool("explain_error", {"error": error})
        assert texts(explained) == ["# Error Explanation\n\nIt ran too long."]


def test_what_is_sent_before_stdin_closes_is_answered_and_kept():
    [added] = answers(COMMAND, tool_call(1, "knowledge_base_assert", fact="bird(heron)"))
    assert added["result"]["isError"] is False
    start, next_one = tool_call(1, "query_start", query="bird(X)"), tool_call(2, "query_next")
    _, found = answers(COMMAND, start, next_one)
    assert found["result"]["structuredContent"]["solution"] == "[X=heron]"
