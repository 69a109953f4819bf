"""The checkpointer of one run. It starts from the stored state, and notes what it is given."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import (
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    empty_checkpoint,
)
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.base import SerializerProtocol

from perdure.adapters.durable.langgraph_state import State

# These say where a run has got to, and nothing of its state.
OF_ONE_RUN = ("branch:", "join:", "__start__", "__end__", "__pregel_")
_PLACE = ("thread_id", "checkpoint_ns", "checkpoint_id")
_STORED_VERSION = f"{1:032}.0"


class RunSaver(InMemorySaver):
    """A subgraph that keeps its own state has its channels in `state` as `namespace|name`."""

    def __init__(self, serde: SerializerProtocol, thread: str, state: State) -> None:
        super().__init__(serde=serde)
        self._thread = thread
        self.written: list[list[Any]] = []
        by_namespace: dict[str, State] = defaultdict(dict)
        for key, value in state.items():
            namespace, _, name = key.rpartition("|")
            by_namespace[namespace][name] = value
        for namespace, channels in by_namespace.items():
            versions: ChannelVersions = dict.fromkeys(channels, _STORED_VERSION)
            start = empty_checkpoint()
            # The same on every attempt, since the checkpoints of a saved leg name it as a parent.
            start["id"] = "00000000-0000-6000-8000-000000000000"
            start["channel_values"], start["channel_versions"] = channels, versions
            about: CheckpointMetadata = {"source": "update", "step": -1, "parents": {}}
            super().put(self._config(namespace), start, about, versions)

    def _config(self, namespace: str) -> RunnableConfig:
        return {"configurable": {"thread_id": self._thread, "checkpoint_ns": namespace}}

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        self.written.append(["put", _place(config), checkpoint, metadata, new_versions])
        return super().put(config, checkpoint, metadata, new_versions)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        self.written.append(["writes", _place(config), [*writes], task_id, task_path])
        super().put_writes(config, writes, task_id, task_path)

    def write_again(self, written: list[list[Any]]) -> None:
        for kind, *arguments in written:
            (super().put if kind == "put" else super().put_writes)(*arguments)

    def has_written(self, name: str) -> bool:
        latest = self.get_tuple(self._config(""))
        versions = latest.checkpoint["channel_versions"] if latest else {}
        return versions.get(name, _STORED_VERSION) != _STORED_VERSION

    async def state_of(self, graph: Any) -> State:
        state: State = {}
        for namespace in [*self.storage[self._thread]]:
            # That of a single call of a subgraph has the task's id in it.
            if ":" not in namespace and (latest := self.get_tuple(self._config(namespace))):
                for name, value in latest.checkpoint["channel_values"].items():
                    if not name.startswith(OF_ONE_RUN):
                        state[f"{namespace}|{name}" if namespace else name] = value
        # A checkpoint does not hold their values.
        if any(isinstance(c, DeltaChannel) for c in graph.channels.values()):
            state |= (await graph.aget_state(self._config(""))).values
        return state


def _place(config: RunnableConfig) -> RunnableConfig:
    given = config["configurable"]
    return {"configurable": {name: given[name] for name in _PLACE if name in given}}
