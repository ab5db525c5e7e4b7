"""`check`: judging a history that was recorded elsewhere."""

import textwrap
from collections import defaultdict
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from wavetank.cli import options
from wavetank.cli.output import finish, show
from wavetank.errors import BadInput, unknown
from wavetank.protocols.stock import WORKLOADS
from wavetank.search import histories
from wavetank.search.outline import outline_of
from wavetank.search.record import Verdict
from wavetank.search.text import counted
from wavetank_model.check import Judgement
from wavetank_model.verdict import Violation

_MOST_DOUBTS = 10


def check(
    file: Annotated[Path, typer.Argument(help="A history, as JSON Lines.")],
    allow: options.Allow = None,
    as_json: options.Json = False,
) -> None:
    """Judge a history that was recorded elsewhere."""
    if allow:
        _check_invariants(allow)
    operations, invariants, judgement = histories.judge(file)
    by_rule: defaultdict[str, list[Violation]] = defaultdict(list)
    for each in judgement.violations:
        by_rule[each.invariant].append(each)
    broken = {name: found for name, found in by_rule.items() if name not in (allow or ())}
    waived = {name: found for name, found in by_rule.items() if name not in broken}
    checks = {name: _summary(name, judgement, broken, waived) for name in invariants}
    doubts = judgement.undecided
    verdict: Verdict = "pass"
    if broken:
        verdict = "fail"
    elif doubts:
        verdict = "inconclusive"
    if as_json:
        result = {
            "verdict": verdict,
            "runs": 1,
            "operations": operations,
            "violations": [_as_json(found) for found in broken.values()],
            "waived": [_as_json(found) for found in waived.values()],
            "doubts": doubts,
            "checks": checks,
        }
        finish(verdict, result)
    for first, *more in broken.values():
        times = f"  ({1 + len(more):,} times)" if more else ""
        evidence = textwrap.indent(first.evidence, " " * 5)
        show(f"FAIL {first.invariant}{times}\n{first.headline}\n{evidence}\n")
    show(f"{verdict.upper()} {file}  {counted(operations, 'operation')}")
    for line in *_shortened(doubts), *_lines(checks, by_rule):
        show(f"     {line}")
    finish(verdict)


def _check_invariants(names: list[str]) -> None:
    known = {rule.name for workload in map(outline_of, WORKLOADS) for rule in workload.invariants}
    for name in names:
        if name not in known:
            raise BadInput(f"--allow: {unknown('invariant', name, known)}")


def _summary(
    name: str, judgement: Judgement, broken: Container[str], waived: Container[str]
) -> dict[str, Any]:
    judged = judgement.judged[name]
    if name in broken:
        state = "broken"
    elif name in waived:
        state = "waived"
    else:
        state = "held" if judged else "not exercised"
    unjudged = {why: cases for (rule, why), cases in judgement.unjudged.items() if rule == name}
    return {"state": state, "judged": judged, "unjudged": unjudged}


def _as_json(found: list[Violation]) -> dict[str, Any]:
    """The first violation of one rule, and how many there are."""
    first = found[0]._asdict()
    del first["time"]
    return first | {"count": len(found)}


def _shortened(doubts: list[str]) -> list[str]:
    if len(doubts) <= _MOST_DOUBTS:
        return doubts
    return [*doubts[:_MOST_DOUBTS], f"and {len(doubts) - _MOST_DOUBTS:,} more, which --json lists"]


def _lines(checks: dict[str, dict[str, Any]], by_rule: dict[str, list[Violation]]) -> Iterator[str]:
    """A line for each rule that met any operation, and then one for all the others."""
    width, idle = max(map(len, checks)), []
    for name, summary in checks.items():
        state, cases = summary["state"], counted(summary["judged"], "case")
        if state == "held":
            state = f"held in {cases}"
        elif state == "broken":
            state = f"broken in {len(by_rule[name]):,} of {cases}"
        elif state == "waived":
            state = f"waived by --allow: broken in {len(by_rule[name]):,} of {cases}"
        elif not summary["unjudged"]:
            idle.append(name)
            continue
        yield f"{name:{width}}  {state}"
        for why, count in summary["unjudged"].items():
            yield f"{'':{width}}  {count:,} unjudged: {why}"
    if idle:
        yield f"not exercised: {', '.join(idle)}"
