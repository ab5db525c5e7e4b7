"""The workloads that a scenario can name without a file."""

import importlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wavetank.protocols.workload import Workload

# The module and the class of each.
HOMES = {
    "offload": ("wavetank.protocols.offload.workload", "Offload"),
    "restate": ("wavetank.protocols.restate.workload", "RestateApp"),
    "streams": ("wavetank.protocols.streams.workload", "Streams"),
    "stream-clients": ("wavetank.protocols.stream_clients.workload", "StreamClients"),
    "sessions": ("wavetank.protocols.sessions.workload", "Sessions"),
    "agents": ("wavetank.protocols.sessions.apps.workload", "Agents"),
    "routes": ("wavetank.protocols.sessions.routes.workload", "RouteWalk"),
    "pipeline": ("wavetank.protocols.pipeline", "Pipeline"),
    "custom": ("wavetank.protocols.custom.workload", "Custom"),
    "custom-restate": ("wavetank.protocols.custom.restate_workload", "RestateTest"),
}


class _Workloads(Mapping[str, "type[Workload]"]):
    """Each is imported when it is asked for, so that a command pays only for its own protocol."""

    def __getitem__(self, name: str) -> "type[Workload]":
        module, attribute = HOMES[name]
        workload: type[Workload] = getattr(importlib.import_module(module), attribute)
        return workload

    def __contains__(self, name: object) -> bool:
        return name in HOMES

    def __iter__(self) -> Iterator[str]:
        return iter(HOMES)

    def __len__(self) -> int:
        return len(HOMES)


WORKLOADS = _Workloads()
