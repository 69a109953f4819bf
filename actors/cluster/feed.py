"""Shares a node's committed changes with the nodes on which someone watches them."""

from collections.abc import Callable

from perdure.actors.core.feed import Change, Feed


class SharedFeed(Feed):
    def __init__(self, watched: Feed, tell: Callable[..., object]) -> None:
        super().__init__()
        # Whether someone watches on this node.
        self.wanted = self.listening = watched.wanted
        self._watched = watched
        self._tell = tell
        self._listeners: set[int] = set()

    def add_listener(self, peer: int) -> None:
        self.wanted = True
        self._listeners.add(peer)

    def keep_listeners(self, live: set[int]) -> None:
        self._listeners &= live

    def add(self, changes: list[Change]) -> None:
        self.hear(changes)
        for peer in self._listeners:
            self._tell(peer, "events", changes)

    def hear(self, changes: list[Change]) -> None:
        if self.listening:
            self._watched.add(changes)
