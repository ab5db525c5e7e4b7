"""The command line, as a result records it."""

import shlex
import sys
from collections.abc import Sequence

from wavetank.search import provenance
from wavetank.search.provenance import Provenance
from wavetank.search.scenario import Scenario

# These say how the work is divided and where it goes. They do not change what is found.
_LEFT_OUT = "--jobs", "--cluster", "--shard", "--out"
_MAY_HOLD_A_SECRET = "--header", "--start", "--endpoint-start"


def this_command(
    scenarios: Sequence[Scenario], seed: int | None, fixed_seeds: bool = False
) -> Provenance:
    return provenance.here(scenarios, as_recorded(sys.argv[1:]), seed, fixed_seeds)


def as_recorded(arguments: Sequence[str]) -> str:
    kept, words = ["wavetank"], iter(arguments)
    for word in words:
        option, equals, _ = word.partition("=")
        if option in _LEFT_OUT + _MAY_HOLD_A_SECRET:
            if not equals:
                next(words, None)
            if option in _MAY_HOLD_A_SECRET:
                kept += option, "HIDDEN"
        elif word != "--json":
            kept.append(word)
    return shlex.join(kept)
