"""One run that was replayed: its verdict, its trace as a DataFrame, and its diagram."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from wavetank.errors import BadInput
from wavetank.report import diagram
from wavetank.report.markup import Html, text
from wavetank.search.failure import Failure
from wavetank.search.record import Verdict
from wavetank.search.revisit import Revisited
from wavetank.search.text import counted, printable
from wavetank.sim.clock import MS
from wavetank.sim.trace import link

_INDEX = "event"


class Run:
    """What `Result.replay` returns."""

    def __init__(self, run: Revisited, notes: Sequence[str], is_same: bool | None) -> None:
        self.scenario, self.seed = run.scenario, run.seed
        self.failures = run.failures  # one for each invariant that broke
        self.is_same = is_same  # as the recorded run; None if the result cannot tell
        waived = [f"{invariant} broke, and the scenario waives it" for invariant in run.waived]
        self.notes = [*run.doubts, *waived, *notes]  # all that limits what the verdict means
        self._run = run

    @property
    def verdict(self) -> Verdict:
        if self.failures:
            return "fail"
        return "inconclusive" if self._run.doubts else "pass"

    @property
    def failure(self) -> Failure | None:
        """That of the replayed invariant if it broke again, or else the earliest."""
        return self.failures[0] if self.failures else None

    @cached_property
    def trace(self) -> pd.DataFrame:
        """A row for each event, in the order of the run. docs/reports.md has the columns."""
        events = self._run.events
        link(events)
        story = enumerate(self.failure.story if self.failure else (), 1)
        steps = {place: step for step, line in story for place in line.events or [line.event]}
        places = range(len(events))
        columns = {
            "time_ms": [event.time_us / MS for event in events],
            "node": pd.array([event.node for event in events], dtype="str"),
            "call": pd.array([event.topic for event in events], dtype="str"),
            "kind": pd.array([event.kind for event in events], dtype="str"),
            "text": pd.array([event.text for event in events], dtype="str"),
            "value": pd.array([event.value for event in events], dtype="str"),
            "code": pd.array([event.code for event in events], dtype="str"),
            "causes": [event.causes for event in events],
            "told": [place in steps for place in places],
            "step": pd.array([steps.get(place) for place in places], dtype="Int64"),
        }
        return pd.DataFrame(columns, index=pd.RangeIndex(len(events), name=_INDEX))

    def diagram(self, rows: pd.DataFrame | None = None) -> Html:
        """Draws these rows of `trace`. By default it draws the story of the failure, or if there is
        none, each fault and the end of each call.
        """
        if rows is None and self.failure:
            return diagram.diagram_html(self.failure)
        if rows is None:
            rows = self.trace[self.trace.kind.isin(["fault", "end"])]
        is_of_a_trace = isinstance(rows, pd.DataFrame) and rows.index.name == _INDEX
        if not (is_of_a_trace and rows.index.isin(self.trace.index).all()):
            raise BadInput(
                "a diagram takes rows of this run's trace, with their index: "
                'run.diagram(run.trace[run.trace.kind == "fault"])'
            )
        return diagram.trace_html(self._run.events, sorted(set(rows.index)))

    def __repr__(self) -> str:
        told = [f"{self.verdict.upper()} {self.scenario}  seed {self.seed}"]
        if self.failure:
            told = [self.failure.render(), ""]
        return printable("\n".join([*told, *self._remarks()]))

    def _repr_html_(self) -> str:
        # JupyterLab's own style would use the font of prose, and break lines within words.
        look = "font:13px/1.4 monospace;white-space:pre-wrap;word-break:break-word"
        story = f'<pre style="{look}">{text(repr(self))}</pre>'
        return Html(story + self.diagram() if self.failure else story)._repr_html_()

    def _remarks(self) -> list[str]:
        run = self._run
        tested = ", ".join(f"{role} {name}" for role, name in run.subjects.items())
        sizes = (run.operations, "operation"), (run.faults, "fault"), (len(run.events), "event")
        remarks = [f"{tested}: {', '.join(counted(*size) for size in sizes)}"]
        if others := [failure.invariant for failure in self.failures[1:]]:
            remarks.append(f"also broken: {', '.join(others)}")
        return remarks + [f"note: {note}" for note in self.notes]
