"""The blocking handles. Each call is defined and documented by its async namesake."""

import inspect
from collections.abc import Callable
from typing import Any

from perdure.api.agent import Agent as AsyncAgent
from perdure.api.kb import KnowledgeBase as AsyncKnowledgeBase
from perdure.api.pages import Pages as AsyncPages
from perdure.api.turns.kb import TurnKnowledgeBase as AsyncTurnKnowledgeBase
from perdure.api.turns.turn import Turn as AsyncTurn
from perdure.links.link import finish
from perdure.persist.errors import Invalid
from perdure.sync.deriving import Handle, attribute, blocking, entering, giving, iterating, plain


def not_awaitable(result: Any, cure: str) -> Any:
    if not inspect.isawaitable(result):
        return result
    if inspect.iscoroutine(result):
        result.close()
    raise Invalid(f"perdure.sync cannot await {result!r:.80}; {cure}")


class Pages(Handle, of=AsyncPages):
    project = attribute(AsyncPages.project)
    put = blocking(AsyncPages.put)
    get = blocking(AsyncPages.get)
    delete = blocking(AsyncPages.delete)
    revert = blocking(AsyncPages.revert)
    history = blocking(AsyncPages.history)
    list = blocking(AsyncPages.list)
    search = blocking(AsyncPages.search)
    backlinks = blocking(AsyncPages.backlinks)
    lint = blocking(AsyncPages.lint)
    purge = blocking(AsyncPages.purge)


class KnowledgeBase(Handle, of=AsyncKnowledgeBase):
    name = attribute(AsyncKnowledgeBase.name)
    add = blocking(AsyncKnowledgeBase.add)
    load = blocking(AsyncKnowledgeBase.load)
    remove = blocking(AsyncKnowledgeBase.remove)
    update = blocking(AsyncKnowledgeBase.update)
    upsert = blocking(AsyncKnowledgeBase.upsert)
    clear = blocking(AsyncKnowledgeBase.clear)
    assume = blocking(AsyncKnowledgeBase.assume)
    withdraw = blocking(AsyncKnowledgeBase.withdraw)
    rename = blocking(AsyncKnowledgeBase.rename)
    query = blocking(AsyncKnowledgeBase.query)
    answers = iterating(AsyncKnowledgeBase.answers)
    explain = blocking(AsyncKnowledgeBase.explain)
    belief = blocking(AsyncKnowledgeBase.belief)
    assumptions = blocking(AsyncKnowledgeBase.assumptions)
    violations = blocking(AsyncKnowledgeBase.violations)
    schema = blocking(AsyncKnowledgeBase.schema)
    dump = blocking(AsyncKnowledgeBase.dump)
    log = blocking(AsyncKnowledgeBase.log)
    save_snapshot = blocking(AsyncKnowledgeBase.save_snapshot)
    restore_snapshot = blocking(AsyncKnowledgeBase.restore_snapshot)
    delete_snapshot = blocking(AsyncKnowledgeBase.delete_snapshot)
    snapshots = blocking(AsyncKnowledgeBase.snapshots)


class TurnKnowledgeBase(Handle, of=AsyncTurnKnowledgeBase):
    add = blocking(AsyncTurnKnowledgeBase.add)
    remove = blocking(AsyncTurnKnowledgeBase.remove)
    query = blocking(AsyncTurnKnowledgeBase.query)


class Turn(Handle, of=AsyncTurn):
    agent_name = attribute(AsyncTurn.agent_name)
    id = attribute(AsyncTurn.id)
    attempt = attribute(AsyncTurn.attempt)
    source = attribute(AsyncTurn.source)
    sender = attribute(AsyncTurn.sender)
    in_reply_to = attribute(AsyncTurn.in_reply_to)
    type = attribute(AsyncTurn.type)
    topic = attribute(AsyncTurn.topic)
    timer = attribute(AsyncTurn.timer)
    metadata = attribute(AsyncTurn.metadata)
    body = attribute(AsyncTurn.body)
    body_as = plain(AsyncTurn.body_as)
    recall = blocking(AsyncTurn.recall)
    memory = blocking(AsyncTurn.memory)
    log = blocking(AsyncTurn.log)
    evolution = blocking(AsyncTurn.evolution)
    info = blocking(AsyncTurn.info)
    skills = blocking(AsyncTurn.skills)
    remember = plain(AsyncTurn.remember)
    forget = plain(AsyncTurn.forget)
    append = plain(AsyncTurn.append)
    evolve = plain(AsyncTurn.evolve)
    set_timer = plain(AsyncTurn.set_timer)
    cancel_timer = plain(AsyncTurn.cancel_timer)
    send = plain(AsyncTurn.send)
    reply = plain(AsyncTurn.reply)
    publish = plain(AsyncTurn.publish)
    assign = plain(AsyncTurn.assign)
    kb = giving(TurnKnowledgeBase, AsyncTurn.kb)
    set_result = plain(AsyncTurn.set_result)
    pages = giving(Pages, AsyncTurn.pages)

    def once(self, name: str, fn: Callable[[], Any], *, as_type: Any = None) -> Any:
        async def call() -> Any:
            return not_awaitable(fn(), "give `once` a plain function")

        return finish(self._inner.once(name, call, as_type=as_type))

    once.__doc__ = AsyncTurn.once.__doc__


class Agent(Handle, of=AsyncAgent):
    name = attribute(AsyncAgent.name)
    info = blocking(AsyncAgent.info)
    update = blocking(AsyncAgent.update)
    turn = entering(Turn, AsyncAgent.turn)
    remember = blocking(AsyncAgent.remember)
    recall = blocking(AsyncAgent.recall)
    forget = blocking(AsyncAgent.forget)
    memory = blocking(AsyncAgent.memory)
    append = blocking(AsyncAgent.append)
    log = blocking(AsyncAgent.log)
    evolve = blocking(AsyncAgent.evolve)
    evolution = blocking(AsyncAgent.evolution)
    messages = blocking(AsyncAgent.messages)
    tasks = blocking(AsyncAgent.tasks)
    set_timer = blocking(AsyncAgent.set_timer)
    cancel_timer = blocking(AsyncAgent.cancel_timer)
    timers = blocking(AsyncAgent.timers)
    subscribe = blocking(AsyncAgent.subscribe)
    unsubscribe = blocking(AsyncAgent.unsubscribe)
    join = blocking(AsyncAgent.join)
    leave = blocking(AsyncAgent.leave)
    terminate = blocking(AsyncAgent.terminate)
    resume = blocking(AsyncAgent.resume)
    delete = blocking(AsyncAgent.delete)
