"""The mail that an actor has set aside until a topic is woken."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator

from perdure.actors.core.mail import Mail
from perdure.actors.core.operation import Wait


class WaitingRoom:
    """A wake-up calls the first of each line alone, so that it costs the same however many wait."""

    __slots__ = ("_called", "topics")

    def __init__(self) -> None:
        self.topics: dict[Hashable, dict[Hashable, OrderedDict[Mail, None]]] = {}
        # Who has been called from a line and has yet to be tried. Nobody follows until then.
        self._called: dict[Mail, Wait] = {}

    def __iter__(self) -> Iterator[Mail]:
        return (mail for lines in self.topics.values() for line in lines.values() for mail in line)

    def add(self, mail: Mail, wait: Wait) -> None:
        line = self.topics.setdefault(wait.topic, {}).setdefault(wait.line, OrderedDict())
        line[mail] = None
        if self._called.get(mail) == wait:
            del self._called[mail]
            line.move_to_end(mail, last=False)

    def remove(self, mail: Mail, wait: Wait) -> None:
        lines = self.topics.get(wait.topic, {})
        if mail in (line := lines.get(wait.line, OrderedDict())):
            del line[mail]
            if not line:
                del lines[wait.line]
            if not lines:
                del self.topics[wait.topic]

    def is_behind_others(self, mail: Mail, wait: Wait) -> bool:
        is_formed = wait.line in self.topics.get(wait.topic, ()) or wait in self._called.values()
        return is_formed and mail not in self._called

    def call_firsts(self, topic: Hashable) -> list[Mail]:
        waits = [Wait(topic, line) for line in self.topics.get(topic, ())]
        if self._called:
            busy = {wait.line for wait in self._called.values() if wait.topic == topic}
            waits = [wait for wait in waits if wait.line not in busy]
        return [mail for wait in waits for mail in self._call(wait)]

    def call_after(self, mail: Mail) -> list[Mail]:
        """The next in its line, if it came from one and has not gone back."""
        return self._call(self._called.pop(mail)) if mail in self._called else []

    def _call(self, wait: Wait) -> list[Mail]:
        if not (line := self.topics.get(wait.topic, {}).get(wait.line)):
            return []
        self.remove(first := next(iter(line)), wait)
        self._called[first] = wait
        return [first]
