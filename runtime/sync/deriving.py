"""Makes the members of a blocking handle from those of an async one, docstrings too.

A blocking handle wraps an async handle on a `BlockingLink`, whose coroutines never suspend.
"""

import inspect
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from functools import wraps
from typing import Any

from perdure.api.turns.failures import final
from perdure.links.link import finish
from perdure.persist.errors import Invalid

# The blocking class for each async one.
HANDLES: dict[type, type["Handle"]] = {}


class Handle:
    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __init_subclass__(cls, *, of: type | None = None) -> None:
        if of is None:
            return
        HANDLES[of], cls.__doc__ = cls, of.__doc__
        for name, member in inspect.getmembers(of):
            if name.startswith("_"):
                continue
            if name in vars(cls):
                vars(cls)[name].__doc__ = member.__doc__
            else:
                setattr(cls, name, (_property if isinstance(member, property) else _method)(member))

    def __repr__(self) -> str:
        return repr(self._inner).replace("<perdure.", "<perdure.sync.", 1)


def not_awaitable(result: Any, cure: str) -> Any:
    if not inspect.isawaitable(result):
        return result
    if inspect.iscoroutine(result):
        result.close()
    raise final(Invalid(f"perdure.sync cannot await {result!r:.80}; {cure}"))


def _property(original: Any) -> property:
    return property(lambda handle: original.fget(handle._inner), doc=original.__doc__)


def _method(original: Any) -> Callable[..., Any]:
    @wraps(original)
    def derived(self: Handle, /, *args: Any, **kwargs: Any) -> Any:
        return _blocking(original(self._inner, *args, **kwargs))

    return derived


def _blocking(result: Any) -> Any:
    if result is None:
        return None
    if inspect.isawaitable(result):
        return _wrapped(finish(result))
    if inspect.isasyncgen(result):
        return _iterate(result)
    return _enter(result) if hasattr(type(result), "__aenter__") else _wrapped(result)


def _wrapped(value: Any) -> Any:
    if type(value) is list and value and type(value[0]) in HANDLES:
        return [*map(_wrapped, value)]
    return HANDLES[type(value)](value) if type(value) in HANDLES else value


def _iterate(items: AsyncGenerator[Any, Any]) -> Iterator[Any]:
    try:
        while True:
            yield finish(anext(items))
    except StopAsyncIteration:
        return
    finally:
        finish(items.aclose())


@contextmanager
def _enter(manager: AbstractAsyncContextManager[Any]) -> Iterator[Any]:
    entered = finish(manager.__aenter__())
    try:
        yield _wrapped(entered)
    except BaseException as error:
        if not finish(manager.__aexit__(type(error), error, error.__traceback__)):
            raise
    else:
        finish(manager.__aexit__(None, None, None))
