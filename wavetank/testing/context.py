"""What the pytest plugin tells the rest of the interface. Without pytest, these defaults hold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wavetank.search.failure import Failure
    from wavetank.search.replay import Replay


@dataclass
class RunningTest:
    node: str  # as pytest's command line takes it
    calls: list[str] = field(default_factory=list)  # each distinct campaign that it has run
    replays: list[Replay] = field(default_factory=list)  # that did not fail
    notes: dict[str, None] = field(default_factory=dict)  # what it has not checked, in order
    # Asked once it has passed, for the reasons why that proves too little. By who asks.
    doubts: dict[object, Callable[[], list[str]]] = field(default_factory=dict)


@dataclass
class Context:
    seed: int = 0
    seeds: int | None = None
    out: Path = Path("reports/tests")
    home: Path | None = None  # where pytest was started, since a test may move elsewhere
    replay: Path | None = None
    saved: Failure | None = None  # what `replay` holds
    test: RunningTest | None = None

    def from_home(self, path: Path) -> Path:
        """A path that was given at the start, as it must be spelled from here."""
        if self.home is None or self.home == Path.cwd():
            return path
        return self.home / path


context = Context()
