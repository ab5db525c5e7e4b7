"""Views of a whole campaign."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from wavetank.report import markup
from wavetank.report.markup import Html
from wavetank.report.result import Result
from wavetank.report.style import BLUE, GREY, ORANGE, VERMILION, Plot, label, plot
from wavetank.search.coverage import of_scenario

_STATES: dict[str, dict[str, Any]] = {
    "held": {"marker": "o", "color": BLUE, "s": 22},
    "broken": {"marker": "X", "color": VERMILION, "s": 90},
    "broken, as expected": {"marker": "D", "color": ORANGE, "s": 30},
    "not exercised": {"marker": "o", "facecolors": "none", "edgecolors": BLUE, "s": 22},
    "not broken": {"marker": ".", "color": BLUE, "s": 22},
    "waived": {"marker": "s", "facecolors": "none", "edgecolors": "black", "s": 36},
    "not checked": {"marker": "_", "color": GREY, "s": 40},
}
_WORDS = {"expected": "broken, as expected"}


def states(result: Result) -> pd.DataFrame:
    """What became of each invariant in each scenario."""

    def rows() -> Iterator[tuple[str, str, str]]:
        summary = result.summary
        for each in summary["scenarios"]:
            if "checks" in each:
                own = {rule: _WORDS.get(c.state, c.state) for rule, c in of_scenario(each).items()}
            else:
                own = _uncounted_states(summary, each)
            name = each["scenario"]
            yield from ((name, rule, own.get(rule, "not checked")) for rule in each["invariants"])

    return pd.DataFrame(rows(), columns=["scenario", "invariant", "state"])


def _uncounted_states(summary: dict[str, Any], scenario: dict[str, Any]) -> dict[str, str]:
    """A result with no `checks` does not say whether a rule that did not break was exercised."""
    own = dict.fromkeys(scenario["invariants"], "not broken")
    own |= dict.fromkeys(scenario["not_checked"], "not checked")
    own |= dict.fromkeys(scenario["allowed"], "waived")
    for key, state in ("expected", "broken, as expected"), ("violations", "broken"):
        found = (each for each in summary[key] if each["scenario"] == scenario["scenario"])
        own |= {each["invariant"]: state for each in found}
    return own


def invariants(result: Result) -> Plot:
    cells = states(result)
    scenarios, rules = list(cells.scenario.unique()), list(cells.invariant.unique())
    size = max(7.5, 2.8 + 0.25 * len(rules)), 2.7 + 0.21 * len(scenarios)
    figure, [axes] = plot("Each invariant in each scenario", *size)
    for state, look in _STATES.items():
        if len(own := cells[cells.state == state]):
            axes.scatter(
                own.invariant.map(rules.index),
                own.scenario.map(scenarios.index),
                label=state,
                **look,
            )
    axes.set_xticks(range(len(rules)), rules, rotation=55, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(scenarios)), map(label, scenarios))
    axes.set(xlim=(-0.6, len(rules) - 0.4), ylim=(len(scenarios) - 0.4, -0.6), axisbelow=True)
    axes.grid(color="#EEEEEE")
    figure.legend(loc="outside lower center", ncols=7, frameon=False, fontsize=8)
    return figure


def faults(result: Result) -> Plot | Html:
    totals = result.faults.groupby("kind", observed=True)["count"].sum().sort_values()
    if totals.empty:
        return markup.paragraph("No fault was injected.")
    figure, [axes] = plot("Faults that took effect", 7.5, 1 + 0.2 * len(totals))
    bars = axes.barh([label(kind) for kind in totals.index], totals, color=BLUE)
    axes.bar_label(bars, [f"{count:,}" for count in totals], padding=3, fontsize=8)
    axes.set(xlabel="faults", xmargin=0.1, ymargin=0.02)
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
    actions = sorted(calls.action.unique())
    title = "Retries and latency, in runs with and without faults"
    figure, [left, right] = plot(title, 9, 1.5 + 0.34 * len(actions), 1, 2, sharey=True)
    groups = (
        ("no fault", calls.faults == 0, BLUE, "o", -0.18),
        ("with faults", calls.faults > 0, VERMILION, "^", 0.18),
    )
    for name, chosen, colour, marker, shift in groups:
        by_action = calls[chosen].groupby("action", observed=True)
        if by_action.ngroups:
            sums, spread = (
                by_action[["retries", "calls"]].sum(),
                by_action.mean_ms.quantile(np.array([0.5, 0.99])),
            )
            places = [actions.index(action) + shift for action in sums.index]
            left.scatter(
                100 * sums.retries / sums.calls, places, color=colour, marker=marker, label=name
            )
            median, worst = spread.unstack().clip(lower=0.1).loc[sums.index].to_numpy().T
            right.hlines(places, median, worst, color=colour)
            right.scatter(median, places, color=colour, marker=marker)
    left.set_yticks(range(len(actions)), map(label, actions))
    left.set(xlabel="failed tries in 100 calls", ylim=(len(actions) - 0.5, -0.5))
    right.set(xscale="log", xlabel="a run's mean latency in ms: median, to 99th percentile")
    right.xaxis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_formatter=NullFormatter())
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=8)
    return figure


def confidence(result: Result) -> Html:
    """With 95% confidence, a bug that n clean runs missed shows in fewer than about 3 in n."""
    if result.summary["exploration"]:
        return markup.paragraph("These runs were enumerated, not sampled: see the bound, below.")
    rows = []
    for each in result.summary["scenarios"]:
        runs = result.runs[result.runs.scenario == each["scenario"]]
        if each["verdict"] == "pass" and len(runs) > 1 and (runs.outcome == "clean").all():
            rarest = 1 / (1 - 0.05 ** (1 / len(runs)))
            shown = f"{len(runs):,}", f"{(runs.faults > 0).mean():.0%}", f"1 run in {rarest:,.0f}"
            rows.append((each["scenario"], *shown, ", ".join(each["not_checked"])))
    if not rows:
        return markup.paragraph("No scenario passed with clean runs alone.")
    head = "Scenario", "Clean runs", "With faults", "A missed bug is rarer than", "Not checked"
    return markup.table(head, rows)


def difference(result: Result, baseline: Result | None) -> Html:
    if baseline is None:
        return markup.paragraph(
            "There is no baseline. To add one: wavetank report DIR --baseline OLD"
        )
    old, new = (
        {s["scenario"]: s for s in each.summary["scenarios"]} for each in (baseline, result)
    )
    both = states(baseline).merge(
        states(result), on=["scenario", "invariant"], suffixes=("_old", "_new")
    )
    rows = [(name, "scenario", "absent", "present") for name in new if name not in old]
    rows += [(name, "scenario", "present", "absent") for name in old if name not in new]
    for name in (name for name in new if name in old):
        for key in "verdict", "subject", "runs":
            if old[name][key] != new[name][key]:
                rows.append((name, key, old[name][key], new[name][key]))
        lost = [m for m in new[name]["missed_marks"] if m in old[name]["marks"]]
        if lost and new[name]["verdict"] != "fail":
            rows.append((name, ", ".join(lost), "reached", "missed"))
    changed = both[(both.state_old != both.state_new) & ~(both == "not broken").any(axis=1)]
    rows += list(changed.itertuples(index=False, name=None))
    if not rows:
        is_same = baseline.summary["digest"] == result.summary["digest"]
        return markup.paragraph(
            "Every trace is the same." if is_same else "Traces differ; no verdict does."
        )
    return markup.table(
        ("Scenario", "What", "Baseline", "Now"), sorted(rows, key=lambda row: row[0])
    )
