"""What the notebooks show. Each function returns a matplotlib figure, or a piece of HTML."""

from wavetank.report import markup
from wavetank.report.campaign import confidence, discovery, faults, invariants, latency, marks
from wavetank.report.diagram import diagram
from wavetank.report.page import stories
from wavetank.report.page.baseline import difference
from wavetank.report.page.coverage import coverage, scenarios
from wavetank.report.page.opening import overview
from wavetank.report.page.stories import problems
from wavetank.report.protocols import boundary, fork_tree, lag, tuples, versions
from wavetank.report.result import Result
from wavetank.report.states import bound, state_graph
from wavetank.search.text import command_in_folder

__all__ = [
    "bound",
    "boundary",
    "confidence",
    "coverage",
    "diagram",
    "difference",
    "discovery",
    "faults",
    "fork_tree",
    "invariants",
    "lag",
    "latency",
    "marks",
    "overview",
    "problems",
    "scenarios",
    "state_graph",
    "story",
    "tuples",
    "versions",
]


def story(result: Result, index: int = 0) -> markup.Html:
    failure = result.failures[index]
    file = result.folder / result.record.violations[index].in_folder
    return stories.story(failure, command_in_folder(failure, str(file)))
