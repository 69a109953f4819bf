"""Makes the members of a blocking handle from those of an async one, types and docstrings too.

A blocking handle wraps an async handle on a `BlockingLink`, whose coroutines never suspend.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast

from perdure.links.link import finish

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Handle:
    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __init_subclass__(cls, *, of: type) -> None:
        cls.__doc__ = of.__doc__

    def __repr__(self) -> str:
        return repr(self._inner).replace("<perdure.", "<perdure.sync.", 1)


class Attribute(Protocol[T_co]):
    def __get__(self, handle: Any, owner: Any = None, /) -> T_co: ...


def attribute(original: Callable[[Any], R]) -> Attribute[R]:
    """`original` is a property, which a type checker sees as its getter."""
    read = cast(property, original).__get__
    return property(lambda handle: read(handle._inner), doc=original.__doc__)


def giving(
    convert: Callable[[R], T], method: Callable[Concatenate[Any, P], R]
) -> Callable[Concatenate[Any, P], T]:
    @wraps(method)
    def derived(self: Handle, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return convert(method(self._inner, *args, **kwargs))

    return derived


def plain(method: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], R]:
    return giving(lambda result: result, method)


def blocking(
    method: Callable[Concatenate[Any, P], Awaitable[R]],
) -> Callable[Concatenate[Any, P], R]:
    return giving(finish, method)


def iterating(
    method: Callable[Concatenate[Any, P], AsyncIterator[R]],
) -> Callable[Concatenate[Any, P], Iterator[R]]:
    return giving(_iterate, method)


def _iterate(items: Any) -> Iterator[Any]:
    try:
        while True:
            yield finish(anext(items))
    except StopAsyncIteration:
        return
    finally:
        finish(items.aclose())


def entering(
    convert: Callable[[R], T], method: Callable[Concatenate[Any, P], AbstractAsyncContextManager[R]]
) -> Callable[Concatenate[Any, P], AbstractContextManager[T]]:
    @contextmanager
    def enter(manager: AbstractAsyncContextManager[R]) -> Iterator[T]:
        entered = finish(manager.__aenter__())
        try:
            yield convert(entered)
        except BaseException as error:
            if not finish(manager.__aexit__(type(error), error, error.__traceback__)):
                raise
        else:
            finish(manager.__aexit__(None, None, None))

    return giving(enter, method)
