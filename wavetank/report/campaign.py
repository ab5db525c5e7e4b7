"""Views of a whole campaign."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from wavetank.report import markup
from wavetank.report.markup import Html
from wavetank.report.page import rules
from wavetank.report.result import Result
from wavetank.report.style import (
    BLUE,
    FONT,
    GREY,
    NARROW,
    ORANGE,
    VERMILION,
    Plot,
    label,
    legend,
    plot,
    wrapped,
)
from wavetank.search.record import ScenarioRecord
from wavetank.search.text import counted

_STATES: dict[str, dict[str, Any]] = {
    "held": {"marker": "o", "color": BLUE, "s": 22},
    "broken": {"marker": "X", "color": VERMILION, "s": 90},
    "broken, as expected": {"marker": "D", "color": ORANGE, "s": 30},
    "not exercised": {"marker": "o", "facecolors": "none", "edgecolors": BLUE, "s": 22},
    "not broken": {"marker": ".", "color": BLUE, "s": 22},
    "waived": {"marker": "s", "facecolors": "none", "edgecolors": "black", "s": 36},
    "not checked": {"marker": "_", "color": GREY, "s": 40},
}
_MOST_ACTIONS = 8
_FEWEST_RUNS_FOR_ODDS = 5  # fewer would not rule out a bug that shows in every other run
_LETTERS = 20  # of a label beside a figure


def states(result: Result) -> pd.DataFrame:
    """What became of each invariant in each scenario."""
    rows = []
    for each in result.record.scenarios:
        fates = rules.fates_of(result, each)
        for rule in each.invariants:
            state = fates[rule].state if rule in fates else "not checked"
            words = "broken, as expected" if state == "expected" else state
            rows.append((each.scenario, rule, words))
    return pd.DataFrame(rows, columns=["scenario", "invariant", "state"])


def invariants(result: Result) -> Plot:
    cells = states(result)
    scenarios, names = list(cells.scenario.unique()), list(cells.invariant.unique())
    size = max(7.5, 2.8 + 0.25 * len(names)), 2.7 + 0.21 * len(scenarios)
    figure, [axes] = plot("Each invariant in each scenario", *size)
    for state, look in _STATES.items():
        if len(own := cells[cells.state == state]):
            axes.scatter(
                own.invariant.map(names.index),
                own.scenario.map(scenarios.index),
                label=state,
                **look,
            )
    axes.set_xticks(
        range(len(names)), map(label, names), rotation=55, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(len(scenarios)), map(label, scenarios))
    axes.set(xlim=(-0.6, len(names) - 0.4), ylim=(len(scenarios) - 0.4, -0.6), axisbelow=True)
    axes.grid(color="#EEEEEE")
    figure.legend(loc="outside lower center", ncols=7, frameon=False, fontsize=8)
    return figure


def faults(result: Result) -> Plot | Html:
    totals = result.faults.groupby("kind", observed=True)["count"].sum().sort_values()
    if totals.empty:
        return markup.paragraph("No fault was injected.")
    figure, [axes] = plot("The faults that struck", NARROW, 0.9 + 0.21 * len(totals))
    bars = axes.barh(range(len(totals)), totals, color=BLUE)
    axes.set_yticks(range(len(totals)), [label(kind, _LETTERS) for kind in totals.index])
    axes.bar_label(bars, [f"{count:,}" for count in totals], padding=3, fontsize=FONT)
    axes.set(xlabel="times, in all scenarios", xlim=(0, 1.3 * totals.max()), xticks=[])
    axes.set_ylim(-0.6, len(totals) - 0.4)
    struck = int((result.runs.faults > 0).sum())
    figure.caption = (
        "A fault is a failure that wavetank causes on purpose, such as a crash or a lost message. "
        f"{struck:,} of {counted(len(result.runs), 'run')} had any, and the most in one was "
        f"{result.runs.faults.max():,}. The section of each scenario says what each kind does."
    )
    return figure


def discovery(result: Result) -> Plot | Html:
    """How soon the runs of each scenario had reached the marks that they ever reached."""
    runs = result.runs[["scenario", "seed"]].drop_duplicates()
    runs = runs.assign(number=runs.groupby("scenario", observed=True).cumcount() + 1)
    firsts = result.marks.drop_duplicates(["scenario", "mark"]).merge(runs).number.sort_values()
    if firsts.empty:
        return markup.paragraph("No run reached a mark.")
    longest = int(runs.number.max())
    figure, [axes] = plot("How soon each mark was reached", NARROW, 2.6)
    axes.step(
        [*firsts, longest], [*range(1, len(firsts) + 1), len(firsts)], where="post", color=BLUE
    )
    axes.set(xlabel="runs so far, in each scenario", ylabel="marks reached", xscale="log")
    axes.set(xlim=(1, max(longest, 2)), ylim=(0, 1.05 * len(firsts)))
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_formatter=NullFormatter())
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    figure.caption = (
        "A mark is a situation in which bugs tend to hide. Counting each scenario apart, the runs "
        f"reached {len(firsts):,}. The last new one came in run {firsts.max():,} of its scenario, "
        f"and the longest scenario had {counted(longest, 'run')}. If the line still climbs at its "
        "end, more seeds are likely to reach more."
    )
    return figure


def marks(result: Result) -> Html:
    """For each scenario, the marks that it missed and the required one that it reached least."""
    rows = []
    for each in result.summary["scenarios"]:
        required = [m for m in each["required_marks"] if m not in each["not_checked"]]
        if reached := {mark: each["marks"][mark] for mark in required if mark in each["marks"]}:
            rarest = min(reached, key=reached.__getitem__)
            least = f"{rarest}, in {reached[rarest]:,} of {each['runs']:,} runs"
        if required:
            missed = ", ".join(each["missed_marks"]) or "none"
            rows.append(
                (
                    each["scenario"],
                    f"{len(reached)} of {len(required)}",
                    least if reached else "",
                    missed,
                )
            )
    if not rows:
        return markup.paragraph("No scenario requires a mark.")
    return markup.table(("Scenario", "Reached", "The rarest", "Missed"), rows)


def latency(result: Result) -> Plot | Html:
    calls = result.operations.merge(result.runs[["scenario", "seed", "faults"]])
    if calls.empty:
        return markup.paragraph("No call was timed.")
    totals = calls.groupby("action", observed=True).calls.sum()
    actions = sorted(totals.nlargest(_MOST_ACTIONS).index)
    calls = calls[calls.action.isin(actions)]
    height = 1.9 + 0.68 * len(actions)
    figure, [upper, lower] = plot("What faults did to calls", NARROW, height, 2, sharey=True)
    groups = (
        ("runs with no fault", calls.faults == 0, BLUE, "o", -0.18),
        ("runs with faults", calls.faults > 0, VERMILION, "^", 0.18),
    )
    for name, chosen, colour, marker, shift in groups:
        by_action = calls[chosen].groupby("action", observed=True)
        if by_action.ngroups:
            sums = by_action[["retries", "calls"]].sum()
            spread = by_action.mean_ms.quantile(np.array([0.5, 0.99]))
            places = [actions.index(action) + shift for action in sums.index]
            failed = 100 * sums.retries / sums.calls
            upper.scatter(failed, places, color=colour, marker=marker, label=name)
            median, worst = spread.unstack().clip(lower=0.1).loc[sums.index].to_numpy().T
            lower.hlines(places, median, worst, color=colour)
            lower.scatter(median, places, color=colour, marker=marker)
    upper.set_yticks(range(len(actions)), [wrapped(each, _LETTERS, 2) for each in actions])
    upper.set(xlabel="failed tries in 100 calls", ylim=(len(actions) - 0.5, -0.5))
    lower.set(xscale="log", xlabel="ms that a call took")
    lower.xaxis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_formatter=NullFormatter())
    lower.xaxis.set_major_locator(LogLocator(numticks=4))
    legend(figure)
    figure.caption = _latency_caption(result, len(totals))
    return figure


def _latency_caption(result: Result, actions: int) -> str:
    sentences = [
        "Above, how often a try of each kind of call failed or got no answer. Below, the mean time "
        "of such a call in a run: the symbol is the median run, and the line ends at the 99th "
        "percentile."
    ]
    if not all(each.is_live for each in result.record.scenarios):
        sentences.append(
            "Simulated code takes no time, so these are waits for the network, storage and retries."
        )
    if actions > _MOST_ACTIONS:
        sentences.append(f"Only the {_MOST_ACTIONS} most common of {actions} kinds are drawn.")
    return " ".join(sentences)


def confidence(result: Result) -> Html:
    if result.record.exploration:
        return markup.paragraph("These runs were enumerated, not sampled, so they give no odds.")
    rows = []
    for each in result.record.scenarios:
        runs = result.runs[result.runs.scenario == each.scenario]
        if rarest := rarest_missed_bug(result, each, runs):
            shown = f"{len(runs):,}", f"{(runs.faults > 0).mean():.0%}", f"1 run in {rarest:,}"
            rows.append((each.scenario, *shown, ", ".join(each.not_checked)))
    if not rows:
        return markup.paragraph(
            f"No scenario passed with {_FEWEST_RUNS_FOR_ODDS} or more runs that were all clean."
        )
    head = "Scenario", "Clean runs", "With faults", "A missed bug is rarer than", "Not checked"
    return markup.table(head, rows)


def rarest_missed_bug(result: Result, scenario: ScenarioRecord, runs: pd.DataFrame) -> int | None:
    """With 95% confidence, a bug that these clean runs missed shows in fewer than 1 in so many."""
    is_clean = scenario.verdict == "pass" and (runs.outcome == "clean").all()
    if result.record.exploration or not is_clean or len(runs) < _FEWEST_RUNS_FOR_ODDS:
        return None
    return int(1 / (1 - 0.05 ** (1 / len(runs))))
