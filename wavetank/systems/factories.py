"""Calling a user's factory with what it asks for, by the names of its parameters."""

import inspect
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypeVar

T = TypeVar("T")


@lru_cache(maxsize=256)
def parameters_of(factory: Callable[..., Any]) -> frozenset[str]:
    """The names of its parameters, with its base's if it is a class that takes `**options`."""
    parameters = inspect.signature(factory).parameters.values()
    names = frozenset(each.name for each in parameters)
    passes_on = any(each.kind is each.VAR_KEYWORD for each in parameters)
    if passes_on and isinstance(factory, type) and factory.__base__ not in (None, object):
        return names | parameters_of(factory.__base__)
    return names


def build(factory: Callable[..., T], **offers: Any) -> T:
    """Calls the factory with those of the offers that it has a parameter for."""
    wanted = parameters_of(factory)
    return factory(**{name: offer for name, offer in offers.items() if name in wanted})


def is_application(code: object) -> bool:
    """Whether it is an ASGI application itself, and no function that builds one."""
    if not callable(code):
        return False
    if inspect.iscoroutinefunction(code) or inspect.iscoroutinefunction(type(code).__call__):
        return True
    return "receive" in parameters_of(code)


def is_factory(code: object) -> bool:
    return callable(code) and not is_application(code)


def check_arguments(factory: Callable[..., Any], offered: Iterable[str]) -> str | None:
    """What is wrong with calling the factory with those of the offers that it names."""
    try:
        inspect.signature(factory).bind(**dict.fromkeys(parameters_of(factory) & set(offered)))
    except TypeError as error:
        return f"{error}; it can be given only {', '.join(sorted(offered))}"
    return None
