"""What clients do to each protocol, and the simulated system that they do it to."""

from typing import Any

from wavetank.workloads.base import Workload
from wavetank.workloads.offload import Offload

WORKLOADS: dict[str, Workload[Any]] = {workload.name: workload for workload in [Offload()]}
