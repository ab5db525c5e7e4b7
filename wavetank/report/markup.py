"""The pieces of HTML that a notebook shows. Everything from a result is escaped here."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

from wavetank.search import reach
from wavetank.search.failure import Failure
from wavetank.search.text import counted, printable

_COLOURS = {"pass": "#0072B2", "fail": "#B84A00", "inconclusive": "#7A5C00"}
_CELL = "text-align:left;vertical-align:top;padding:.2em .7em"


class Html(str):
    def _repr_html_(self) -> str:
        # Jupyter would take text between dollar signs for mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{self}</div>'


def text(value: object) -> str:
    return html.escape(printable(str(value)))


def paragraph(value: str) -> Html:
    return Html(f"<p>{text(value)}</p>")


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    def row(cells: Sequence[object], tag: str) -> str:
        return (
            "<tr>" + "".join(f'<{tag} style="{_CELL}">{text(c)}</{tag}>' for c in cells) + "</tr>"
        )

    return Html(f"<table>{row(head, 'th')}{''.join(row(cells, 'td') for cells in rows)}</table>")


def verdict(summary: dict[str, Any]) -> str:
    word, scenarios = summary["verdict"], summary["scenarios"]
    colour = _COLOURS.get(word, "black")
    subjects = sorted(
        {f"{role} = {name}" for s in scenarios for role, name in s["subject"].items()}
    )
    counts = f"{counted(summary['runs'], 'run')}, {summary['operations']:,} operations"
    parts = [
        f'<p style="border-left:.4em solid {colour};padding:.3em .8em">'
        f'<b style="font-size:1.8em;color:{colour}">{text(word.upper())}</b><br>{text(counts)}<br>'
        f"Under test: {text('; '.join(subjects))}</p>"
    ]
    rows = [(v["scenario"], v["invariant"], v["headline"]) for v in summary["violations"]]
    for each in scenarios:
        rows += [(each["scenario"], "inconclusive", doubt) for doubt in each["doubts"]]
        rows += [
            (each["scenario"], name, "It was expected to break, and held.")
            for name in each["absent"]
        ]
    checks = [each for each in summary["checks"] if each["verdict"] == "inconclusive"]
    rows += [(f"{each['kind']} {each['name']}", each["verdict"], each["detail"]) for each in checks]
    rows += [
        (w["scenarios"], f"{w['invariant']} is waived", w["reason"]) for w in summary["waivers"]
    ]
    rows += [("all", "inconclusive", "The campaign was interrupted.")] * summary["interrupted"]
    if rows:
        parts.append(table(("Where", "What", "Why"), rows))
    if handlers := reach.of_all(scenarios):
        reached = [(name, reach.describe(handler)) for name, handler in handlers.items()]
        parts.append(table(("Handler", "Result"), reached))
    return Html("".join(parts))._repr_html_()


def story(failure: Failure, command: str) -> Html:
    steps = [
        (number, line.node, line.what, line.result + "  ← fault" * line.fault)
        for number, line in enumerate(failure.story, 1)
    ]
    origin = f"{failure.invariant}, in {failure.scenario} at seed {failure.plan.seed}"
    return Html(
        f"<h3>{text(failure.headline)}</h3><p>{text(origin)}</p>"
        + table(("Step", "Where", "What", "Result"), steps)
        + _contrast(failure.evidence)
        + "".join(f"<pre>{text(line)}</pre>" for line in (*failure.requests, command))
    )


def _contrast(evidence: str) -> str:
    """Evidence of the form "expected …, read …" is set side by side."""
    seen, is_cited, citation = evidence.rpartition("\nSection ")
    if is_cited:
        return f"{_contrast(seen)}<p>Section {text(citation)}</p>"
    if "\n" in evidence:
        return f"<pre>{text(evidence)}</pre>"
    for wanted, got in ("expected", "rebuilt"), ("expected", "read"), ("written", "read"):
        _, found, rest = evidence.partition(f"{wanted} ")
        expected, comma, seen = rest.partition(f", {got} ")
        if found and comma:
            return table(("Expected", "Seen"), [(expected, seen)])
    return table(("Seen",), [(evidence,)])
