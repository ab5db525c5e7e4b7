"""What clients do to each protocol, and the simulated system that they do it to."""

from typing import Any

from wavetank.workloads.base import Workload
from wavetank.workloads.custom import Custom
from wavetank.workloads.offload import Offload
from wavetank.workloads.pipeline import Pipeline
from wavetank.workloads.sessions import Sessions
from wavetank.workloads.streams import Streams

_ALL: list[Workload[Any]] = [Offload(), Streams(), Sessions(), Pipeline(), Custom()]
WORKLOADS = {workload.name: workload for workload in _ALL}
