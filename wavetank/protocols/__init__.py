"""What clients do to each protocol, and the simulated system that they do it to."""

from typing import Any

from wavetank.protocols.base import Workload
from wavetank.protocols.custom import Custom
from wavetank.protocols.offload import Offload
from wavetank.protocols.pipeline import Pipeline
from wavetank.protocols.sessions import Sessions
from wavetank.protocols.streams import Streams

_ALL: list[Workload[Any]] = [Offload(), Streams(), Sessions(), Pipeline(), Custom()]
WORKLOADS = {workload.name: workload for workload in _ALL}
