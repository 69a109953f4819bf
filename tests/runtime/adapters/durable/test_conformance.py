"""pydantic-ai's own suite for durable engines."""

import asyncio
from types import SimpleNamespace
from typing import ClassVar

import pytest
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

from perdure.adapters.pydantic_ai import durable
from perdure.testing import replay
from tests.runtime.adapters.durable.conftest import opened


class Nothing(AbstractCapability):
    """The suite puts this on its agents, and `durable` needs none changed."""

    engine_spec = SimpleNamespace(steps_identified_by_start_order=False)


class Engine:
    name = "perdure"
    durability = Nothing

    async def run(self, agent, prompt):
        self.behavior = durable(agent)
        async with opened(self.behavior, store="state.db") as rt:
            await rt.send("c1", prompt, kind="ai")
            await rt.idle()
            return self._told(*await rt.agent("c1").history(last=1))

    async def recover(self, run, *, after=None):
        async with opened(self.behavior, store="state.db") as rt:
            return self._told(await replay(rt, "c1", int(run.id), self.behavior))

    def _told(self, entry):
        output = entry.result if entry.error is None else RuntimeError(entry.error)
        return EngineRun(str(entry.seq), output, [step.name for step in entry.steps])


class TestPerdure(DurableEngineSuite):
    pytestmark: ClassVar = []

    @pytest.fixture
    def engine(self):
        return Engine()

    @pytest.fixture
    def can_fork_mid_run(self):
        return False

    def marks(self, name):
        reason = "an agent's listeners hear a tool's event when the tool runs, and not again"
        return [pytest.mark.xfail(reason=reason)] * (name == "RunContext.emit_from_tool")

    # The suite's tests are async, and pytest would run them under trio.

    def test_case(self, case_name, engine, can_fork_mid_run, count_requests, tmp_path):
        given = engine, can_fork_mid_run, count_requests, tmp_path
        asyncio.run(super().test_case(case_name, *given))

    def test_scenario(self, scenario_name, engine, can_fork_mid_run, count_requests, tmp_path):
        given = engine, can_fork_mid_run, count_requests, tmp_path
        asyncio.run(super().test_scenario(scenario_name, *given))

    def test_concurrent_units_keep_their_results(self, engine):
        asyncio.run(super().test_concurrent_units_keep_their_results(engine))
