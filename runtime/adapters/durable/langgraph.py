"""A compiled LangGraph graph as a behavior.

A run goes from one interrupt to the next in legs, on a checkpointer in memory. Each but the last is
a step, whose result is the checkpoints that it wrote. Inside a leg that is not yet saved, the
graph finds its way again from its nodes' steps.
"""

from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import GraphBubbleUp, GraphRecursionError
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.types import Command

from perdure.adapters.durable import langgraph_state as states
from perdure.adapters.durable.behavior import behavior_of
from perdure.adapters.durable.langgraph_approvals import answer_to
from perdure.adapters.durable.langgraph_events import Limiter, Listener, StreamingListener
from perdure.adapters.durable.langgraph_saver import OF_ONE_RUN, RunSaver
from perdure.adapters.durable.langgraph_state import MESSAGES, State
from perdure.adapters.durable.langgraph_steps import Graph, as_messages, holds_messages, with_steps
from perdure.adapters.durable.langgraph_values import Values, fields_of, lists_in, message_fields
from perdure.adapters.durable.run import Options, Run, Unsaved, refusal, text_of
from perdure.api.times import Duration
from perdure.api.turns.behaviors import Behavior
from perdure.api.turns.failures import final
from perdure.persist.errors import Invalid

_LEG = "graph"
_PENDING_ID = "perdure-pending"
_STRUCTURED = "structured_response"


def durable(
    graph: Graph,
    *,
    deps: Any = None,
    limit: str | None = None,
    approval_timeout: Duration | None = None,
    stream: bool = True,
    max_exchanges: int | None = None,
    **more: Any,
) -> Behavior:
    """A behavior that runs the graph on each input, with the state that the last run left.

    Text is a user's message, and the result is the last message's text. A dict is the graph's own
    input, and the result its output. `deps` is the run's context. Other arguments are those of
    `Behavior`, such as `retry`, and `config`.
    """
    if not isinstance(graph, Pregel):
        raise Invalid(f"durable takes a compiled graph of LangGraph, not {graph!r:.60}")
    options = Options(
        deps=deps,
        limit=limit,
        approval_timeout=approval_timeout,
        stream=stream,
        max_exchanges=max_exchanges,
    )
    own = graph.checkpointer
    values = Values(own.serde if isinstance(own, BaseCheckpointSaver) else JsonPlusSerializer())
    twin, has_lists = with_steps(graph, values), _may_have_lists(graph)

    async def answer(run: Run, given: dict[str, Any]) -> Any:
        stored = await states.read(run.turn, values, max_exchanges, has_lists=has_lists)
        return await _GraphRun(run, twin, values, stored, given.get("config")).finish()

    return behavior_of(answer, options, more, lambda config: None)


class _GraphRun:
    def __init__(
        self,
        run: Run,
        graph: Graph,
        values: Values,
        stored: states.Stored,
        config: RunnableConfig | None,
    ) -> None:
        self._run, self._values, self._before = run, values, stored.state
        thread = run.turn.agent_name
        self._config = merge_configs(config, {"configurable": {"thread_id": thread}})
        self._is_chat = MESSAGES in graph.channels and not _is_input(run.turn.body, graph)
        start = dict(stored.state)
        if stored.pending and MESSAGES in graph.channels:
            note = SystemMessage(stored.pending, id=_PENDING_ID)
            start[MESSAGES] = [note, *start.get(MESSAGES, ())]
        self._known = lists_in(start)
        self._saver = RunSaver(values.serde, thread, start)
        self._graph = graph.copy({"checkpointer": self._saver})

    async def finish(self) -> Any:
        run, given = self._run, self._input()
        run.turn._attempt.steps.frames, run.signals = (_LEG,), (GraphBubbleUp,)
        self._deps = await run.deps()
        while True:
            fresh: list[dict[str, Any]] = []
            try:
                stored = await run.step(_LEG, partial(self._leg, given, fresh))
            except Unsaved as last:
                changes, output = await self._ending(last.outcome)
                break
            leg = fresh[0] if fresh else self._values.load(stored, self._known)
            if not fresh:
                self._saver.write_again(leg["written"])
            if leg["interrupts"]:
                answers = {i: await answer_to(run, _plain(v)) for i, v in leg["interrupts"]}
                given = Command(resume=answers)
            elif (decision := await run.approval({"next": leg["next"]})).approved:
                given = None
            else:
                changes, output = await self._ending(None, refusal(decision))
                break
        await states.join(run.turn, self._values, changes)
        return output

    def _input(self) -> Any:
        turn, channels = self._run.turn, self._graph.channels
        given = turn.body
        if self._is_chat:
            said = as_messages(given) if isinstance(given, list) else []
            if not (said and all(isinstance(each, BaseMessage) for each in said)):
                said = [HumanMessage(text_of(given))]
            given = {MESSAGES: said}
        if not isinstance(given, dict):
            if isinstance(self._graph, CompiledStateGraph) and "__root__" not in channels:
                raise final(Invalid("this graph has no `messages`, so send it its input as a dict"))
            return given
        given = {
            name: as_messages(value) if holds_messages(channels.get(name)) else value
            for name, value in given.items()
        }
        for name, items in lists_in(given).items():
            for number, item in enumerate(items):
                if isinstance(item, BaseMessage):
                    item.id = item.id or f"{turn.id}-{name}-{number}"
        return given

    async def _leg(self, given: Any, fresh: list[dict[str, Any]]) -> Any:
        run, limiter = self._run, Limiter(self._run)
        callbacks: list[Any] = [(StreamingListener if run.options.stream else Listener)(run)]
        callbacks += [limiter] * (run.options.limit is not None)
        config = merge_configs(self._config, {"callbacks": callbacks})
        self._saver.written = []
        try:
            ended = await self._graph.ainvoke(
                given, config, context=self._deps, durability="exit", version="v2"
            )
        except GraphRecursionError as error:
            raise final(error) from None
        finally:
            limiter.close()
        interrupts = [[each.id, each.value] for each in ended.interrupts]
        upcoming = [] if interrupts else await self._upcoming()
        if not (interrupts or upcoming):
            # The turn's commit follows, and saves all that the last leg has come to.
            raise Unsaved(ended.value)
        fresh.append({"interrupts": interrupts, "next": upcoming, "written": self._saver.written})
        return self._values.dump(fresh[0], self._known)

    async def _upcoming(self) -> list[str]:
        """The nodes before which a breakpoint has stopped the graph."""
        if not _has_breakpoints(self._graph):
            return []
        return list((await self._graph.aget_state(self._config)).next)

    async def _ending(self, output: Any, refused: str | None = None) -> tuple[dict[str, Any], Any]:
        after = await self._saver.state_of(self._graph)
        if type(said := after.get(MESSAGES)) is list:
            said = after[MESSAGES] = [m for m in said if getattr(m, "id", None) != _PENDING_ID]
            if refused is not None and said:
                calls = getattr(said[-1], "tool_calls", ())
                said += [ToolMessage(refused, tool_call_id=c["id"], id=c["id"]) for c in calls]
        sums = {
            name for name, value in after.items() if _adds(self._graph.channels.get(name), value)
        }
        changes = states.changes(self._before, after, sums)
        return changes, self._output(output, after, changes)

    def _output(self, output: Any, after: State, changes: dict[str, Any]) -> Any:
        new = changes["lists"].get(MESSAGES, {}).get("add", [])
        if not self._is_chat:
            if isinstance(self._graph, CompiledStateGraph) and MESSAGES in lists_in(output):
                output = {**fields_of(output), MESSAGES: new}
            return _plain(output)
        if after.get(_STRUCTURED) is not None and self._saver.has_written(_STRUCTURED):
            return after[_STRUCTURED]
        last = as_messages(new[-1:])
        return str(last[0].text) if last and isinstance(last[0], AIMessage | ToolMessage) else None


def _is_input(body: Any, graph: Graph) -> bool:
    """Of a dict that names nothing in its state, the graph would silently take nothing."""
    return isinstance(body, dict) and (not body or not graph.channels.keys().isdisjoint(body))


def _has_breakpoints(graph: Any) -> bool:
    inner = (subgraph for node in graph.nodes.values() for subgraph in node.subgraphs)
    own = graph.interrupt_before_nodes or graph.interrupt_after_nodes
    return bool(own) or any(_has_breakpoints(each) for each in inner if isinstance(each, Pregel))


def _may_have_lists(graph: Any) -> bool:
    """Besides its messages, in the state that lasts."""
    own = (
        getattr(channel, "typ", None) not in (str, int, float, bool)
        for name, channel in graph.channels.items()
        if name not in (MESSAGES, _STRUCTURED, "jump_to") and not name.startswith(OF_ONE_RUN)
    )
    inner = (subgraph for node in graph.nodes.values() for subgraph in node.subgraphs)
    return any(own) or any(_may_have_lists(each) for each in inner if isinstance(each, Pregel))


def _adds(channel: Any, value: Any) -> bool:
    reducer = getattr(channel, "operator", None)
    # A reducer may take anything but a number as its update.
    with suppress(Exception):
        return type(value) in (int, float) and reducer is not None and bool(reducer(2, 3) == 5)
    return False


def _plain(value: Any) -> Any:
    """With each message as a dict."""
    if isinstance(value, BaseMessage):
        return message_fields(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [*map(_plain, value)] if type(value) is list else value
