"""What a workload must also do when its server is real, and outlasts the run."""

from typing import Any, Self

from wavetank.protocols.workload import Workload


class LiveWorkload(Workload):
    """A mixin. It comes first among a subclass's bases, before the simulator's workload."""

    def __init__(self, settings: Any, prefix: str, missing: frozenset[str] = frozenset()) -> None:
        """All that the round makes has a name with `prefix`. `missing` is what `probe` found."""
        defaults = {role: next(iter(named.values())) for role, named in self.subjects.items()}
        super().__init__(settings, defaults)  # of these, only the client library is used
        self.prefix = prefix
        self.missing_features = missing

    async def probe(self) -> frozenset[str]:
        """The features that the server lacks. Raises `BadInput` if it is the wrong kind."""
        raise NotImplementedError

    def take_over(self, earlier: Self) -> None:
        """Called before `steps`, with the round that this one follows."""

    async def clean_up(self) -> None:
        """Removes from the server what the round, or the probe, has made."""
