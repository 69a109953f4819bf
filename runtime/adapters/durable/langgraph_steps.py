"""A copy of a graph in which each node, each router and each of a node's tool calls is a step."""

import asyncio
import copy
import uuid
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from types import MethodType
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.channels import BinaryOperatorAggregate
from langgraph.channels.transcript import TranscriptChannel
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.func import task
from langgraph.graph.message import add_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.pregel import Pregel
from langgraph.types import Command

from perdure.adapters.durable.langgraph_events import model_calls, tell_of_answers
from perdure.adapters.durable.langgraph_values import (
    Known,
    Values,
    fields_of,
    lists_in,
    outline,
    starts_with,
)
from perdure.adapters.durable.run import Unsaved, current_run

Graph = Pregel[Any, Any, Any, Any]

# Called with only a format, it gives a partial of the function inside it.
_MERGING = (add_messages, getattr(add_messages(), "func", None))  # type: ignore[call-arg]


@dataclass
class _Calls:
    """The tool calls that a node has begun. LangGraph leaves them running if the node fails."""

    begun: list[Awaitable[Any]] = field(default_factory=list)
    running: list[Any] = field(default_factory=list)
    has_failed: bool = False

    def cancel(self) -> None:
        self.has_failed = True
        for each in self.running:
            each.cancel()


_calls: ContextVar[_Calls] = ContextVar("perdure tool calls")


def holds_messages(channel: Any) -> bool:
    reducer = getattr(channel, "operator", None)
    return getattr(reducer, "func", reducer) in _MERGING


def _plain_channel(channel: Any) -> Any:
    """A transcript is a way to store messages, and the log has its own."""
    is_transcript = isinstance(channel, TranscriptChannel)
    return BinaryOperatorAggregate(list, add_messages) if is_transcript else channel


def with_steps(graph: Graph, values: Values) -> Graph:
    channels = {name: _plain_channel(channel) for name, channel in graph.channels.items()}
    chats = {name for name, channel in channels.items() if holds_messages(channel)}
    nodes = {}
    for name, node in graph.nodes.items():
        bound: Runnable[Any, Any] = node.bound
        if isinstance(bound, Pregel):
            bound = _Subgraph(name, with_steps(bound, values))
        elif name != "__start__":
            bound = _Node(name, bound, values, chats)
        if node.error_handler_node is not None:
            bound = _Handled(bound)
        nodes[name] = node.copy({"bound": bound, "writers": [*node.writers]})
    twin = graph.copy({"nodes": nodes, "channels": channels})
    if isinstance(twin, CompiledStateGraph):
        for start, branches in twin.builder.branches.items():
            # They were attached last.
            del twin.nodes[start].writers[len(twin.nodes[start].writers) - len(branches) :]
            for name, branch in branches.items():
                is_pure = getattr(branch.path, "func", None) is tools_condition
                path = branch.path if is_pure else _Router(name, branch.path, values)
                if graph.nodes[start].error_handler_node is not None:
                    path = _Handled(path)
                twin.attach_branch(start, name, branch._replace(path=path))
    return twin


def _place(config: RunnableConfig | None) -> tuple[Any, ...]:
    """A task's own id is another on each attempt."""
    about = (config or {}).get("metadata", {})
    return (str(about.get("langgraph_path")),)


class _Async(Runnable[Any, Any]):
    def invoke(self, input: Any, config: RunnableConfig | None = None, **more: Any) -> Any:
        raise NotImplementedError("a durable graph is run by its behavior")


class _Handled(_Async):
    """Of a node whose failures go to an error handler."""

    def __init__(self, bound: Runnable[Any, Any]) -> None:
        self.name, self._bound = bound.name, bound

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **more: Any) -> Any:
        try:
            return await self._bound.ainvoke(input, config, **more)
        except Exception as error:
            current_run().excuse(error)
            raise


class _Subgraph(_Async):
    def __init__(self, name: str, graph: Graph) -> None:
        self.name, self._graph = name, graph

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **more: Any) -> Any:
        invoke = partial(self._graph.ainvoke, input, config, **more)
        return await current_run().within(invoke, self.name, *_place(config))


async def _saved(
    name: str, call: Callable[[], Awaitable[Any]], values: Values, known: Known, *key: Any
) -> Any:
    """An interrupt leaves it unsaved, since LangGraph runs it again to give it the answer."""
    fresh = []

    async def body() -> Any:
        before = {key: outline(items) for key, items in known.items()}
        try:
            fresh.append({"gave": await call()})
        except ParentCommand as jump:
            fresh.append({"jump": jump.args[0]})
        except GraphInterrupt as interrupt:
            raise Unsaved(interrupt) from None
        # The next attempt has these lists as they were, so an edited one is saved whole.
        intact = {k: items for k, items in known.items() if starts_with(outline(items), before[k])}
        return values.dump(fresh[0], intact)

    try:
        stored = await current_run().step(name, body, *key)
    except Unsaved as paused:
        raise paused.outcome from None
    outcome = fresh[0] if fresh else values.load(stored, known)
    if "jump" in outcome:
        raise ParentCommand(outcome["jump"])
    return outcome["gave"]


class _Router(_Async):
    def __init__(self, name: str, path: Runnable[Any, Any], values: Values) -> None:
        self.name, self._path, self._values = name, path, values

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **more: Any) -> Any:
        route = partial(self._path.ainvoke, input, config, **more)
        name = f"route {self.name}"
        return await _saved(name, route, self._values, lists_in(input), *_place(config))


class _Node(_Async):
    def __init__(self, name: str, bound: Runnable[Any, Any], values: Values, chats: set[str]):
        self.name, self._bound, self._values, self._chats = name, bound, values, chats
        self._by_call = _by_call(bound, values) if isinstance(bound, ToolNode) else None

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **more: Any) -> Any:
        known = lists_in(input)
        bound = self._bound if self._by_call is None or _is_one_call(input) else self._by_call

        async def call() -> Any:
            model_calls.set(asked := list[uuid.UUID]())
            _calls.set(calls := _Calls())
            try:
                update = await bound.ainvoke(input, config, **more)
            except GraphInterrupt:
                await asyncio.gather(*calls.begun, return_exceptions=True)
                raise
            except BaseException:
                calls.cancel()
                raise
            said: list[BaseMessage] = []
            update = self._with_ids(update, said)
            if not asked:
                old = {getattr(item, "id", None) for items in known.values() for item in items}
                tell_of_answers(current_run(), [each for each in said if each.id not in old])
            return update

        return await _saved(f"node {self.name}", call, self._values, known, *_place(config))

    def _with_ids(self, update: Any, said: list[BaseMessage]) -> Any:
        """A reducer would make up other ids on each attempt, and later nodes may name them."""
        if isinstance(update, Command):
            return replace(update, update=self._with_ids(update.update, said))
        if isinstance(update, list) and any(isinstance(each, Command) for each in update):
            return [self._with_ids(each, said) for each in update]
        if isinstance(update, dict):
            update = {k: as_messages(v) if k in self._chats else v for k, v in update.items()}
        for message in _messages_in(update):
            message.id = message.id or str(uuid.uuid4())
            said.append(message)
        return update


def as_messages(value: Any) -> Any:
    """Anything else is left to the reducer, such as an `Overwrite`."""
    try:
        return convert_to_messages(value if isinstance(value, list) else [value])
    except (NotImplementedError, ValueError):
        return value


def _messages_in(update: Any) -> Iterator[BaseMessage]:
    for value in [update] if isinstance(update, BaseMessage) else fields_of(update).values():
        items = value if isinstance(value, list) else [value]
        yield from (item for item in items if isinstance(item, BaseMessage))


def _is_one_call(input: Any) -> bool:
    """The node's own step is then the call's."""
    if isinstance(input, dict) and input.get("__type") == "tool_call_with_context":
        return True
    said: Any = input if isinstance(input, list) else fields_of(input).get("messages")
    return bool(said) and len(getattr(said[-1], "tool_calls", ())) == 1


def _by_call(node: ToolNode, values: Values) -> ToolNode:
    twin = copy.copy(node)
    for name, member in vars(node).items():
        if isinstance(member, MethodType) and member.__self__ is node:
            setattr(twin, name, MethodType(member.__func__, twin))
        elif member is node.tools_by_name:
            setattr(twin, name, {key: _Tool(tool, values) for key, tool in member.items()})
    return twin


class _Tool:
    """Each call is a task, with interrupts of its own, so none gets another's answer."""

    def __init__(self, tool: Any, values: Values) -> None:
        async def run(call: dict[str, Any]) -> Any:
            if (calls := _calls.get()).has_failed:
                return None
            calls.running.append(asyncio.current_task())
            invoke = partial(tool.ainvoke, call, get_config())
            return await _saved(f"tool {tool.name}", invoke, values, {}, call.get("id"))

        run.__name__ = tool.name
        self._tool, self._task = tool, task(run)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tool, name)

    async def ainvoke(self, call: dict[str, Any], config: Any = None) -> Any:
        _calls.get().begun.append(begun := self._task(call))
        try:
            return await begun
        except Exception as error:
            current_run().follow(error)
            raise
