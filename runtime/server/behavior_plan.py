"""Who takes the turns of a server's agents: the user's behaviors, a model, or nobody."""

import asyncio
import functools
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from perdure import llm
from perdure.actors.core.records import Profile
from perdure.actors.queues.membership import Join
from perdure.api.runtime import Runtime
from perdure.api.turns.behaviors import Behavior, Handler
from perdure.api.turns.leasing import local_claim
from perdure.api.turns.turn import Turn
from perdure.api.turns.workers import Workers, run_behaviors
from perdure.compat.dal.routes import WaitPolicy
from perdure.links.link import Running
from perdure.persist.errors import Invalid, TaskFailed
from perdure.persist.values.records import Encoded
from perdure.server.loading import Program, load_program
from perdure.settings import Settings
from perdure.user_code import describe

logger = logging.getLogger("perdure")

DEFAULT_KIND = "worker"


class BehaviorPlan:
    """Made before the store is opened, so that a mistake in the user's set-up changes nothing."""

    def __init__(self, settings: Settings) -> None:
        self._model = functools.cache(
            lambda: llm.model_agent(context_path=settings.context_path, stream=True)
        )
        self._loading = asyncio.Lock()
        self._prompt_only = settings.prompt_only
        self._program: Program | None = None
        if settings.prompt_only:
            self._model()
            if settings.behavior:
                logger.warning("%s is not run, since --prompt-only is on", settings.behavior)
        elif settings.behavior:
            self._program = load_program(settings.behavior)

    def kind_for(self, name: str) -> str:
        """The kind of the served agent, if it is new."""
        kinds = self._program.by_kind if self._program else {}
        return next((k for k in (name, DEFAULT_KIND, *kinds) if k in kinds), DEFAULT_KIND)

    def behaviors_for(self, kind: str) -> dict[str, Behavior]:
        """Given the served agent's kind."""
        if self._program is None:
            return {}
        return {kind: self._program.served} if self._program.served else self._program.by_kind

    @asynccontextmanager
    async def run(
        self, running: Running, agent: Profile[Encoded]
    ) -> AsyncIterator[tuple[WaitPolicy, Workers]]:
        engine, link = running.engine, running.link
        behaviors, claim = self.behaviors_for(agent.kind), None
        waited = f"{agent.name}/waited"

        async def own_queue() -> str:
            return agent.name

        async def no_queue() -> str:
            raise TaskFailed(_no_behavior(agent, behaviors))

        async def model_queue() -> str:
            # As in dal, a server with no behavior leaves all else for its clients to take.
            await self._require_model()
            await link.call(Join(agent.name, waited))
            return waited

        async def outside_worker() -> str:
            # This process runs no behavior, so any claim has come from another.
            if not engine.meters.claims:
                await self._require_model()
            return agent.name

        waits = WaitPolicy(True, own_queue)
        if self._prompt_only:
            behaviors, claim = {agent.kind: Behavior(self._answer)}, local_claim(agent=agent.name)
            engine.model_agent = agent.name
        elif self._program is not None:
            engine.behaviors = list(behaviors)
            if agent.kind not in behaviors:
                logger.warning("%s", _no_behavior(agent, behaviors))
                waits = WaitPolicy(False, no_queue)
        elif _model_is_chosen():
            behaviors = {agent.kind: Behavior(self._answer)}
            claim, waits = (
                local_claim(agent=agent.name, queue=waited),
                WaitPolicy(False, model_queue),
            )
        else:
            waits = WaitPolicy(False, outside_worker)
        concurrency = engine.settings.concurrency if claim is None else 1
        program = self._program
        async with run_behaviors(
            link, behaviors, concurrency, claim, deps=program and program.deps, start=False
        ) as workers:
            if program is not None:
                await self._set_up(program, Runtime(link, workers))
            workers.start()
            yield waits, workers

    async def _load_model(self) -> Handler:
        """The first call imports the provider's library for seconds, while requests go on."""
        async with self._loading:
            return await asyncio.to_thread(self._model)

    async def _require_model(self) -> None:
        try:
            await self._load_model()
        except Invalid as error:
            raise TaskFailed(str(error)) from None

    async def _answer(self, turn: Turn) -> Any:
        handle = await self._load_model()
        return await handle(turn)

    async def _set_up(self, program: Program, runtime: Runtime) -> None:
        try:
            if program.setup is not None:
                await program.setup(runtime)
        except (Exception, SystemExit) as error:
            raise Invalid(f"the behaviors' setup failed: {describe(error)}") from error


def _no_behavior(agent: Profile[Encoded], behaviors: dict[str, Behavior]) -> str:
    return (
        f"the agent {agent.name!r} is of kind {agent.kind!r}, and there are behaviors only for "
        f"{', '.join(map(repr, behaviors))}; add that kind, or serve an agent of another name"
    )


def _model_is_chosen() -> bool:
    try:
        return llm.is_configured()
    except Invalid:
        # Whoever waits for the model is told what is wrong. Nobody else is held up by it.
        return True
