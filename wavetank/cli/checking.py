"""`check`: a history that was recorded elsewhere."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from wavetank.cli import options
from wavetank.cli.output import finish, show
from wavetank.errors import BadInput, unknown
from wavetank.protocols import WORKLOADS
from wavetank.search import histories
from wavetank.search.outcome import Verdict


def check(
    file: Annotated[Path, typer.Argument(help="A history, as JSON Lines.")],
    allow: options.Allow = None,
    as_json: options.Json = False,
) -> None:
    """Judge a history that was recorded elsewhere."""
    known = {rule.name for workload in WORKLOADS.values() for rule in workload.invariants}
    for name in set(allow or ()) - known:
        raise BadInput(f"--allow: {unknown('invariant', name, known)}")
    operations, judgement = histories.judge(file)
    violations, doubts = judgement.violations, judgement.undecided
    counts = Counter(each.invariant for each in violations if each.invariant not in (allow or ()))
    first = [next(each for each in violations if each.invariant == name) for name in counts]
    verdict: Verdict = "fail" if counts else "inconclusive" if doubts else "pass"
    if as_json:
        found = [
            {k: v for k, v in each._asdict().items() if k != "time"}
            | {"count": counts[each.invariant]}
            for each in first
        ]
        result = {"verdict": verdict, "runs": 1, "operations": operations}
        finish(verdict, result | {"violations": found, "doubts": doubts})
    for each in first:
        times = f"  ({counts[each.invariant]:,} times)" * (counts[each.invariant] > 1)
        show(f"FAIL {each.invariant}{times}\n{each.headline}\n     {each.evidence}\n")
    show("\n     ".join([f"{verdict.upper()} {file}  {operations:,} operations", *doubts[:10]]))
    finish(verdict)
