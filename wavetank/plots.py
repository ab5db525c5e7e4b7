"""What the notebooks show. Each function returns a matplotlib figure, or a piece of HTML."""

import shlex

from wavetank.report import markup
from wavetank.report.campaign import confidence, difference, faults, invariants, latency, marks
from wavetank.report.diagram import diagram
from wavetank.report.protocols import boundary, fork_tree, lag, tuples, versions
from wavetank.report.result import Result
from wavetank.report.states import bound, state_graph

__all__ = [
    "bound",
    "boundary",
    "confidence",
    "diagram",
    "difference",
    "faults",
    "fork_tree",
    "invariants",
    "lag",
    "latency",
    "marks",
    "state_graph",
    "story",
    "tuples",
    "versions",
]


def story(result: Result, index: int = 0) -> markup.Html:
    file = result.summary["violations"][index]["file"]
    return markup.story(result.failures[index], f"wavetank replay {shlex.quote(file)}")
