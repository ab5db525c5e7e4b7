"""The system that a test names: a factory, a `System`, or several applications by host name."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from wavetank.errors import BadInput
from wavetank.protocols.custom.restate_system import RestateUnderTest
from wavetank.protocols.streams.settings import Settings
from wavetank.protocols.streams.system import StreamSystem
from wavetank.protocols.underway import HARNESS
from wavetank.sim import faults as kinds
from wavetank.systems import factories
from wavetank.systems.asgi import Asgi, Hosts, Node, problem_with_application
from wavetank.systems.node.program import names_a_program
from wavetank.systems.restate import sdk
from wavetank.systems.restate.system import Restate
from wavetank.systems.system import System

CLIENT = "client"  # the node on which the test runs
_RESTATE_NODES = ("restate", "endpoint")

Named = System | Callable[..., Any] | Mapping[str, Asgi | Restate | Callable[..., Any]]


class AnySystem(System):
    """A system that declares every fault, so that a test may ask for any.

    The survey then finds which of them the test's real system can take.
    """

    faults = tuple(each for each in vars(kinds).values() if isinstance(each, kinds.FaultKind))


def new_system(named: Named, arguments: Mapping[str, Any]) -> System:
    """Builds the system for one run. A factory or a class gets the `arguments` that it names."""
    if has_restate(named):
        return _around_restate(named, arguments)
    if isinstance(named, Mapping):
        return Hosts({host: _application(each, arguments) for host, each in named.items()})
    if _is_system_class(named):
        system: System = factories.build(named, **arguments)  # type: ignore[arg-type]
        return system
    if isinstance(named, System) and not isinstance(named, Asgi):
        return copy.deepcopy(named)
    if callable(named) and "limits" in factories.parameters_of(named) - arguments.keys():
        return StreamSystem(Settings(), named)
    return _application(named, arguments)


def check_system(named: Any) -> None:
    if isinstance(named, Mapping):
        if not named:
            raise BadInput("a dictionary of hosts needs at least one")
        for host, application in named.items():
            if not isinstance(host, str) or host in (CLIENT, HARNESS) or host != host.lower():
                raise BadInput(f'{host!r} cannot be a host; try a name such as "shop.test"')
            if not isinstance(application, Restate):
                _check_application(application)
        if has_restate(named):
            _check_hosts_beside_restate(named)
    elif isinstance(named, Asgi) or not (isinstance(named, System) or _is_system_class(named)):
        _check_application(named)


def has_restate(named: Named) -> bool:
    parts = named.values() if isinstance(named, Mapping) else [named]
    return any(isinstance(each, Restate) for each in parts)


def _around_restate(named: Any, arguments: Mapping[str, Any]) -> System:
    if isinstance(named, Restate):
        return RestateUnderTest(named.app, arguments, {})
    [address] = (host for host, each in named.items() if isinstance(each, Restate))
    hosts = {host: _application(each, arguments) for host, each in named.items() if host != address}
    system = RestateUnderTest(named[address].app, arguments, hosts)
    system.address, system.url = address, f"http://{next(iter(named))}"
    return system


def _check_hosts_beside_restate(hosts: Mapping[str, Any]) -> None:
    others = [host for host, each in hosts.items() if not isinstance(each, Restate)]
    if len(hosts) - len(others) > 1:
        raise BadInput("a system has one Restate server; give it a list of all the services")
    for host in others:
        if host in _RESTATE_NODES:
            raise BadInput(f'{host!r} is a node of Restate; try a name such as "{host}.test"')


def _is_system_class(named: Any) -> bool:
    return isinstance(named, type) and issubclass(named, System)


def _application(named: Any, arguments: Mapping[str, Any]) -> Asgi:
    application = copy.copy(named) if isinstance(named, Asgi) else Asgi(named)
    application.offers = arguments
    return application


def _check_application(named: Any) -> None:
    if isinstance(named, Node):
        return
    if names_a_program(named):
        raise BadInput(f'write wavetank.Node("{named}"), or wavetank.Restate("{named}")')
    if sdk.is_servable(named) or sdk.definition_of(named):
        raise BadInput("a Restate application needs a server: write wavetank.Restate(app)")
    factory = named.factory if isinstance(named, Asgi) else named
    name = getattr(factory, "__name__", type(factory).__name__)
    if not callable(factory) or _is_system_class(factory):
        raise BadInput(f"{name} is not a function that builds an ASGI application")
    if not factories.is_application(factory):
        return
    if problem := problem_with_application(factory):
        raise BadInput(f"{name} is not a function that builds an ASGI application; {problem}")
