"""Whatever is listed is public for good: `tests/released` holds later code to it."""

import pytest

import perdure
from perdure.actors.agents.agent import Agent
from perdure.actors.agents.memory import ReadMemory
from perdure.actors.core.operation import DECLARED, INTERNAL, OPERATIONS, Operation, operation
from perdure.http.openapi import document
from perdure.links.http import open_socket_link
from perdure.server.control_socket import socket_path
from tests import stubs
from tests.surface import listed, surface


def test_the_public_surface_is_the_listed_one():
    actual = set(surface())
    assert sorted(listed() - actual) == [], "programs written against a release rely on these"
    assert sorted(actual - listed()) == [], "run `make surface`, if these are to be public for good"


def test_the_blocking_handles_have_todays_types():
    assert stubs.STUB.read_text() == stubs.stub(), "run `make surface`"


@pytest.fixture
def internal_operation():
    @operation("count_keys", "read-only", internal=True)
    class CountKeys(Operation[int]):
        agent: str

        def owner(self):
            return Agent, self.agent

        async def apply(self, agent):
            return len(await ReadMemory(self.agent).apply(agent))

    yield CountKeys
    del INTERNAL["count_keys"], DECLARED["count_keys"]


async def test_an_internal_operation_reaches_a_server_and_is_listed_nowhere(
    internal_operation, store
):
    async with perdure.open_runtime(store) as rt:
        await (await rt.spawn("a")).remember("k", 1)
        async with open_socket_link(socket_path(store)) as link:
            assert await link.call(internal_operation("a")) == 1
    assert "count_keys" not in str([document(), *surface()])


def test_each_operation_gets_the_command_and_the_tool_that_it_asks_for():
    lines = listed()
    for spec in (declared.spec for declared in (OPERATIONS | INTERNAL).values()):
        assert spec.command is None or f"cli perdure {spec.command}" in lines
        assert not spec.tool or f"mcp agents {spec.name} {spec.role}" in lines
