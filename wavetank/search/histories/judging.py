"""Judging a history file by the checks of each protocol that occurs in it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wavetank.search.histories.lines import Header
from wavetank.search.histories.reading import read_history
from wavetank_model.check import Judgement
from wavetank_model.history import Operation
from wavetank_model.offload.checks import CHECKS as OFFLOAD_CHECKS
from wavetank_model.offload.views import Append, Read, check_views
from wavetank_model.sessions import check as sessions
from wavetank_model.sessions.invariants import INVARIANTS as SESSION_RULES
from wavetank_model.sessions.route import Route, branches
from wavetank_model.streams import check as streams
from wavetank_model.streams.gaps import NO_CREATION, Gap
from wavetank_model.streams.history import Declared, Exchange
from wavetank_model.streams.invariants import INVARIANTS as STREAM_RULES
from wavetank_model.streams.invariants import NO_LOST_MESSAGE, PAYLOAD_INTACT
from wavetank_model.verdict import Invariant


class Judged(NamedTuple):
    operations: int
    invariants: list[str]  # of the protocols that the history speaks
    judgement: Judgement  # its `undecided` says why a history with no violation cannot pass


def judge(path: Path) -> Judged:
    header, history = read_history(path)
    calls = [each for each in history if isinstance(each, Append | Read)]
    total, rules = Judgement(), list[Invariant]()
    if not calls or any(isinstance(each, Exchange) for each in history):
        _add(total, _judge_exchanges(header, history))
        rules += STREAM_RULES if header.route is None else SESSION_RULES
    if calls:
        _add(total, _judge_offload(calls))
        rules += (check.invariant for check in OFFLOAD_CHECKS)
    return Judged(len(history), list(dict.fromkeys(rule.name for rule in rules)), total)


def _add(total: Judgement, part: Judgement) -> None:
    total.violations += part.violations
    total.judged += part.judged
    total.unjudged += part.unjudged
    total.undecided += part.undecided


def _judge_offload(calls: list[Append | Read]) -> Judgement:
    judgement = check_views(calls)
    done = [each for each in calls if each.outcome == "ok"]
    read = {each.conversation for each in done if isinstance(each, Read)}
    if not read:
        judgement.undecided.append("no `history` call succeeded")
    elif unread := [each for each in done if each.conversation not in read]:
        why = "no `history` call read the append's conversation"
        judgement.undecided.append(f"{why}: {_some(each.name for each in unread)}")
    return judgement


def _judge_exchanges(header: Header, history: list[Any]) -> Judgement:
    declared = Declared(
        header.epoch,
        header.drops_old_data,
        header.forgets_producers,
        choices=header.choices,
        lacks=header.lacks,
        all_headers=header.all_headers,
    )
    if header.route is None:
        tally = streams.check(history, declared)
    else:
        route = Route(header.route)
        tally = sessions.check(route, history, declared)
        if not branches(route, history):
            tally.undecided.append(f"no request is below {header.route}")
    statuses = {each.status for each in history if isinstance(each, Exchange) and each.status}
    if not any(200 <= status < 300 for status in statuses):
        answers = f": the only answers are {_some(map(str, sorted(statuses)))}" if statuses else ""
        tally.undecided.append(f"no operation succeeded{answers}")
    for gap, operations in tally.suspects.items():
        tally.undecided += _doubts(gap, operations)
    if not (tally.undecided or tally.violations or _has_judged_data(tally)):
        tally.undecided.append("no data was written and then read back")
    return tally


def _has_judged_data(judgement: Judgement) -> bool:
    return any(judgement.judged[rule.name] for rule in (NO_LOST_MESSAGE, PAYLOAD_INTACT))


def _doubts(gap: Gap, operations: list[Operation]) -> Iterator[str]:
    """For each stream, the lines that the model passed over and that could hide a fault."""
    by_path: defaultdict[str, list[str]] = defaultdict(list)
    for each in sorted(operations, key=lambda each: each.start):
        assert isinstance(each, Exchange)
        by_path[each.path].append(each.name)
    for path, names in by_path.items():
        if gap == NO_CREATION:
            yield f"the history lacks the PUT that created {path}: {_some(names)} went unjudged"
        else:
            yield f"{gap.why}: {_some(names)} of {path} went unjudged"


def _some(texts: Iterable[str], most: int = 5) -> str:
    """Lists the first few: `a, b, c, d, e and 12 more`."""
    every = list(texts)
    shown = ", ".join(every[:most])
    return shown if len(every) <= most else f"{shown} and {len(every) - most:,} more"
