"""A shrunk failure as a campaign holds it: with its file, and the number of runs that had it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wavetank.search.failure import Failure


@dataclass
class Found:
    failure: Failure
    file: Path
    expected: bool
    count: int = 1  # of the runs that broke the invariant in this way, and those in `untold`
    untold: int = 0  # runs that broke it in a way that was not shrunk
    pin: str = ""  # its name, if a pin showed this

    @property
    def in_folder(self) -> Path:
        """The file's path from the result folder."""
        depth = len(self.failure.path_in(Path("pins" if self.pin else "")).parts)
        return Path(*self.file.parts[-depth:])

    def to_json(self) -> dict[str, Any]:
        """The short form, which `to_sighting` extends."""
        failure = self.failure
        return {
            "invariant": failure.invariant,
            "scenario": failure.scenario,
            "seed": failure.plan.seed,
            "steps": len(failure.story),
            "file": str(self.file),
            "headline": failure.headline,
            "count": self.count,
        }

    def to_sighting(self) -> dict[str, Any]:
        """The entry for `violations` or `expected` in `result.json`. It is read as a `Sighting`."""
        failure = self.failure
        return self.to_json() | {
            "path": self.in_folder.as_posix(),
            "untold": self.untold,
            "harm": failure.harm if failure.source else None,  # an earlier release gave neither
            "cause": failure.cause,
            "pin": self.pin,
            "subject": failure.definition.get("subject", {}),
        }
