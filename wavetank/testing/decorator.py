"""`@wavetank.simulation`: an async function as a test that runs under many seeds."""

import ast
import functools
import inspect
import textwrap
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import pytest

from wavetank.errors import BadInput
from wavetank.protocols.custom.systems import Named, check_system
from wavetank.protocols.custom.workload import Simulation, Test
from wavetank.testing.campaigns import hold
from wavetank.testing.naming import address_of, scenario_of_test
from wavetank.testing.shrinking import RequestShrinker
from wavetank_impl.streams import StreamServer

AsyncTest = Callable[..., Awaitable[None]]

# What pytest sees is a plain function, and a mark on its whole module would draw this warning.
_NOT_FOR_ASYNCIO = "ignore:.*is marked with '@pytest.mark.asyncio' but it is not an async function"


def simulation(
    system: Named = StreamServer,
    *,
    faults: Mapping[str, float] | None = None,
    seeds: int = 100,
    server: Named | None = None,
) -> Callable[[AsyncTest], Callable[..., None]]:
    """Makes `async def test(sim, ...)` a test, which runs against the system under faults.

    `server` is another name for `system`.
    """
    if inspect.iscoroutinefunction(system) and "receive" not in _parameters(system):
        raise BadInput("write @wavetank.simulation(create_app), or with no argument, ()")
    named = system if server is None else server
    check_system(named)

    def decorate(function: AsyncTest) -> Callable[..., None]:
        _check_function(function)
        whole, sim_name = inspect.signature(function), _name_of_sim(function)
        others = [each for each in whole.parameters.values() if each.name != sim_name]
        rest = whole.replace(parameters=others)  # pytest fills these with fixtures

        def with_arguments(arguments: Mapping[str, Any]) -> Test:
            async def run(sim: Simulation) -> None:
                bound = whole.bind_partial()
                bound.arguments.update(arguments, **{sim_name: sim})
                try:
                    await function(*bound.args, **bound.kwargs)
                except pytest.xfail.Exception:
                    raise
                except pytest.fail.Exception as failed:  # which is no `Exception`
                    raise AssertionError(failed.msg).with_traceback(failed.__traceback__) from None

            return Test(run, named, arguments)

        @functools.wraps(function)
        def test(*positional: Any, **keywords: Any) -> None:
            __tracebackhide__ = True
            arguments = rest.bind_partial(*positional, **keywords).arguments
            name = function.__name__
            address = None if arguments else address_of(test)  # only pytest has the arguments
            scenario = scenario_of_test(name, address, with_arguments(arguments), faults)
            hold(name, [scenario], seeds, RequestShrinker)

        vars(test).update(__signature__=rest, simulated=with_arguments({}))
        pytest.mark.filterwarnings(_NOT_FOR_ASYNCIO)(test)
        return test

    return decorate


def _parameters(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _name_of_sim(function: AsyncTest) -> str:
    """The parameter that gets the simulation: `sim`, or else the first."""
    names = [name for name in _parameters(function) if name not in ("self", "cls")]
    if not names:
        raise BadInput(f"{function.__name__} needs a parameter `sim`")
    return "sim" if "sim" in names else names[0]


def _check_function(function: AsyncTest) -> None:
    original = inspect.unwrap(function)
    if not (inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(original)):
        raise BadInput(f"{function.__name__} must be an `async def`, with no `yield`")
    if _returns_in_finally(original):
        raise BadInput(
            f"{function.__name__} has a `return` in a `finally` block, "
            "which would discard a failed assertion"
        )


def _returns_in_finally(function: AsyncTest) -> bool:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError):
        return False
    tries = [node for node in ast.walk(tree) if isinstance(node, ast.Try)]
    return any(_has_a_return(statement) for each in tries for statement in each.finalbody)


def _has_a_return(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Return) for node in ast.walk(statement))
