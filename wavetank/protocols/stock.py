"""The workloads that a scenario can name without a file."""

from wavetank.protocols.custom.restate_workload import RestateTest
from wavetank.protocols.custom.workload import Custom
from wavetank.protocols.offload.workload import Offload
from wavetank.protocols.pipeline import Pipeline
from wavetank.protocols.restate.workload import RestateApp
from wavetank.protocols.sessions.apps.workload import Agents
from wavetank.protocols.sessions.routes.workload import RouteWalk
from wavetank.protocols.sessions.workload import Sessions
from wavetank.protocols.stream_clients.workload import StreamClients
from wavetank.protocols.streams.workload import Streams
from wavetank.protocols.workload import Workload

WORKLOADS: dict[str, type[Workload]] = {
    "offload": Offload,
    "restate": RestateApp,
    "streams": Streams,
    "stream-clients": StreamClients,
    "sessions": Sessions,
    "agents": Agents,
    "routes": RouteWalk,
    "pipeline": Pipeline,
    "custom": Custom,
    "custom-restate": RestateTest,
}
