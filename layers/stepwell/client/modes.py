"""Lets each client method be written once, as async, and serve both clients.

The decorators `one` and `many` look at the resource's mode to decide whether a call blocks or is
awaited. The mode is also a type parameter, so editors know each call's type in either client.
"""

from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import wraps
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from stepwell.client import background
from stepwell.client.wire import Wire


class Blocking:
    """The mode of `Client`."""


class Awaited:
    """The mode of `AsyncClient`. A method also uses this mode to call another method."""


Mode = TypeVar("Mode", Blocking, Awaited)
P = ParamSpec("P")
T = TypeVar("T")


class Resource(Generic[Mode]):
    """A group of related methods, such as `client.runs`."""

    def __init__(self, wire: Wire, mode: type[Mode]) -> None:
        self._wire = wire
        self._mode: type[Mode] = mode


class Items(Generic[T]):
    """The results of an async list or stream. Iterate with `async for`, or `await` a list."""

    def __init__(self, items: AsyncGenerator[T, None]) -> None:
        self._items = items

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        return await anext(self._items)

    def __await__(self) -> Generator[Any, None, list[T]]:
        return self._all().__await__()

    async def aclose(self) -> None:
        await self._items.aclose()

    async def _all(self) -> list[T]:
        return [item async for item in self._items]


class one(Generic[P, T]):
    """Decorates a method that returns one result."""

    def __init__(self, method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None:
        self._awaited, self._blocking = method, _then(background.finish, method)

    @overload
    def __get__(self, resource: Resource[Blocking], owner: Any) -> Callable[P, T]: ...
    @overload
    def __get__(
        self, resource: Resource[Awaited], owner: Any
    ) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, resource: Resource[Any], owner: Any) -> Any:
        return _bound(resource, self._blocking, self._awaited)


class many(Generic[P, T]):
    """Decorates a method that lists or streams. No request is sent until an item is needed."""

    def __init__(self, method: Callable[Concatenate[Any, P], AsyncGenerator[T, None]]) -> None:
        self._awaited, self._blocking = _then(Items, method), _then(background.iterate, method)

    @overload
    def __get__(
        self, resource: Resource[Blocking], owner: Any
    ) -> Callable[P, Generator[T, None, None]]: ...
    @overload
    def __get__(self, resource: Resource[Awaited], owner: Any) -> Callable[P, Items[T]]: ...
    def __get__(self, resource: Resource[Any], owner: Any) -> Any:
        return _bound(resource, self._blocking, self._awaited)


def _then(finish: Callable[[Any], Any], method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(*arguments: Any, **named: Any) -> Any:
        return finish(method(*arguments, **named))

    return call


def _bound(resource: Resource[Any] | None, blocking: Any, awaited: Any) -> Any:
    if resource is None:
        return awaited
    return MethodType(blocking if resource._mode is Blocking else awaited, resource)
